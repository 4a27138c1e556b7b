#include "x86/engines/sampler/blend.h"

HWY_BEFORE_NAMESPACE();
namespace tenon::detail::x86::HWY_NAMESPACE {
namespace {

/// The most channels in one pass over the points.
constexpr int64_t kPassChannels = 256;

/// What a tap reads at kNoPixel. Choosing an address takes no branch.
template <class T>
alignas(kLine) constexpr std::array<T, kPassChannels> kPaddingPixel{};

/// Moves kCount neighbouring channels as one vector of W. That is a power of two, or else three.
template <class W, int64_t kCount>
struct ChannelVector {
  using D = hn::CappedTag<W, kCount == 3 ? 4 : kCount>;
  using V = hn::Vec<D>;
  static constexpr int64_t kStep = kCount;

  /// The channels of a pass, as a constant where that is known.
  static HWY_INLINE int64_t in_pass(int64_t count) { return kCount == kLanes<W> ? count : kCount; }

  template <class T>
  static HWY_INLINE V load(const T* src) {
    if constexpr (kCount == 3) {
      const auto third = hn::ZeroExtendVector(Two(), load_wide(hn::Half<Two>(), src + 2));
      return hn::Combine(D(), third, load_wide(Two(), src));
    } else {
      return load_wide(D(), src);
    }
  }

  static HWY_INLINE void store(V v, W* dst) {
    if constexpr (kCount == 3) {
      hn::StoreU(hn::LowerHalf(Two(), v), Two(), dst);
      dst[2] = hn::GetLane(hn::UpperHalf(Two(), v));
    } else {
      hn::StoreU(v, D(), dst);
    }
  }

 private:
  using Two = hn::CappedTag<W, 2>;
};

/// Covers channels first..end-1 with calls of `pass(ChannelVector, first, count)`, in ever narrower
/// vectors. Only whole vectors take several steps in one pass.
template <class W, int64_t kCount = kLanes<W>, class Pass>
HWY_INLINE void for_channel_passes(int64_t first, int64_t end, const Pass& pass) {
  while (end - first >= kCount) {
    const ChannelVector<W, kCount> vector;
    const int64_t count = vector.in_pass(std::min((end - first) / kCount * kCount, kPassChannels));
    pass(vector, first, count);
    first += count;
  }
  if constexpr (kCount == 4 && std::is_same_v<W, float>) {
    for_channel_passes<W, 3>(first, end, pass);
  } else if constexpr (kCount > 1) {
    for_channel_passes<W, (kCount + 1) / 2>(first, end, pass);
  }
}

template <class W>
HWY_INLINE TapTable<W> from_tap(TapTable<W> table, int64_t tap) {
  table.pixels += tap * table.pitch;
  table.weights += tap * table.pitch;
  return table;
}

template <class T>
HWY_INLINE const T* row_or_padding(ChannelRows<const T> image, int64_t pixel) {
  const uintptr_t row = address_of(image.data) + pixel * image.pitch * sizeof(T);
  // NOLINTNEXTLINE(performance-no-int-to-ptr): as a pointer, the row before the first is undefined.
  return reinterpret_cast<const T*>(pixel < 0 ? address_of(kPaddingPixel<T>.data()) : row);
}

/// Blends the first kTaps of each point, whose rows and weights stay in registers.
template <int kTaps, class C, class T, class W>
HWY_NOINLINE void blend_pass(C /*vector*/, const TapTable<W> table, ChannelRows<const T> image,
                             int64_t channels, ChannelRows<W> values, bool adds) {
  for (int64_t i = 0; i < table.points; ++i) {
    std::array<const T*, kTaps> rows;
    std::array<typename C::V, kTaps> weights;
    for (int k = 0; k < kTaps; ++k) {
      rows[k] = row_or_padding(image, table.pixels[k * table.pitch + i]);
      weights[k] = hn::Set(typename C::D(), table.weights[k * table.pitch + i]);
    }
    W* const dst = values.row(i);
    for (int64_t c = 0; c < C::in_pass(channels); c += C::kStep) {
      auto sum = hn::Mul(weights[0], C::load(rows[0] + c));
      for (int k = 1; k < kTaps; ++k) sum = hn::MulAdd(weights[k], C::load(rows[k] + c), sum);
      C::store(adds ? hn::Add(C::load(dst + c), sum) : sum, dst + c);
    }
  }
}

template <class C, class W>
HWY_NOINLINE void spread_pass(C /*vector*/, const TapTable<W> table, ChannelRows<const W> values,
                              int64_t channels, ChannelRows<W> sums, PixelRange owned) {
  const auto size = static_cast<uint64_t>(owned.end - owned.first);
  for (int64_t i = 0; i < table.points; ++i) {
    const W* const src = values.row(i);
#pragma GCC unroll 4
    for (int64_t k = 0; k < table.taps; ++k) {
      const int64_t pixel = table.pixels[k * table.pitch + i];
      if (static_cast<uint64_t>(pixel - owned.first) >= size) continue;
      const auto weight = hn::Set(typename C::D(), table.weights[k * table.pitch + i]);
      W* const dst = sums.row(pixel);
      for (int64_t c = 0; c < C::in_pass(channels); c += C::kStep)
        C::store(hn::MulAdd(weight, C::load(src + c), C::load(dst + c)), dst + c);
    }
  }
}

/// Adds the sums of the lanes of four vectors to four neighbouring numbers.
template <class D, class W>
HWY_INLINE void add_four_totals(D d, const std::array<hn::Vec<D>, 4>& v, W* totals) {
  if constexpr (hn::MaxLanes(D()) >= 4 && std::is_same_v<W, float>) {
    // Two rounds of interleaving leave a part of each total in every block of four lanes.
    const auto fold = [d](hn::Vec<D> a, hn::Vec<D> b) {
      return hn::Add(hn::InterleaveLower(d, a, b), hn::InterleaveUpper(d, a, b));
    };
    const auto add_blocks = [totals](auto self, auto tag, auto blocks) {
      if constexpr (hn::MaxLanes(decltype(tag)()) == 4) {
        hn::StoreU(hn::Add(hn::LoadU(tag, totals), blocks), tag, totals);
      } else {
        const hn::Half<decltype(tag)> half;
        self(self, half, hn::Add(hn::LowerHalf(half, blocks), hn::UpperHalf(half, blocks)));
      }
    };
    add_blocks(add_blocks, d, fold(fold(v[0], v[2]), fold(v[1], v[3])));
  } else {
    for (int k = 0; k < 4; ++k)
      totals[k] += fold_lanes(d, v[k], [](auto a, auto b) { return hn::Add(a, b); });
  }
}

template <class C, class T, class W>
HWY_NOINLINE HWY_FLATTEN void dot_pass(C /*vector*/, const TapTable<W> table,
                                       ChannelRows<const T> image, ChannelRows<const W> values,
                                       int64_t channels, W* dots) {
  for (int64_t i = 0; i < table.points; ++i) {
    std::array<const T*, 4> rows;
    std::array<typename C::V, 4> sums;
    const W* const src = values.row(i);
    for (int k = 0; k < 4; ++k) {
      rows[k] = row_or_padding(image, table.pixels[k * table.pitch + i]);
      sums[k] = hn::Mul(C::load(src), C::load(rows[k]));
    }
    for (int64_t c = C::kStep; c < C::in_pass(channels); c += C::kStep) {
      for (int k = 0; k < 4; ++k)
        sums[k] = hn::MulAdd(C::load(src + c), C::load(rows[k] + c), sums[k]);
    }
    add_four_totals(typename C::D(), sums, dots + 4 * i);
  }
}

/// Planes pass through a tile of this many elements, which stays in the first-level cache.
constexpr int64_t kTurningTile = 64 * kMostTurned;

/// The elements of each plane in a tile, for rows of this pitch.
int64_t turned_at_once(int64_t pitch) { return kTurningTile / pitch / 32 * 32; }

/// Starts to fetch `count` elements of each plane, from `first` on, which need not exist. There are
/// too many planes for the hardware's prefetcher to follow.
void prefetch_planes(ConstRun planes, int64_t plane_pitch, int64_t channels, int64_t first,
                     int64_t count) {
  const int64_t size = size_of(planes.dtype);
  for (int64_t c = 0; c < channels; ++c) {
    for (int64_t byte = 0; byte < count * size; byte += kLine)
      prefetch_to_second_level(planes.data, (c * plane_pitch + first) * size + byte);
  }
}

}  // namespace

template <class W>
void blend_taps(const TapTable<W>& table, PixelRows image, int64_t channels, ChannelRows<W> values,
                bool adds) {
  visit_float_computed_as<W>(image.first.dtype, [&]<class T>(T) {
    for_channel_passes<W>(0, channels, [&](auto vector, int64_t first, int64_t count) {
      const ChannelRows<const T> from{static_cast<const T*>(image.first.data) + first, image.pitch};
      const ChannelRows<W> to{values.data + first, values.pitch};
      int64_t k = 0;
      for (; k + 4 <= table.taps; k += 4)
        blend_pass<4>(vector, from_tap(table, k), from, count, to, adds || k > 0);
      for (; k < table.taps; ++k)
        blend_pass<1>(vector, from_tap(table, k), from, count, to, adds || k > 0);
    });
  });
}

template <class W>
void spread_taps(const TapTable<W>& table, ChannelRows<const W> values, int64_t channels,
                 ChannelRows<W> sums, PixelRange owned) {
  for_channel_passes<W>(0, channels, [&](auto vector, int64_t first, int64_t count) {
    spread_pass(vector, table, ChannelRows<const W>{values.data + first, values.pitch}, count,
                ChannelRows<W>{sums.data + first, sums.pitch}, owned);
  });
}

template <class W>
void dot_taps(const TapTable<W>& table, PixelRows image, ChannelRows<const W> values,
              int64_t channels, W* dots) {
  visit_float_computed_as<W>(image.first.dtype, [&]<class T>(T) {
    for_channel_passes<W>(0, channels, [&](auto vector, int64_t first, int64_t count) {
      const ChannelRows<const T> from{static_cast<const T*>(image.first.data) + first, image.pitch};
      const ChannelRows<const W> by{values.data + first, values.pitch};
      for (int64_t k = 0; k < table.taps; k += 4)
        dot_pass(vector, from_tap(table, k), from, by, count, dots + k * table.pitch);
    });
  });
}

template <class W>
void planes_to_rows(ConstRun planes, int64_t plane_pitch, int64_t channels, int64_t count,
                    ChannelRows<W> rows) {
  alignas(kLine) std::array<W, kTurningTile> tile;
  const int64_t step = turned_at_once(rows.pitch);
  const W* const direct = channels == rows.pitch ? planes.as<W>() : nullptr;
  if (direct == nullptr && count == plane_pitch &&
      count <= step) {  // Small planes, which lie end to end.
    load_run(planes, channels * count, tile.data());
    std::fill_n(tile.data() + channels * count, (rows.pitch - channels) * count, W{0});
    return transpose_words(tile.data(), count, rows.pitch, count, rows.data, rows.pitch);
  }
  for (int64_t c = channels; c < rows.pitch; ++c)
    std::fill_n(&tile[c * step], std::min(step, count), W{0});
  for (int64_t first = 0; first < count; first += step) {
    const int64_t n = std::min(step, count - first);

    if (first + n < plane_pitch) prefetch_planes(planes, plane_pitch, channels, first + n, n);
    if (direct != nullptr) {
      transpose_words(direct + first, plane_pitch, channels, n, rows.row(first), rows.pitch);
      continue;
    }
    for (int64_t c = 0; c < channels; ++c)
      load_run(planes.at(c * plane_pitch + first), n, &tile[c * step]);
    transpose_words(tile.data(), step, rows.pitch, n, rows.row(first), rows.pitch);
  }
}

template <class W>
void rows_to_planes(ChannelRows<const W> rows, int64_t channels, int64_t count, Run planes,
                    int64_t plane_pitch, bool stream) {
  alignas(kLine) std::array<W, kTurningTile> tile;
  const int64_t columns = std::min(turned_pitch(channels), rows.pitch);
  const int64_t step = turned_at_once(columns);
  if (count == plane_pitch && count <= step) {  // Small planes, which lie end to end.
    transpose_words(rows.data, rows.pitch, count, columns, tile.data(), count);
    return store_run(tile.data(), channels * count, planes, stream);
  }

  for (int64_t first = 0; first < count; first += step) {
    const int64_t n = std::min(step, count - first);

    if (!stream && first + n < plane_pitch)
      prefetch_planes({planes.data, planes.dtype}, plane_pitch, channels, first + n, n);

    transpose_words(rows.row(first), rows.pitch, n, columns, tile.data(), step);
    for (int64_t c = 0; c < channels; ++c)
      store_run(&tile[c * step], n, planes.at(c * plane_pitch + first), stream);
  }
}

template void blend_taps(const TapTable<float>&, PixelRows, int64_t, ChannelRows<float>, bool);
template void spread_taps(const TapTable<float>&, ChannelRows<const float>, int64_t,
                          ChannelRows<float>, PixelRange);
template void dot_taps(const TapTable<float>&, PixelRows, ChannelRows<const float>, int64_t,
                       float*);
template void planes_to_rows(ConstRun, int64_t, int64_t, int64_t, ChannelRows<float>);
template void rows_to_planes(ChannelRows<const float>, int64_t, int64_t, Run, int64_t, bool);
template void blend_taps(const TapTable<double>&, PixelRows, int64_t, ChannelRows<double>, bool);
template void spread_taps(const TapTable<double>&, ChannelRows<const double>, int64_t,
                          ChannelRows<double>, PixelRange);
template void dot_taps(const TapTable<double>&, PixelRows, ChannelRows<const double>, int64_t,
                       double*);
template void planes_to_rows(ConstRun, int64_t, int64_t, int64_t, ChannelRows<double>);
template void rows_to_planes(ChannelRows<const double>, int64_t, int64_t, Run, int64_t, bool);

}  // namespace tenon::detail::x86::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
