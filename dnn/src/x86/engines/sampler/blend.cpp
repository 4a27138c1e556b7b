#include "x86/engines/sampler/blend.h"

HWY_BEFORE_NAMESPACE();
namespace tenon::detail::x86::HWY_NAMESPACE {
namespace {

/// The most channels in one pass over the points.
constexpr int64_t kPassChannels = 256;

/// What a tap reads at kNoPixel. Choosing an address takes no branch.
template <class T>
alignas(kLine) constexpr std::array<T, kPassChannels> kPaddingPixel{};

/// Covers channels first..end-1 with calls of `pass(tag, first, count)`, in ever narrower vectors.
/// Only for whole vectors can `count` be more than one vector's lanes.
template <class W, int64_t kWidth = kLanes<W>, class Pass>
HWY_INLINE void for_channel_passes(int64_t first, int64_t end, const Pass& pass) {
  while (end - first >= kWidth) {
    const int64_t count =
        kWidth == kLanes<W> ? std::min((end - first) / kWidth * kWidth, kPassChannels) : kWidth;
    pass(hn::CappedTag<W, kWidth>(), first, count);
    first += count;
  }
  if constexpr (kWidth > 1) for_channel_passes<W, kWidth / 2>(first, end, pass);
}

/// `count` as a constant, where the tag implies it.
template <class D>
HWY_INLINE int64_t channels_of_pass(D /*d*/, int64_t count) {
  constexpr int64_t kWidth = hn::MaxLanes(D());
  return kWidth == kLanes<hn::TFromD<D>> ? count : kWidth;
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
template <int kTaps, class D, class T, class W>
HWY_NOINLINE void blend_pass(D d, const TapTable<W> table, ChannelRows<const T> image,
                             int64_t channels, ChannelRows<W> values, bool adds) {
  for (int64_t i = 0; i < table.points; ++i) {
    std::array<const T*, kTaps> rows;
    std::array<hn::Vec<D>, kTaps> weights;
    for (int k = 0; k < kTaps; ++k) {
      rows[k] = row_or_padding(image, table.pixels[k * table.pitch + i]);
      weights[k] = hn::Set(d, table.weights[k * table.pitch + i]);
    }
    W* const dst = values.row(i);
    for (int64_t c = 0; c < channels_of_pass(d, channels); c += hn::MaxLanes(d)) {
      auto sum = hn::Mul(weights[0], load_wide(d, rows[0] + c));
      for (int k = 1; k < kTaps; ++k) sum = hn::MulAdd(weights[k], load_wide(d, rows[k] + c), sum);
      hn::StoreU(adds ? hn::Add(hn::LoadU(d, dst + c), sum) : sum, d, dst + c);
    }
  }
}

/// The pixels of tap k of a vector of points, or 0 for kNoPixel.
template <class At>
HWY_INLINE Floats gather_tap(const TapTable<float>& table, int64_t k, At at, const float* plane) {
  const Ints pixels = load(table.pixels + k * table.pitch, at);
  const Floats gathered = hn::GatherIndex(Tag<float>(), plane, at_least(pixels, Ints()).v);
  return select((pixels < 0).as<float>(), Floats(), gathered);
}

void blend_plane(const TapTable<float> table, const float* plane, float* values, bool adds) {
  for_lanes(table.points, [&](auto at) {
    Floats sum = adds ? load(values, at) : Floats(-0.0F);
    for (int64_t k = 0; k < table.taps; ++k)
      sum = fma(load(table.weights + k * table.pitch, at), gather_tap(table, k, at, plane), sum);
    store(values, at, sum);
  });
}

template <class D, class W>
HWY_NOINLINE void spread_pass(D d, const TapTable<W> table, ChannelRows<const W> values,
                              int64_t channels, ChannelRows<W> sums, PixelRange owned) {
  const auto size = static_cast<uint64_t>(owned.end - owned.first);
  for (int64_t i = 0; i < table.points; ++i) {
    const W* const src = values.row(i);
#pragma GCC unroll 4
    for (int64_t k = 0; k < table.taps; ++k) {
      const int64_t pixel = table.pixels[k * table.pitch + i];
      if (static_cast<uint64_t>(pixel - owned.first) >= size) continue;
      const auto weight = hn::Set(d, table.weights[k * table.pitch + i]);
      W* const dst = sums.row(pixel);
      for (int64_t c = 0; c < channels_of_pass(d, channels); c += hn::MaxLanes(d))
        hn::StoreU(hn::MulAdd(weight, hn::LoadU(d, src + c), hn::LoadU(d, dst + c)), d, dst + c);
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

template <class D, class T, class W>
HWY_NOINLINE HWY_FLATTEN void dot_pass(D d, const TapTable<W> table, ChannelRows<const T> image,
                                       ChannelRows<const W> values, int64_t channels, W* dots) {
  for (int64_t i = 0; i < table.points; ++i) {
    std::array<const T*, 4> rows;
    std::array<hn::Vec<D>, 4> sums;
    const W* const src = values.row(i);
    for (int k = 0; k < 4; ++k) {
      rows[k] = row_or_padding(image, table.pixels[k * table.pitch + i]);
      sums[k] = hn::Mul(hn::LoadU(d, src), load_wide(d, rows[k]));
    }
    for (int64_t c = hn::MaxLanes(d); c < channels_of_pass(d, channels); c += hn::MaxLanes(d)) {
      for (int k = 0; k < 4; ++k)
        sums[k] = hn::MulAdd(hn::LoadU(d, src + c), load_wide(d, rows[k] + c), sums[k]);
    }
    add_four_totals(d, sums, dots + 4 * i);
  }
}

/// Planes pass through a tile of this many elements, which stays in the first-level cache.
constexpr int64_t kTurningTile = 64 * kMostTurned;

/// The elements of each plane in a tile, for rows of this pitch.
int64_t turned_at_once(int64_t pitch) { return kTurningTile / pitch / 32 * 32; }

}  // namespace

template <class W>
void blend_taps(const TapTable<W>& table, PixelRows image, int64_t channels, ChannelRows<W> values,
                bool adds) {
  if constexpr (std::is_same_v<W, float>) {
    const float* const plane = image.first.as<float>();
    if (plane != nullptr && channels == 1 && image.pitch == 1 && values.pitch == 1)
      return blend_plane(table, plane, values.data, adds);
  }
  visit_float_computed_as<W>(image.first.dtype, [&]<class T>(T) {
    for_channel_passes<W>(0, channels, [&](auto d, int64_t first, int64_t count) {
      const ChannelRows<const T> from{static_cast<const T*>(image.first.data) + first, image.pitch};
      const ChannelRows<W> to{values.data + first, values.pitch};
      int64_t k = 0;
      for (; k + 4 <= table.taps; k += 4)
        blend_pass<4>(d, from_tap(table, k), from, count, to, adds || k > 0);
      for (; k < table.taps; ++k)
        blend_pass<1>(d, from_tap(table, k), from, count, to, adds || k > 0);
    });
  });
}

template <class W>
void spread_taps(const TapTable<W>& table, ChannelRows<const W> values, int64_t channels,
                 ChannelRows<W> sums, PixelRange owned) {
  for_channel_passes<W>(0, channels, [&](auto d, int64_t first, int64_t count) {
    spread_pass(d, table, ChannelRows<const W>{values.data + first, values.pitch}, count,
                ChannelRows<W>{sums.data + first, sums.pitch}, owned);
  });
}

template <class W>
void dot_taps(const TapTable<W>& table, PixelRows image, ChannelRows<const W> values,
              int64_t channels, W* dots) {
  visit_float_computed_as<W>(image.first.dtype, [&]<class T>(T) {
    for_channel_passes<W>(0, channels, [&](auto d, int64_t first, int64_t count) {
      const ChannelRows<const T> from{static_cast<const T*>(image.first.data) + first, image.pitch};
      const ChannelRows<const W> by{values.data + first, values.pitch};
      for (int64_t k = 0; k < table.taps; k += 4)
        dot_pass(d, from_tap(table, k), from, by, count, dots + k * table.pitch);
    });
  });
}

template <class W>
void planes_to_rows(ConstRun planes, int64_t plane_pitch, int64_t channels, int64_t count,
                    ChannelRows<W> rows) {
  alignas(kLine) std::array<W, kTurningTile> tile;
  const int64_t step = turned_at_once(rows.pitch);
  const W* const direct = channels == rows.pitch ? planes.as<W>() : nullptr;
  for (int64_t c = channels; c < rows.pitch; ++c)
    std::fill_n(&tile[c * step], std::min(step, count), W{0});
  for (int64_t first = 0; first < count; first += step) {
    const int64_t n = std::min(step, count - first);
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
  for (int64_t first = 0; first < count; first += step) {
    const int64_t n = std::min(step, count - first);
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
