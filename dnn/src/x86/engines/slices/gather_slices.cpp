#include "x86/engines/slices/picks.h"
#include "x86/engines/slices/slices.h"
#include "x86/simd/index_range.h"
#include "x86/simd/writer.h"

HWY_BEFORE_NAMESPACE();
namespace tenon::detail::x86::HWY_NAMESPACE {
namespace {

constexpr int64_t kShortSlice = 512;  // Bytes. Longer slices skip the writer's buffer.
alignas(kLine) constexpr std::array<uint8_t, kShortSlice> kZeros{};

template <int64_t kBytes>
HWY_INLINE void copy_fixed(const uint8_t* HWY_RESTRICT src, uint8_t* HWY_RESTRICT dst) {
  if constexpr (kBytes < 16) {
    std::memcpy(dst, src, kBytes);
  } else {
    const hn::CappedTag<uint8_t, kBytes> d;
    for (int64_t i = 0; i < kBytes; i += hn::MaxLanes(d))
      hn::StoreU(hn::LoadU(d, src + i), d, dst + i);
  }
}

/// Short contiguous slices, moved in pieces of kPiece bytes. The last piece overlaps the one before
/// it, so no size needs a tail loop. `kExact` slices are a single piece.
template <int64_t kPiece, bool kExact>
void copy_short(OffsetBatches& batches, const uint8_t* table, int64_t slice_bytes, Writer& writer) {
  const int64_t bytes = kExact ? kPiece : slice_bytes;
  const int64_t ahead = std::min(OffsetBatches::kAhead, 4096 / std::max(bytes, kLine));
  // Flushing in small groups lets the stores overlap the misses.
  const int64_t group = std::max<int64_t>(1024 / bytes, 1);
  while (batches.next()) {
    const int64_t* const offsets = batches.offsets();
    for (int64_t first = 0; first < batches.size(); first += group) {
      const int64_t last = std::min(first + group, batches.size());
      uint8_t* out = writer.next();
      for (int64_t i = first; i < last; ++i, out += bytes) {
        const uint8_t* const src = offsets[i] == kOutside ? kZeros.data() : table + offsets[i];
        const int64_t next = offsets[i + ahead];
        for (int64_t at = 0; at < bytes - kPiece; at += kPiece) {
          prefetch(table, next + at);
          copy_fixed<kPiece>(src + at, out + at);
        }
        prefetch(table, next + bytes - kPiece);
        if constexpr (kPiece > 8 || !kExact) prefetch(table, next + bytes - 1);
        copy_fixed<kPiece>(src + bytes - kPiece, out + bytes - kPiece);
      }
      writer.commit((last - first) * bytes);
    }
  }
}

/// Picks the largest piece that a slice holds.
template <int64_t kPiece = kLine>
void copy_short(OffsetBatches& batches, const uint8_t* table, int64_t bytes, Writer& writer) {
  if constexpr (kPiece > 1) {
    if (bytes < kPiece) return copy_short<kPiece / 2>(batches, table, bytes, writer);
    if (bytes > kPiece) return copy_short<kPiece, false>(batches, table, bytes, writer);
  }
  copy_short<kPiece, true>(batches, table, bytes, writer);
}

/// Contiguous slices of whole 16-byte units, streamed straight to `dst`, which is so aligned.
/// Consecutive units complete their cache lines, so this needs no writer.
void stream_units(OffsetBatches& batches, const uint8_t* table, int64_t bytes, uint8_t* dst) {
  const hn::Full128<uint8_t> d;
  const int64_t ahead =
      std::clamp<int64_t>(2048 / std::max(bytes, kLine), 1, OffsetBatches::kAhead);
  while (batches.next()) {
    const int64_t* const offsets = batches.offsets();
    for (int64_t i = 0, size = batches.size(); i < size; ++i, dst += bytes) {
      const int64_t next = offsets[i + ahead];
      const bool outside = offsets[i] == kOutside;
      const uint8_t* const src = outside ? kZeros.data() : table + offsets[i];
      const int64_t moves = outside ? 0 : -1;  // Zeros come from one place.
      int64_t at = 0;
      for (; at + kLine <= bytes; at += kLine) {
        prefetch(table, next + at);
        for (int64_t k = 0; k < kLine; k += 16)
          hn::Stream(hn::LoadU(d, src + (at & moves) + k), d, dst + at + k);
      }
      if (at < bytes) prefetch(table, next + at);
      prefetch(table, next + bytes - 1);
      for (; at < bytes; at += 16) hn::Stream(hn::LoadU(d, src + (at & moves)), d, dst + at);
    }
  }
  hwy::FlushStream();
}

/// Bytes begin..end-1 of each of some long contiguous slices.
void copy_long(OffsetBatches& batches, const uint8_t* table, int64_t begin, int64_t end,
               Writer& writer) {
  const int64_t bytes = end - begin;
  while (batches.next()) {
    const int64_t* const offsets = batches.offsets();
    for (int64_t i = 0; i < batches.size(); ++i) {
      // Once started on a slice, the hardware's prefetcher keeps up.
      for (int64_t at = 0; at < kShortSlice; at += kLine)
        prefetch(table, offsets[i + 2] + begin + at);
      if (offsets[i] == kOutside) {
        writer.fill<uint8_t>(0, bytes);
      } else {
        writer.append(table + offsets[i] + begin, bytes);
      }
    }
  }
}

/// Elements begin..end-1 of each of some slices of any layout.
template <class T>
void copy_strided(OffsetBatches& batches, const uint8_t* table, const Strided& slice, int64_t begin,
                  int64_t end, Writer& writer) {
  constexpr int64_t kBatch = Writer::kCapacity / sizeof(T);
  const int64_t stride = slice.inner_stride();
  while (batches.next()) {
    for (int64_t i = 0; i < batches.size(); ++i) {
      const int64_t offset = batches.offsets()[i];
      if (offset == kOutside) {
        writer.fill<T>(0, end - begin);
        continue;
      }
      Cursor cursor(slice, begin);
      for (int64_t left = end - begin, n = 0; left > 0; left -= n, cursor.advance(n)) {
        n = std::min({left, cursor.run(), kBatch});
        const T* const src = reinterpret_cast<const T*>(table + offset) + cursor.offset();
        T* const out = writer.next<T>();
        for (int64_t j = 0; j < n; ++j) out[j] = src[j * stride];
        writer.commit(n * int64_t{sizeof(T)});
      }
    }
  }
}

/// Elements begin..end-1 of each slice in `batches`.
void copy_slices(const Lookup& lookup, OffsetBatches& batches, const uint8_t* table, int64_t begin,
                 int64_t end, Writer& writer) {
  const int64_t size = lookup.element_size;
  if (!lookup.slice.is_contiguous()) {
    visit_size(size, [&]<class T>(T) {
      copy_strided<T>(batches, table, lookup.slice, begin, end, writer);
    });
  } else if (lookup.slice.size * size <= kShortSlice) {
    copy_short(batches, table, lookup.slice.size * size, writer);
  } else {
    copy_long(batches, table, begin * size, end * size, writer);
  }
}

/// For an index that repeats, and names few elements in all. Their offsets are listed once, for
/// enough repeats to make a long loop, and that pattern is then moved over the table.
class Pattern {
 public:
  static bool suits(const Lookup& lookup) {
    const bool has_long_runs =
        lookup.slice.is_contiguous() && lookup.slice.size * lookup.element_size >= 32;
    return lookup.index_repeats() && lookup.count() >= 4 * lookup.tuples && !has_long_runs &&
           lookup.tuples * lookup.slice.size <= kLongest;
  }

  explicit Pattern(const Lookup& lookup) : lookup_(lookup) {
    // A unit is the index with as many of the axes around it as fit, and `outer_` has the rest.
    Shape extents = lookup.bases.shape;
    if (lookup.tuples > 1) extents.back() /= lookup.tuples;
    unit_ = lookup.tuples * lookup.slice.size;
    int inner = extents.size() - 1;
    while (inner > 0 && extents[inner] * unit_ <= kWanted) unit_ *= extents[inner--];
    for (int axis = 0; axis <= inner; ++axis)
      outer_.push(extents[axis], lookup.bases.strides[axis]);
    units_ = std::clamp<int64_t>(kWanted / unit_, 1, outer_.inner_extent());
  }

  /// Returns false, having done nothing, if an index is out of range.
  template <class T>
  bool gather(const Device& device, const T* table, IndexArray index, T* dst) const {
    std::array<int64_t, kLongest> offsets;
    const int64_t slice = lookup_.slice.size;
    if (!resolve_offsets(lookup_, index, 0, units_ * unit_ / slice, offsets.data())) return false;
    // Backwards, since each slice's offset makes way for those of its elements.
    for (int64_t i = units_ * unit_ / slice; i-- > 0;) {
      const int64_t first = offsets[i] / int64_t{sizeof(T)};
      for (int64_t j = 0; j < slice; ++j)
        offsets[i * slice + j] = first + lookup_.slice.offset_at(j);
    }
    const int64_t chunk = even_chunk(device, outer_.size, unit_ * 24);
    parallel_for(device, outer_.size, chunk, [&](int64_t begin, int64_t end) {
      Cursor cursor(outer_, begin);
      for (int64_t n = 0; begin < end; begin += n, cursor.advance(n)) {
        n = std::min({units_, end - begin, cursor.run()});
        const T* const from = table + cursor.offset();
        T* const to = dst + begin * unit_;
        const int64_t count = n * unit_;
#pragma GCC unroll 4
        for (int64_t i = 0; i < count; ++i) to[i] = from[offsets[i]];
      }
    });
    return true;
  }

 private:
  static constexpr int64_t kWanted = 256, kLongest = 4096;

  const Lookup& lookup_;
  Strided outer_;
  int64_t unit_, units_;  // The elements of a unit, and the units of the pattern.
};

/// Returns whether every index is in range.
template <class T, class Index>
bool gather_nearby(const Device& device, const Lookup& lookup, const T* table, const Index* index,
                   T* dst) {
  const int64_t chunk = even_chunk(device, lookup.count(), 32, kLine);
  return parallel_all(device, lookup.count(), chunk, [&](int64_t begin, int64_t end) {
    bool all_inside = true;
    for_each_pick(
        lookup, table, index, begin, end, [dst](int64_t i, T element) { dst[i] = element; },
        [&](int64_t i) {
          dst[i] = 0;
          all_inside = false;
        });
    return all_inside;
  });
}

/// The general method. Returns whether every index is in range.
bool gather_prefetched(const Device& device, const Lookup& lookup, const void* table,
                       IndexArray index, void* dst) {
  // A task is many whole slices, or one part of a huge one. Any slice costs a cache line.
  const int64_t size = lookup.element_size;
  const int64_t slice = lookup.slice.size;
  const int64_t part = 4 * kTaskBytes / size;
  const int64_t parts = ceil_div(slice, part);
  const int64_t chunk =
      parts > 1 ? 1 : even_chunk(device, lookup.count(), std::max(slice * size, kLine));
  const bool stream = should_stream(lookup.moved() * size);
  const bool in_units = stream && parts == 1 && lookup.slice.is_contiguous() &&
                        (address_of(dst) | slice * size) % 16 == 0;
  return parallel_all(device, lookup.count() * parts, chunk, [&](int64_t a, int64_t b) {
    const int64_t first = a / parts;
    const int64_t begin = a % parts * part;
    OffsetBatches batches(lookup, table, index, first, first + (b - a));
    const auto* const from = static_cast<const uint8_t*>(table);
    uint8_t* const to = static_cast<uint8_t*>(dst) + (first * slice + begin) * size;
    if (in_units) {
      stream_units(batches, from, slice * size, to);
    } else {
      Writer writer(to, stream);
      copy_slices(lookup, batches, from, begin, std::min(begin + part, slice), writer);
    }
    return batches.inside();
  });
}

}  // namespace

void gather_slices(const Device& device, const Lookup& lookup, const void* table, IndexArray index,
                   void* dst) {
  if (lookup.moved() == 0) return check_indices(lookup.rule, index, 0, lookup.index_size());
  const bool inside = visit_size(lookup.element_size, [&]<class T>(T) {
    const auto* const from = static_cast<const T*>(table);
    auto* const to = static_cast<T*>(dst);
    if (Pattern::suits(lookup) && Pattern(lookup).gather(device, from, index, to)) return true;
    if (!picks_nearby(lookup)) return gather_prefetched(device, lookup, table, index, dst);
    return index.visit(
        [&](const auto* typed) { return gather_nearby(device, lookup, from, typed, to); });
  });
  if (!inside && lookup.rule.bounds != Bounds::skip) {
    check_indices(lookup.rule, index, 0, lookup.index_size());
  }
}

}  // namespace tenon::detail::x86::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
