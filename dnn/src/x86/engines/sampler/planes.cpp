#include "x86/engines/sampler/planes.h"

HWY_BEFORE_NAMESPACE();
namespace tenon::detail::x86::HWY_NAMESPACE {
namespace {

/// Numbers of pixels, in lanes as wide as those of W.
template <class W>
using PixelLanes = Lanes<hwy::MakeSigned<W>>;

template <class W>
HWY_INLINE PixelLanes<W> load_pixel_lanes(const int32_t* pixels) {
  return load_widened<hwy::MakeSigned<W>>(pixels);
}

/// A vector of pairs, each of which is the two pixels from one of `starts` on.
template <class D, class W>
HWY_INLINE hn::Vec<D> load_pixel_pairs(D d, const W* plane, const int32_t* starts) {
  if constexpr (hn::MaxLanes(D()) == 2) {
    return hn::LoadU(d, plane + *starts);
  } else {
    const hn::Half<D> half;
    return hn::Combine(d, load_pixel_pairs(half, plane, starts + hn::MaxLanes(d) / 4),
                       load_pixel_pairs(half, plane, starts));
  }
}

/// For each point, where the pairs start that hold the first two and the last two of four taps.
using PairStarts = std::array<std::array<int32_t, PlaneStack<float>::kMostPoints>, 2>;

/// It is not inlined, or the compiler would try to keep all of a vector's addresses in registers.
template <class W>
HWY_NOINLINE void find_pair_starts(const TapTable<W>& table, int64_t k, int64_t pixels,
                                   PairStarts& starts) {
  const hn::Rebind<uint32_t, Tag<W>> d;  // Without its sign, kNoPixel is the highest of all.
  const auto last = hn::Set(d, static_cast<uint32_t>(pixels - 2));
  for (int64_t pair = 0; pair < 2; ++pair) {
    const uint32_t* const taps = as_bits(table.pixels) + (k + 2 * pair) * table.pitch;
    for (int64_t i = 0; i < table.points; i += kLanes<W>) {
      const auto lower = hn::Min(hn::LoadU(d, taps + i), hn::LoadU(d, taps + table.pitch + i));
      hn::StoreU(hn::Min(lower, last), d, as_bits(starts[pair].data()) + i);
    }
  }
}

/// Taps k to k + 3 of a vector of points.
template <class W>
class NeighbourTaps {
 public:
  HWY_INLINE NeighbourTaps(const TapTable<W>& table, int64_t k, int64_t first,
                           const PairStarts& starts)
      : starts_{&starts[0][first], &starts[1][first]} {
    for (int i = 0; i < 4; ++i) {
      const PixelLanes<W> start = load_pixel_lanes<W>(starts_[i / 2]);
      const PixelLanes<W> pixels =
          load_pixel_lanes<W>(table.pixels + (k + i) * table.pitch + first);
      is_first_[i] = (pixels == start).template as<W>();
      is_second_[i] = (pixels == start + 1).template as<W>();
    }
  }

  /// Their pixels in one plane. It also starts to fetch those that lie `ahead` further on.
  HWY_INLINE std::array<Lanes<W>, 4> read(const W* plane, int64_t ahead) const {
    const Tag<W> d;
    std::array<Lanes<W>, 4> taps;
    prefetch(plane, (starts_[1][0] + ahead) * int64_t{sizeof(W)});
    for (int j = 0; j < 4; j += 2) {
      const Vec<W> lower = load_pixel_pairs(d, plane, starts_[j / 2]);
      const Vec<W> upper = load_pixel_pairs(d, plane, starts_[j / 2] + kLanes<W> / 2);
      const Lanes<W> firsts = hn::ConcatEven(d, upper, lower);
      const Lanes<W> seconds = hn::ConcatOdd(d, upper, lower);
      for (const int i : {j, j + 1})
        taps[i] = select(is_second_[i], seconds, select(is_first_[i], firsts, Lanes<W>()));
    }
    return taps;
  }

 private:
  std::array<const int32_t*, 2> starts_;
  std::array<Truths<W>, 4> is_first_, is_second_;
};

/// For one tap a point.
template <class W>
HWY_INLINE void pick_from_planes(const TapTable<W>& table, PlaneStack<W> image,
                                 ChannelRows<W> values) {
  for (int64_t c = 0; c < image.channels; ++c) {
    const W* const plane = image.data + c * image.pixels;
    for_lanes<W>(table.points, [&](auto at) {
      const PixelLanes<W> pixels = load_pixel_lanes<W>(table.pixels + at.i);
      const Lanes<W> picked = hn::GatherIndex(Tag<W>(), plane, at_least(pixels, {}).v);
      const Lanes<W> padded = select((pixels < 0).template as<W>(), {}, picked);
      store(values.row(c), at, load(table.weights, Whole{at.i}) * padded);
    });
  }
}

}  // namespace

template <class W>
HWY_FLATTEN void blend_planes(const TapTable<W> table, PlaneStack<W> image, ChannelRows<W> values) {
  if (table.taps == 1) return pick_from_planes(table, image, values);
  const int64_t ahead = table.points;
  alignas(kLine) PairStarts starts;
  for (int64_t k = 0; k < table.taps; k += 4) {
    find_pair_starts(table, k, image.pixels, starts);
    for_lanes<W>(table.points, [&](auto at) {
      const NeighbourTaps<W> taps(table, k, at.i, starts);
      std::array<Lanes<W>, 4> weights;
      for (int i = 0; i < 4; ++i)
        weights[i] = load(table.weights + (k + i) * table.pitch, Whole{at.i});
      for (int64_t c = 0; c < image.channels; ++c) {
        W* const dst = values.row(c);
        prefetch(dst, (at.i + ahead) * int64_t{sizeof(W)});
        const std::array<Lanes<W>, 4> pixels = taps.read(image.data + c * image.pixels, ahead);
        Lanes<W> sum = k == 0 ? Lanes<W>(-0.0F) : load(dst, at);
        for (int i = 0; i < 4; ++i) sum = fma(weights[i], pixels[i], sum);
        store(dst, at, sum);
      }
    });
  }
}

template <class W>
HWY_FLATTEN void dot_planes(const TapTable<W> table, PlaneStack<W> image,
                            ChannelRows<const W> values, W* dots) {
  const int64_t ahead = table.points;
  alignas(kLine) PairStarts starts;
  for (int64_t k = 0; k < table.taps; k += 4) {
    find_pair_starts(table, k, image.pixels, starts);
    for_lanes<W>(table.points, [&](auto at) {
      const NeighbourTaps<W> taps(table, k, at.i, starts);
      std::array<Lanes<W>, 4> sums{};
      for (int64_t c = 0; c < image.channels; ++c) {
        prefetch(values.row(c), (at.i + ahead) * int64_t{sizeof(W)});
        const std::array<Lanes<W>, 4> pixels = taps.read(image.data + c * image.pixels, ahead);
        const Lanes<W> value = load(values.row(c), at);
        for (int i = 0; i < 4; ++i) sums[i] = fma(value, pixels[i], sums[i]);
      }
      hn::StoreInterleaved4(sums[0].v, sums[1].v, sums[2].v, sums[3].v, Tag<W>(),
                            dots + k * table.pitch + 4 * at.i);
    });
  }
}

template void blend_planes(TapTable<float>, PlaneStack<float>, ChannelRows<float>);
template void blend_planes(TapTable<double>, PlaneStack<double>, ChannelRows<double>);
template void dot_planes(TapTable<float>, PlaneStack<float>, ChannelRows<const float>, float*);
template void dot_planes(TapTable<double>, PlaneStack<double>, ChannelRows<const double>, double*);

}  // namespace tenon::detail::x86::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
