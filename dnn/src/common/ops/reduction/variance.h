#pragma once

#include <cmath>
#include <limits>

#include "common/dispatch/kernel.h"
#include "common/math/moments.h"
#include "common/math/numbers.h"
#include "common/plans/folding.h"
#include "tenon/ops/variance.h"

// How the tuned kernels take a variance in one pass. They choose one of the elements as a center,
// and sum d = x - center and d^2 in f64. The sum of squares about the mean is then
// sum(d^2) - sum(d)^2 / n. Since the center lies among the elements, that subtraction loses at most
// log2(n) bits, however large the mean is, and f64 has those to spare for narrower data. Nor can
// such data overflow it. For f64 data, a center that proves to be far from the mean is moved, and
// elements whose squares overflow are summed again, shrunk as in Moments.

namespace tenon::detail {

/// The sums of d and d^2 over some elements, with d = x - center. C is the type of the elements.
template <class C>
struct Deviations {
  C count = 0, center = 0;
  double sum = 0, squares = 0;

  TENON_HOST_DEVICE void add(C x) {
    if (count == 0) center = x;
    const double d = double{x} - center;
    count += 1;
    sum += d;
    squares += d * d;
  }

  TENON_HOST_DEVICE void merge(Deviations other) {
    if (other.count == 0) return;
    if (count == 0) center = other.center;
    if constexpr (std::is_same_v<C, double>) {
      const double pull = sum + other.sum + other.count * (other.center - center);
      move_to(center + pull / (count + other.count));
    }
    other.move_to(center);
    count += other.count;
    sum += other.sum;
    squares += other.squares;
  }

 private:
  TENON_HOST_DEVICE void move_to(C new_center) {
    const double gap = double{center} - new_center;
    squares += gap * (2 * sum + count * gap);
    sum += count * gap;
    center = new_center;
  }
};

/// The results for one output. The exact mean is `mean + rest`.
struct Estimate {
  double dst, mean, rest;
};

/// The gradient of each element x of one output. Halving keeps the difference from overflowing.
struct Slope {
  double half_mean, scale, shift;

  TENON_HOST_DEVICE double at(double x) const { return (0.5 * x - half_mean) * scale + shift; }
};

/// The last steps of Variance and of its gradient, once for each output.
struct Estimator {
  static constexpr double kNaN = std::numeric_limits<double>::quiet_NaN();
  static constexpr double kShrink = Moments::kShrink<double>;

  double per_term;    ///< 1 / n.
  double per_degree;  ///< 1 / max(n - correction, 0).
  bool root;

  /// `growth` undoes the shrinking of the elements, if they were shrunk.
  TENON_HOST_DEVICE Estimate estimate(const Deviations<double>& all, double growth = 1) const {
    const double gap = all.sum * per_term;
    const double spread = all.squares - all.sum * gap;
    if (!std::isfinite(spread)) return {kNaN, kNaN, kNaN};
    const double variance = (spread < 0 ? 0 : spread) * per_degree;
    const double mean = all.center + gap;
    return {(root ? std::sqrt(variance) : variance * growth) * growth, mean * growth,
            (gap - (mean - all.center)) * growth};
  }

  /// The factor of grad_dst (x - mean) in the gradient, but for the division by a root.
  TENON_HOST_DEVICE double steepness() const {
    return std::isinf(per_degree) ? kNaN : root ? per_degree : 2 * per_degree;
  }

  TENON_HOST_DEVICE Slope slope(const Estimate& found, double grad_dst, double grad_mean) const {
    double scale = grad_dst * steepness();
    if (root) scale = found.dst == 0 ? 0 : scale / found.dst;
    return {0.5 * found.mean, 2 * scale, grad_mean * per_term - found.rest * scale};
  }
};

/// Either direction. `dst` is the layout of the forward's results, or of their gradients.
struct Dispersion : Folding {
  Dispersion(const Variance& op, const TensorLayout& src, const TensorLayout& dst);

  Estimator estimator;
  DType dtype;
  int64_t outputs;
  bool is_empty;
};

template <>
struct Problem<Variance> : Dispersion {
  using Op = Variance;
  static OutputsOf<Op, TensorLayout> deduce(const Op& op, const InputsOf<Op>& in,
                                            const HintsOf<Op>& hints);
  Problem(const Op& op, const InputsOf<Op>& in, const OutputsOf<Op>& out);
};

template <>
struct Problem<VarianceBackward> : Dispersion {
  using Op = VarianceBackward;
  static OutputsOf<Op, TensorLayout> deduce(const Op& op, const InputsOf<Op>& in,
                                            const HintsOf<Op>& hints);
  Problem(const Op& op, const InputsOf<Op>& in, const OutputsOf<Op>& out);
};

inline constexpr Packing<Variance> kVariancePacking{.dense = {"src"}, .alike = {"dst", "mean"}};
inline constexpr Packing<VarianceBackward> kVarianceBackwardPacking{
    .contiguous = {"grad_dst", "grad_mean"}, .alike = {"src", "grad_src"}};

}  // namespace tenon::detail
