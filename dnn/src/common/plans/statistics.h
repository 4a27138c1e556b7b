#pragma once

#include "common/math/moments.h"
#include "common/plans/channel_norm.h"

// The step between the two passes of BatchNorm and GroupNorm, which x86 and CUDA share. The first
// pass over the images leaves two sums for each channel. This code turns them into the statistics
// of each set (see ChannelNorm), and into a few coefficients for each channel, from which the
// second pass computes each element with a multiply-add or two. There is little of this work, so it
// runs in f64.

namespace tenon::detail {

/// dst = (src - center) * scale + shift. The center is the mean rounded to W, and the shift makes
/// up for that rounding. Subtracting first keeps the precision when the mean is large beside the
/// spread.
template <class W>
struct Affine {
  W center, scale, shift;
};

class ForwardStatistics {
 public:
  ForwardStatistics(const ChannelNorm& norm, const Tensors<BatchNorm>& tensors)
      : weight_(tensors.in.weight),
        bias_(tensors.in.bias),
        running_mean_(tensors.in.running_mean),
        running_var_(tensors.in.running_var),
        mean_(tensors.out.mean),
        rstd_(tensors.out.rstd),
        new_mean_(tensors.out.new_running_mean),
        new_var_(tensors.out.new_running_var),
        eps_(norm.eps),
        momentum_(norm.momentum),
        training_(norm.training) {}

  struct Standard {
    double mean, rstd;
  };

  /// Out of training, `moments` is not used.
  TENON_HOST_DEVICE Standard standard(int64_t set, const Moments& moments) const {
    if (training_) return {moments.mean, moments.rstd(eps_)};
    return {running_mean_.get(set), 1 / std::sqrt(running_var_.get(set) + eps_)};
  }

  /// Writes the statistics of a set. Call it once for each.
  TENON_HOST_DEVICE void store(int64_t set, const Moments& moments, const Standard& found) const {
    mean_.set(set, found.mean);
    rstd_.set(set, found.rstd);
    if (!new_mean_) return;
    const double pull = moments.count > 0 ? momentum_ : 0;
    new_mean_.set(set, (1 - pull) * running_mean_.get(set) + pull * moments.mean);
    new_var_.set(set, (1 - pull) * running_var_.get(set) + pull * moments.unbiased_variance());
  }

  template <class W>
  TENON_HOST_DEVICE Affine<W> affine(int64_t channel, const Standard& found) const {
    const auto center = static_cast<W>(found.mean);
    const double scale = found.rstd * weight_.get(channel, 1);
    return {center, static_cast<W>(scale),
            static_cast<W>(bias_.get(channel) - (found.mean - center) * scale)};
  }

 private:
  ConstFloatArray weight_, bias_, running_mean_, running_var_;
  FloatArray mean_, rstd_, new_mean_, new_var_;
  double eps_, momentum_;
  bool training_;
};

/// With g the gradient behind the ReLU: the sums of g, and of g (src - mean).
struct GradientSums {
  double plain = 0, centered = 0;

  TENON_HOST_DEVICE void merge(const GradientSums& other, double factor = 1) {
    plain += other.plain * factor;
    centered += other.centered * factor;
  }
};

/// grad_src = g * of_grad + (src - center) * rstd * of_src + shift. Out of training it is
/// g * of_grad. The product of the two factors of src would vanish if the spread is large.
template <class W>
struct Slopes {
  W center, of_grad, rstd, of_src, shift;
};

/// A channel's grad_bias is the sum of `plain` over its sets, and grad_weight that of
/// `centered` times rstd.
struct BackwardStatistics {
  BackwardStatistics(const ChannelNorm& norm, const Tensors<BatchNormBackward>& tensors)
      : mean(tensors.in.mean),
        rstd(tensors.in.rstd),
        weight(tensors.in.weight),
        gradients(tensors.in, tensors.out),
        share(1 / static_cast<double>(std::max<int64_t>(norm.set_size(), 1))) {}

  /// Those of a channel whose weight is 1. `weighted` has merged the sums of the set's channels,
  /// each times its weight.
  template <class W>
  TENON_HOST_DEVICE Slopes<W> slopes(int64_t set, const GradientSums& weighted) const {
    const double r = rstd.get(set);
    return {mean.get<W>(set), static_cast<W>(r), static_cast<W>(r),
            static_cast<W>(-r * (r * weighted.centered) * share),
            static_cast<W>(-r * weighted.plain * share)};
  }

  ConstFloatArray mean, rstd, weight;
  ParameterGradients gradients;
  double share;  ///< One over the size of a set.
};

}  // namespace tenon::detail
