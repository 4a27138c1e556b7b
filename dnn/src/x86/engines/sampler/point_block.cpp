#include "x86/engines/sampler/point_block.h"

#include "x86/simd/interpolation.h"

HWY_BEFORE_NAMESPACE();
namespace tenon::detail::x86::HWY_NAMESPACE {
namespace {

template <class W>
HWY_INLINE Lanes<W> pixel_below(Lanes<W> x) {
  return hn::Floor(x.v);
}

template <class W>
HWY_INLINE Lanes<W> pixel_nearest(Lanes<W> x) {
  return hn::Round(x.v);
}

#include "common/math/sampling-inl.h"

/// The tag for as many pixels' numbers as a vector of W has lanes.
template <class W>
using PixelTag = hn::Rebind<int32_t, Tag<W>>;

/// For whole numbers from -1 up to 2^23.
template <class W>
HWY_INLINE hn::Vec<PixelTag<W>> as_pixels(Lanes<W> whole) {
  if constexpr (std::is_same_v<W, float>) {
    // From 2^23 to 2^24 the bits of a float count in ones. Highway's conversion also saturates.
    const Floats bias = 0x1p23F + 1;
    return ((whole + bias).template as<int32_t>() - bias.as<int32_t>()).v;
  } else {
    return hn::DemoteTo(PixelTag<W>(), whole.v);
  }
}

/// Finds the taps of vectors of points along both axes.
template <class W, int kSide>
class PointLocator {
 public:
  struct Taps {
    AxisTaps<Lanes<W>, kSide> x, y;
  };

  explicit PointLocator(const Sampling& job)
      : x_(job.rule_for<W>(job.width)),
        y_(job.rule_for<W>(job.height)),
        y_first_(job.origins.has_value()) {}

  HWY_INLINE Taps operator()(const W* pairs) const {
    const Tag<W> d;
    prefetch_ahead(pairs, 2 * kLanes<W>);
    const Vec<W> lower = hn::LoadU(d, pairs);
    const Vec<W> upper = hn::LoadU(d, pairs + kLanes<W>);
    const Lanes<W> first = hn::ConcatEven(d, upper, lower);
    const Lanes<W> second = hn::ConcatOdd(d, upper, lower);
    return {axis_taps<kSide>(x_, y_first_ ? second : first),
            axis_taps<kSide>(y_, y_first_ ? first : second)};
  }

 private:
  AxisRule<W> x_, y_;
  bool y_first_;
};

/// Adds their origins to `count` pairs of offsets, which belong to the points from `first` on.
template <class W>
void add_origins(const WindowOrigins& origins, int64_t first, int64_t count, W* pairs) {
  const auto [y, x, columns] = origins;
  int64_t tap_column = first % x.taps;
  int64_t tap_row = first / x.taps % y.taps;
  int64_t column = first / x.taps / y.taps % columns;
  int64_t row = first / x.taps / y.taps / columns;
  const auto wraps = [](int64_t& counter, int64_t end) {
    counter = counter + 1 == end ? 0 : counter + 1;
    return counter == 0;
  };
  for (int64_t i = 0; i < count; ++i) {
    pairs[2 * i] += static_cast<W>(y.pixel(row, tap_row));
    pairs[2 * i + 1] += static_cast<W>(x.pixel(column, tap_column));
    if (wraps(tap_column, x.taps) && wraps(tap_row, y.taps) && wraps(column, columns)) ++row;
  }
}

}  // namespace

template <class W>
TapTable<W> PointBlock<W>::locate(const Sampling& job, int64_t first, int64_t count) {
  count_ = count;
  const ConstRun given = run_of(job.coordinates).at(2 * first);
  pairs_ = given.as<W>();
  if (pairs_ == nullptr || job.origins || count % kLanes<W> != 0) {
    pairs_ = coordinates_.data();
    load_run(given, 2 * count, coordinates_.data());
    if (job.origins) add_origins(*job.origins, first % job.points, count, coordinates_.data());
    // The rest of the last vector gets points that have no pixels.
    for (const int64_t i : {2 * count, 2 * count + kLanes<W>})
      store(coordinates_.data(), Whole{i}, Lanes<W>(std::numeric_limits<W>::quiet_NaN()));
  }
  if (job.factors) {
    load_run(run_of(*job.factors).at(first), count, factors_.data());
    store(factors_.data(), Whole{count}, Lanes<W>());
  }
  visit_side(job.side(), [&](auto side) { find_taps<side>(job); });
  return {pixels_.data(), weights_.data(), count, job.taps(), kPitch};
}

template <class W>
template <int kSide>
HWY_FLATTEN void PointBlock<W>::find_taps(const Sampling& job) {
  const PixelTag<W> d;
  const PointLocator<W, kSide> locator(job);
  const W* const pairs = pairs_;
  const auto width = hn::Set(d, static_cast<int32_t>(job.width));
  const bool has_factors = job.factors.has_value();
  for (int64_t i = 0, count = count_; i < count; i += kLanes<W>) {
    const auto [x, y] = locator(pairs + 2 * i);
#pragma GCC unroll 4
    for (int row = 0; row < kSide; ++row) {
      const auto start = hn::Mul(as_pixels(y.pixels[row]), width);
      const Lanes<W> weight =
          has_factors ? y.weights[row] * load(factors_.data(), Whole{i}) : y.weights[row];
#pragma GCC unroll 4
      for (int column = 0; column < kSide; ++column) {
        const int64_t at = (row * kSide + column) * kPitch + i;
        const auto along = as_pixels(x.pixels[column]);
        const auto outside = hn::BroadcastSignBit(hn::Or(start, along));
        hn::StoreU(hn::Or(hn::Add(start, along), outside), d, &pixels_[at]);
        store(weights_.data(), Whole{at}, weight * x.weights[column]);
      }
    }
  }
}

template <class W>
PixelRange PointBlock<W>::reach(const Sampling& job) const {
  const PixelTag<W> d;
  const auto highest_of_all = hn::Set(d, INT32_MAX);
  auto lowest = highest_of_all;
  auto highest = hn::Set(d, kNoPixel);
  for (int64_t k = 0; k < job.taps(); ++k) {
    for (int64_t i = 0; i < count_; i += kLanes<W>) {
      const auto pixels = hn::LoadU(d, &pixels_[k * kPitch + i]);
      lowest = hn::Min(lowest, hn::And(pixels, highest_of_all));  // kNoPixel becomes the highest.
      highest = hn::Max(highest, pixels);
    }
  }
  return {hn::GetLane(hn::MinOfLanes(d, lowest)), hn::GetLane(hn::MaxOfLanes(d, highest)) + 1};
}

template <class W>
void PointBlock<W>::clear_dots(const Sampling& job) {
  for (int64_t k = 0; k < job.taps(); k += 4)
    std::fill_n(&dots_[k * kPitch], 4 * room_for(count_), W{0});
}

template <class W>
void PointBlock<W>::differentiate(const Sampling& job, Run grad_coordinates, Run grad_factors) {
  job.side() == 2 ? find_gradients<2>(job) : find_gradients<4>(job);
  if (grad_coordinates.data != nullptr)
    store_run(coordinates_.data(), 2 * count_, grad_coordinates, /*stream=*/false);
  if (grad_factors.data != nullptr)
    store_run(factors_.data(), count_, grad_factors, /*stream=*/false);
}

/// The gradients replace the coordinates and the factors.
template <class W>
template <int kSide>
HWY_FLATTEN void PointBlock<W>::find_gradients(const Sampling& job) {
  const Tag<W> d;
  const PointLocator<W, kSide> locator(job);
  const W* const pairs = pairs_;
  const bool has_factors = job.factors.has_value();
  const bool y_first = job.origins.has_value();
  for (int64_t i = 0, count = count_; i < count; i += kLanes<W>) {
    const auto [x, y] = locator(pairs + 2 * i);
    std::array<Lanes<W>, size_t{kSide} * kSide> dots;
    for (int k = 0; k < kSide * kSide; k += 4) {
      hn::LoadInterleaved4(d, &dots_[k * kPitch + 4 * i], dots[k].v, dots[k + 1].v, dots[k + 2].v,
                           dots[k + 3].v);
    }
    const Lanes<W> factor = has_factors ? load(factors_.data(), Whole{i}) : Lanes<W>(1);
    const PointGradient<Lanes<W>> grad = point_gradient(x, y, dots.data(), factor);
    hn::StoreInterleaved2((y_first ? grad.y : grad.x).v, (y_first ? grad.x : grad.y).v, d,
                          &coordinates_[2 * i]);
    store(factors_.data(), Whole{i}, grad.factor);
  }
}

template class PointBlock<float>;
template class PointBlock<double>;

}  // namespace tenon::detail::x86::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
