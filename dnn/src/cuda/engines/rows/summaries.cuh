#pragma once

#include "cuda/device/quick_math.cuh"
#include "cuda/device/vectors.cuh"

// What the normalisations gather in one pass. See teams.cuh.

namespace tenon::detail::cuda {

/// The sum of the exponentials of some elements is scale * exp(largest).
template <class W>
class Exponentials {
 public:
  __device__ W largest() const { return fold_.value; }
  __device__ W scale() const { return fold_.scale; }

  __device__ void merge(const Exponentials& other) { fold_.merge(other.fold_); }

  /// A NaN is passed over by the maximum, and ends up in the scale, as +inf does.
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
    W sum = fold_.scale * scalar::quick::exp(fold_.value - shift);
#pragma unroll
    for (const W value : x.lanes) sum += scalar::quick::exp(value - shift);
    fold_ = {top, sum};
  }

 private:
  using Fold = scalar::quick::Fold<Reduce::Mode::log_sum_exp, W>;
  Fold fold_ = Fold::of_nothing();
};

/// The sums of d and d^2 over some elements, with d = x - center.
///
/// They cancel little while the center is near the mean. It starts as a thread's first element, and
/// moves to the mean at each merge. Equal elements keep both sums at exactly 0.
template <class W>
struct Spread {
  W count = 0, center = 0, sum = 0, squares = 0;

  /// Unless `centered`, the center stays at 0.
  __device__ void add(W x, bool centered = true) {
    if (count == 0 && centered) center = x;
    const W d = x - center;
    count += 1;
    sum += d;
    squares += d * d;
  }

  __device__ void merge(Spread other) {
    if (count == 0) center = other.center;
    if (other.count != 0 && other.center != center) {
      // Any center is right, so this one may be rough.
      const W pull = sum + other.sum + other.count * (other.center - center);
      move_to(center + scalar::quick::divide(pull, count + other.count));
      other.move_to(center);
    }
    count += other.count;
    sum += other.sum;
    squares += other.squares;
  }

 private:
  __device__ void move_to(W new_center) {
    const W gap = center - new_center;
    squares += gap * (2 * sum + count * gap);
    sum += count * gap;
    center = new_center;
  }
};

}  // namespace tenon::detail::cuda
