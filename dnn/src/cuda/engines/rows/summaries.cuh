#pragma once

#include "common/math/moments.h"
#include "cuda/device/quick_math.cuh"
#include "cuda/device/vectors.cuh"

// The summaries (see teams.cuh) behind softmax and the norms. The textbook formulas take two
// passes: one for the maximum or the mean, and another for a sum relative to it. These take one, by
// keeping their sums relative to a provisional value, and correcting them when that value moves.

namespace tenon::detail::cuda {

/// The sum of exp(x) over some elements, kept as scale * exp(largest) so that it cannot overflow.
/// When a larger element arrives, the scale is multiplied by exp(old largest - new largest).
template <class W>
class Exponentials {
 public:
  __device__ W largest() const { return fold_.value; }
  __device__ W scale() const { return fold_.scale; }

  __device__ void merge(const Exponentials& other) { fold_.merge(other.fold_); }

  /// Adds the lanes of `x` that exist. The maximum ignores a NaN, but a NaN or +inf among the
  /// elements makes the scale NaN.
  template <int kLanes>
  __device__ void add(Pack<W, kLanes> x, Slot slot) {
    const W nothing = Fold::of_nothing().value;
    if (slot.lanes != (1U << kLanes) - 1) {
#pragma unroll
      for (int i = 0; i < kLanes; ++i) x[i] = slot.has(i) ? x[i] : nothing;
    }
    W top = fold_.value;
#pragma unroll
    for (const W value : x.lanes) top = std::fmax(top, value);
    const W shift = top == nothing ? 0 : top;
    W sum = fold_.scale * scalar::quick::decay(fold_.value - shift);
#pragma unroll
    for (const W value : x.lanes) sum += scalar::quick::decay(value - shift);
    fold_ = {top, sum};
  }

 private:
  using Fold = scalar::quick::Fold<Reduce::Mode::log_sum_exp, W>;
  Fold fold_ = Fold::of_nothing();
};

/// What a mean and a variance need: the sums of d and d^2 over some elements, with d = x - center.
///
/// The variance is squares / count - (sum / count)^2, and that subtraction loses little precision
/// while the center is near the mean. The center starts as a thread's first element, and moves to
/// the mean whenever two different centers merge. Unlike in Welford's method, adding an element
/// takes no division. If all the elements are equal, both sums stay at exactly 0.
///
/// The squares are summed a second time, shrunk as in Moments, for when the plain ones overflow.
template <class W>
struct Spread {
  static constexpr W kShrink = Moments::kShrink<W>;

  W count = 0, center = 0, sum = 0, squares = 0, shrunk = 0;

  /// Unless `centered`, the center stays at 0.
  __device__ void add(W x, bool centered = true) {
    if (count == 0 && centered) center = x;
    const W d = x - center;
    count += 1;
    sum += d;
    squares += d * d;
    shrunk += (d * kShrink) * (d * kShrink);
  }

  __device__ void merge(Spread other) {
    if (count == 0) center = other.center;
    if (other.count != 0 && other.center != center) {
      // The sums are corrected for whichever center is chosen, so an approximate division will do.
      const W pull = sum + other.sum + other.count * (other.center - center);
      move_to(center + scalar::quick::divide(pull, count + other.count));
      other.move_to(center);
    }
    count += other.count;
    sum += other.sum;
    squares += other.squares;
    shrunk += other.shrunk;
  }

  /// The sum of squares that can be used, and the factor by which its elements were shrunk.
  struct Squares {
    W sum, shrink;
  };

  __device__ Squares usable_squares() const {
    return std::isfinite(squares) ? Squares{squares, 1} : Squares{shrunk, kShrink};
  }

  __device__ Spread<double> widened() const {
    if constexpr (std::is_same_v<W, double>) return *this;
    const Squares found = usable_squares();
    return {count, center, sum, double{found.sum} / found.shrink / found.shrink};
  }

 private:
  __device__ void move_to(W new_center) {
    const W gap = center - new_center;
    squares += gap * (2 * sum + count * gap);
    shrunk += (gap * kShrink) * ((2 * sum + count * gap) * kShrink);
    sum += count * gap;
    center = new_center;
  }
};

}  // namespace tenon::detail::cuda
