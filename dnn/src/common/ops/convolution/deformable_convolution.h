#pragma once

#include "common/dispatch/kernel.h"
#include "common/plans/sampling.h"
#include "tenon/ops/deformable_convolution.h"

namespace tenon::detail {

/// A deformable convolution or its gradients, for arguments that have been checked.
struct Deforming {
  Deforming(const DeformableConvolution& op, const InputsOf<DeformableConvolution>& inputs);

  int64_t taps() const { return origins.y.taps * origins.x.taps; }

  /// For the sampler engine: how it is to read `count` images for `window_rows` rows of dst, from
  /// `first_row` on. The tensors are left out.
  Sampling sampling(int64_t count, int64_t first_row, int64_t window_rows) const;

  InputsOf<DeformableConvolution> in;
  int64_t images, channels, filters;
  int64_t groups, offset_groups;
  int64_t rows;  ///< Of dst.
  WindowOrigins origins;

  std::optional<TensorND> dst;
  std::optional<ConstTensorND> grad_dst;
  OutputsOf<DeformableConvolutionBackward> grads;
};

template <>
struct Problem<DeformableConvolution> : Deforming {
  using Op = DeformableConvolution;
  static OutputsOf<Op, TensorLayout> deduce(const Op& op, const InputsOf<Op>& in,
                                            const HintsOf<Op>& hints);
  Problem(const Op& op, const InputsOf<Op>& inputs, const OutputsOf<Op>& out);
};

template <>
struct Problem<DeformableConvolutionBackward> : Deforming {
  using Op = DeformableConvolutionBackward;
  static OutputsOf<Op, TensorLayout> deduce(const Op& op, const InputsOf<Op>& in,
                                            const HintsOf<Op>& hints);
  Problem(const Op& op, const InputsOf<Op>& inputs, const OutputsOf<Op>& out);
};

}  // namespace tenon::detail
