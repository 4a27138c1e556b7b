#pragma once

#include "common/dispatch/kernel.h"
#include "common/math/float_array.h"
#include "tenon/ops/grad_norm.h"

namespace tenon::detail {

template <>
struct Problem<GradNorm> {
  using Op = GradNorm;
  static OutputsOf<Op, TensorLayout> deduce(const Op& op, const InputsOf<Op>& in,
                                            const HintsOf<Op>& hints);
  Problem(const Op& /*op*/, const InputsOf<Op>& in, const OutputsOf<Op>& out)
      : grads(in.grads), dtype(out.norm.layout.dtype()) {}

  List<ConstTensorND> grads;
  DType dtype;  ///< Of the norm.
};

/// The last step of GradNorm, on whichever side holds the sum.
class NormVerdict {
 public:
  explicit NormVerdict(const Call<GradNorm>& call)
      : loss_scale_(call.in.loss_scale),
        norm_(call.out.norm),
        clip_(call.out.clip),
        non_finite_(call.out.non_finite.as<Flag>()),
        max_norm_(call.param.max_norm) {}

  TENON_HOST_DEVICE void store(double sum_of_squares) const {
    const double norm = std::sqrt(sum_of_squares) / loss_scale_.get(0, 1);
    const double room = std::isinf(max_norm_) ? 1 : max_norm_ / (norm + 1e-6);
    norm_.set(0, norm);
    clip_.set(0, room > 1 ? 1 : room);
    *non_finite_ = cast<Flag>(std::isfinite(norm_.get(0)) ? 0 : 1);
  }

 private:
  ConstFloatArray loss_scale_;
  FloatArray norm_, clip_;
  Flag* non_finite_;
  double max_norm_;
};

}  // namespace tenon::detail
