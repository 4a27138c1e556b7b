#pragma once

#include "common/dispatch/variants.h"
#include "common/plans/parameters.h"
#include "tenon/ops/batch_norm.h"

// BatchNorm and GroupNorm differ only in which elements share a mean and a variance. This describes
// both as one problem, so that they share their checks and each backend needs one engine for them.

namespace tenon::detail {

/// BatchNorm or GroupNorm, in either direction, on [samples, channels, pixels].
///
/// A set is the elements that share statistics: a group of adjacent channels, in one sample for
/// GroupNorm and in all for BatchNorm, whose groups are single channels. Sets are numbered as
/// `mean` is. A set of nothing has mean and variance 0.
struct ChannelNorm {
  /// Checks src. `given_groups` is GroupNorm's.
  ChannelNorm(const TensorLayout& src, std::optional<int64_t> given_groups, bool in_training,
              bool with_relu);

  template <class Op>
  static ChannelNorm of(const Op& op, const TensorLayout& src) {
    ChannelNorm norm = [&]() -> ChannelNorm {
      if constexpr (is_one_of<Op, GroupNorm, GroupNormBackward>) {
        return {src, op.groups, true, op.relu};
      } else {
        return {src, std::nullopt, op.training, op.relu};
      }
    }();
    if constexpr (is_one_of<Op, BatchNorm, GroupNorm>) norm.eps = op.eps;
    if constexpr (is_one_of<Op, BatchNorm>) norm.momentum = op.momentum;
    return norm;
  }

  OutputsOf<BatchNorm, TensorLayout> deduce_forward(const InputsOf<BatchNorm>& in) const;
  OutputsOf<BatchNormBackward, TensorLayout> deduce_backward(
      const InputsOf<BatchNormBackward>& in, const HintsOf<BatchNormBackward>& hints) const;

  /// The samples that share statistics make a batch: all of them, or each alone.
  TENON_HOST_DEVICE int64_t batches() const { return per_sample ? samples : 1; }
  TENON_HOST_DEVICE int64_t batch_size() const { return per_sample ? 1 : samples; }
  TENON_HOST_DEVICE int64_t sets() const { return batches() * groups; }
  TENON_HOST_DEVICE int64_t set_size() const { return batch_size() * group_size * pixels; }

  int64_t samples, channels, pixels = 1;
  int64_t groups, group_size;
  bool per_sample, training, relu;
  /// Once they are packed, whether the images lie as [samples, pixels, channels].
  bool channels_last;
  DType dtype;
  double eps = 0, momentum = 0;
  bool parameter_gradients = false;  ///< Backward: whether either is wanted.

 protected:
  /// Groups without pixels need only one channel each, however many they claim.
  void shed_empty_channels() {
    if (pixels > 0 || group_size <= 1) return;
    channels = groups;
    group_size = 1;
  }

 private:
  TensorLayout statistics_layout() const;
};

}  // namespace tenon::detail
