#include "common/ops/selection/argmax.h"

#include "x86/engines/ranking/keys.h"
#include "x86/simd/runs.h"

// Argmax and Argmin. Elements are read as integer keys (see engines/ranking/keys.h), which makes
// both a search for the first least key of each line along the axis.
//
// Keeping a position beside each running minimum would slow the main loop down. So a long line is
// reduced to the minimum of each block of 128, and only the first block with the least minimum is
// read again for the position. Lines that lie side by side, as the columns of a matrix do, have one
// in each vector lane instead, and there the positions are kept. Very long lines are cut into parts
// for the threads, and the winners of the parts are compared at the end.
//
// Making keys would take most of the time on a contiguous line of floats, so those are compared as
// they are.

HWY_BEFORE_NAMESPACE();
namespace tenon::detail::x86::HWY_NAMESPACE {
namespace {

/// The position of the first least of `count` keys. They must be padded as Keys::read pads them.
template <class Key>
HWY_INLINE int64_t first_least(const Key* keys, int64_t count) {
  const Tag<Key> d;
  auto least = hn::LoadU(d, keys);
  for (int64_t i = kLanes<Key>; i < count; i += kLanes<Key>) {
    least = hn::Min(least, hn::LoadU(d, keys + i));
  }
  least = hn::MinOfLanes(d, least);
  for (int64_t first = 0;; first += 64) {
    uint64_t equal = 0;
    for (int64_t i = 0; i < std::min<int64_t>(64, count - first); i += kLanes<Key>) {
      equal |= bits_of(d, hn::Eq(hn::LoadU(d, keys + first + i), least)) << i;
    }
    if (equal != 0) return first + std::countr_zero(equal);
  }
}

template <class W>
constexpr int64_t kGroup = 4 * kLanes<W>;

/// The position of the first NaN among at least kGroup floats, or else of the first greatest or
/// least. Each lane keeps its best, and the group of four vectors that it came from. Only the
/// winning group is read again.
template <bool kGreatest, class T, class W = Wide<T>>
HWY_FLATTEN int64_t first_extreme(const T* src, int64_t count) {
  using Place = hwy::MakeSigned<W>;
  const Tag<W> d;
  const auto better = [](Lanes<W> a, Lanes<W> b) {
    return kGreatest ? at_least(a, b) : at_most(a, b);
  };
  Lanes<W> best = load(src, Whole{0});
  Lanes<Place> where = 0;
  auto numbers = !is_nan(best);
  const auto take = [&](int64_t first) {
    std::array<Lanes<W>, 4> x;
    for (int i = 0; i < 4; ++i) x[i] = load(src + first, Whole{i * kLanes<W>});
    prefetch_ahead(src + first, kGroup<W>);
    // The sum is NaN if any of them is. It also is if infinities cancel, so it is only a hint.
    const Lanes<W> sum = (x[0] + x[1]) + (x[2] + x[3]);
    numbers = numbers && !is_nan(sum);
    const Lanes<W> before =
        std::exchange(best, better(best, better(better(x[0], x[1]), better(x[2], x[3]))));
    where = select((best == before).template as<Place>(), where,
                   Lanes<Place>(static_cast<Place>(first)));
  };
  for (int64_t first = 0; first < count - kGroup<W>; first += kGroup<W>) take(first);
  take(count - kGroup<W>);  // It may overlap the one before.
  if (HWY_UNLIKELY(!numbers.all())) {
    const T* const nan = std::find_if(src, src + count, [](T x) { return std::isnan(widen(x)); });
    if (nan != src + count) return nan - src;
  }
  const Lanes<W> top = kGreatest ? hn::MaxOfLanes(d, best.v) : hn::MinOfLanes(d, best.v);
  where =
      select((best == top).template as<Place>(), where, Lanes<Place>(static_cast<Place>(count)));
  const int64_t first = hn::GetLane(hn::MinOfLanes(Tag<Place>(), where.v));
  uint64_t equal = 0;
  for (int64_t i = 0; i < kGroup<W>; i += kLanes<W>)
    equal |= bits_of(d, (load(src + first, Whole{i}) == top).mask) << i;
  return first + std::countr_zero(equal);
}

/// Finds the first least key of each line. Long lines are cut into parts, whose winners then meet.
template <class Key>
class Extremes {
 public:
  Extremes(const Ranking& problem, const Device& device, Arena& arena)
      : problem_(problem),
        lines_(problem.lines),
        device_(device),
        in_columns_(lines_.inner >= kLanes<Key>),
        part_(in_columns_ ? kRowsInPart : kBlocksInPart * kBlock),
        parts_(ceil_div(lines_.length, part_)),
        winners_(arena.take<Keyed<int64_t>>(parts_ > 1 ? lines_.count() * parts_ : 0)) {}

  void run(const void* src, int64_t* index) const {
    const Keys<Key> keys(src, in_columns_ ? 1 : lines_.inner, problem_.dtype, problem_.direction);
    const int64_t across = in_columns_ ? std::min(lines_.inner, kTile) : 1;
    const int64_t strips = ceil_div(lines_.inner, across);
    const int64_t task = even_chunk(device_, lines_.outer * strips * parts_,
                                    across * std::min(lines_.length, part_) * sizeof(Key) + kLine);
    const FloatSearch floats = float_search();
    parallel_for(device_, lines_.outer * strips * parts_, task, [&](int64_t begin, int64_t end) {
      if (lines_.inner == 1 && lines_.length <= 64) return search_short(keys, begin, end, index);
      for (int64_t i = begin; i < end; ++i) {
        if (floats != nullptr && parts_ == 1) {
          index[i] = floats(src, i * lines_.length, lines_.length);
          continue;
        }
        if (!in_columns_) {
          const int64_t line = parts_ == 1 ? i : i / parts_;
          search_line(keys, floats, src, line, i - line * parts_, index);
          continue;
        }
        const int64_t column = i % strips * across;
        search_columns(keys, i / strips / parts_ * lines_.inner + column,
                       std::min(across, lines_.inner - column), i / strips % parts_, index);
      }
    });
    if (parts_ == 1) return;
    parallel_for(device_, lines_.count(), ceil_div(kTaskBytes / 16, parts_),
                 [&](int64_t begin, int64_t end) {
                   for (int64_t line = begin; line < end; ++line) {
                     const Keyed<int64_t>* const first = winners_ + line * parts_;
                     index[line] =
                         static_cast<int64_t>(std::min_element(first, first + parts_)->position);
                   }
                 });
  }

 private:
  static constexpr int64_t kBlock = Keys<Key>::kBlock;
  static constexpr int64_t kBlocksInPart = 512;
  static constexpr int64_t kRowsInPart = 512;
  static constexpr int64_t kTile = 2048;

  HWY_INLINE void put(int64_t line, int64_t part, Key key, int64_t at, int64_t* index) const {
    if (parts_ == 1) {
      index[line] = at;
    } else {
      winners_[line * parts_ + part] = {static_cast<uint64_t>(part * part_ + at), key};
    }
  }

  /// `first_extreme` of some elements of a tensor.
  using FloatSearch = int64_t (*)(const void* src, int64_t first, int64_t count);

  /// Null unless the lines are contiguous floats.
  FloatSearch float_search() const {
    if (lines_.inner > 1 || !is_float(problem_.dtype)) return nullptr;
    return visit_float(problem_.dtype, [&]<class T>(T) {
      return problem_.direction == KeyOrder::descending ? search_floats<true, T>
                                                        : search_floats<false, T>;
    });
  }

  template <bool kGreatest, class T>
  static int64_t search_floats(const void* src, int64_t first, int64_t count) {
    return first_extreme<kGreatest>(static_cast<const T*>(src) + first, count);
  }

  /// Reduces blocks to their minima, and reads the winning block again.
  HWY_INLINE void search_line(const Keys<Key>& all, FloatSearch floats, const void* src,
                              int64_t line, int64_t part, int64_t* index) const {
    const Keys<Key> keys = all.shifted(lines_.start(line) + part * part_ * lines_.inner);
    int64_t count = std::min(part_, lines_.length - part * part_);
    std::array<Key, kBlocksInPart + kLanes<Key>> read;
    int64_t first = 0;
    if (floats != nullptr && count >= kGroup<float>) {
      first = floats(src, line * lines_.length + part * part_, count);
      count = 1;
    } else if (count > kBlocksInPart) {
      keys.minima(0, count, read.data());
      first = first_least(read.data(), ceil_div(count, kBlock)) * kBlock;
      count = std::min(kBlock, count - first);
    }
    keys.read(first, count, read.data());
    const int64_t at = first_least(read.data(), count);
    put(line, part, read[at], first + at, index);
  }

  /// Each lane follows one of `width` neighbouring lines.
  void search_columns(const Keys<Key>& keys, int64_t line, int64_t width, int64_t part,
                      int64_t* index) const {
    const Tag<Key> d;
    std::array<Key, kTile + kLanes<Key>> row;
    std::array<Key, kTile + kLanes<Key>> least;
    std::array<Key, kTile + kLanes<Key>> where;
    const int64_t start = lines_.start(line) + part * part_ * lines_.inner;
    keys.read(start, width, least.data());
    std::fill_n(where.begin(), width + kLanes<Key>, 0);
    for (int64_t j = 1; j < std::min(part_, lines_.length - part * part_); ++j) {
      keys.read(start + j * lines_.inner, width, row.data());
      const auto here = hn::Set(d, static_cast<Key>(j));
      for (int64_t i = 0; i < width; i += kLanes<Key>) {
        const auto key = hn::LoadU(d, &row[i]);
        const auto best = hn::LoadU(d, &least[i]);
        hn::StoreU(hn::IfThenElse(hn::Lt(key, best), here, hn::LoadU(d, &where[i])), d, &where[i]);
        hn::StoreU(hn::Min(key, best), d, &least[i]);
      }
    }
    for (int64_t i = 0; i < width; ++i) put(line + i, part, least[i], where[i], index);
  }

  /// Contiguous lines of up to 64 share a tile of keys. Vectors may read into the next line.
  void search_short(const Keys<Key>& keys, int64_t begin, int64_t end, int64_t* index) const {
    const Tag<Key> d;
    const int64_t length = lines_.length;
    const int64_t last = (length - 1) / kLanes<Key> * kLanes<Key>;
    const auto foreign =
        hn::IfThenElse(hn::FirstN(d, length - last), hn::Set(d, std::numeric_limits<Key>::min()),
                       hn::Set(d, std::numeric_limits<Key>::max()));
    const int64_t together = kTile / 4 / length;
    std::array<Key, kTile / 4 + kLanes<Key>> tile;
    for (int64_t first = begin; first < end; first += together) {
      const int64_t count = std::min(together, end - first);
      keys.read(first * length, count * length, tile.data());
      for (int64_t i = 0; i < count; ++i) {
        const Key* const line = &tile[i * length];
        const auto tail = hn::Max(hn::LoadU(d, line + last), foreign);
        auto least = tail;
        for (int64_t j = 0; j < last; j += kLanes<Key>)
          least = hn::Min(least, hn::LoadU(d, line + j));
        least = hn::MinOfLanes(d, least);
        uint64_t equal = bits_of(d, hn::Eq(tail, least)) << last;
        for (int64_t j = 0; j < last; j += kLanes<Key>)
          equal |= bits_of(d, hn::Eq(hn::LoadU(d, line + j), least)) << j;
        index[first + i] = std::countr_zero(equal);
      }
    }
  }

  const Ranking& problem_;
  const Lines& lines_;
  const Device& device_;
  bool in_columns_;
  int64_t part_, parts_;
  Keyed<int64_t>* winners_;
};

template <class Op>
void find_extremes(const Call<Op>& call) {
  if (call.problem.is_idle()) return;
  visit_key(call.problem.dtype, [&]<class Key>(Key) {
    call.template scratch<Extremes<Key>>().run(call.in.src.data,
                                               call.out.index.template as<int64_t>());
  });
}

template <class Op>
constexpr Kernel<Op> kExtremeKernels[] = {{"x86.extremes.in_memory",
                                           {.contiguous = {"index"}},
                                           decline_if<Op, unless_axis_moved<Problem<Op>>>,
                                           reserve_by_key<Extremes>,
                                           find_extremes<Op>},
                                          {"x86.extremes",
                                           {.contiguous = {"src", "index"}},
                                           nullptr,
                                           reserve_by_key<Extremes>,
                                           find_extremes<Op>}};

}  // namespace
}  // namespace tenon::detail::x86::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

namespace tenon::detail {

template <>
KernelTable<Argmax> kernel_table<Argmax, Backend::x86, x86::simd::kIsa>() {
  return x86::simd::kExtremeKernels<Argmax>;
}

template <>
KernelTable<Argmin> kernel_table<Argmin, Backend::x86, x86::simd::kIsa>() {
  return x86::simd::kExtremeKernels<Argmin>;
}

}  // namespace tenon::detail
