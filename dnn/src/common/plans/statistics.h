#pragma once

#include "common/plans/channel_norm.h"

// The step between the two passes of BatchNorm and GroupNorm, which x86 and CUDA share. The first
// pass over the images leaves two sums for each channel. This code turns them into the statistics
// of each set (see ChannelNorm), and into a few coefficients for each channel, from which the
// second pass computes each element with a multiply-add or two. There is little of this work, so it
// runs in f64.

namespace tenon::detail {

/// The size, mean and spread of some elements.
struct Moments {
  double count = 0, mean = 0;
  double squares = 0;  ///< The sum of (x - mean)^2.

  /// From the sums of d and d^2, with d = x - shift. They cancel little if `shift` is near the
  /// mean.
  TENON_HOST_DEVICE static Moments of_shifted(double count, double shift, double sum,
                                              double squares) {
    if (count == 0) return {};
    const double spread = squares - sum * sum / count;
    return {count, shift + sum / count, spread < 0 ? 0 : spread};
  }

  TENON_HOST_DEVICE void merge(const Moments& other) {
    if (other.count == 0) return;
    const double gap = other.mean - mean;
    const double share = other.count / (count + other.count);
    squares += other.squares + gap * count * gap * share;
    mean += gap * share;
    count += other.count;
  }

  TENON_HOST_DEVICE double variance() const { return count > 0 ? squares / count : 0; }
};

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
    const double variance = training_ ? moments.variance() : running_var_.get(set);
    return {training_ ? moments.mean : running_mean_.get(set), 1 / std::sqrt(variance + eps_)};
  }

  /// Writes the statistics of a set. Call it once for each.
  TENON_HOST_DEVICE void store(int64_t set, const Moments& moments) const {
    const Standard found = standard(set, moments);
    mean_.set(set, found.mean);
    rstd_.set(set, found.rstd);
    const double pull = moments.count > 0 ? momentum_ : 0;
    const double unbiased = moments.count > 1 ? moments.squares / (moments.count - 1) : 0;
    new_mean_.set(set, (1 - pull) * running_mean_.get(set) + pull * moments.mean);
    new_var_.set(set, (1 - pull) * running_var_.get(set) + pull * unbiased);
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

/// grad_src = g * of_grad + (src - center) * of_src + shift. Out of training it is g * of_grad.
template <class W>
struct Slopes {
  W center, of_grad, of_src, shift;
};

/// A channel's grad_bias is the sum of `plain` over its sets, and grad_weight that of
/// `centered` times rstd.
struct BackwardStatistics {
  BackwardStatistics(const ChannelNorm& norm, const Tensors<BatchNormBackward>& tensors)
      : mean(tensors.in.mean),
        rstd(tensors.in.rstd),
        weight(tensors.in.weight),
        gradients(tensors.in, tensors.out),
        set_size(static_cast<double>(norm.set_size())) {}

  /// `weighted` has merged the sums of the set's channels, each times its weight.
  template <class W>
  TENON_HOST_DEVICE Slopes<W> slopes(int64_t set, int64_t channel,
                                     const GradientSums& weighted) const {
    const double r = rstd.get(set);
    return {mean.get<W>(set), static_cast<W>(r * weight.get(channel, 1)),
            static_cast<W>(-r * r * r * weighted.centered / set_size),
            static_cast<W>(-r * weighted.plain / set_size)};
  }

  ConstFloatArray mean, rstd, weight;
  ParameterGradients gradients;
  double set_size;
};

}  // namespace tenon::detail
