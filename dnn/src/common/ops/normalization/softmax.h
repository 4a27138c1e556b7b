#pragma once

#include "common/dispatch/kernel.h"
#include "common/plans/lines.h"
#include "tenon/ops/softmax.h"

namespace tenon::detail {

/// Under the packings below, `lines` describes every tensor as it lies in memory.
struct SoftmaxShape {
  SoftmaxShape(int given_axis, bool logarithm, const char* name, const TensorLayout& layout);

  int axis;
  Lines lines;
  bool log;
  DType dtype;
};

template <>
struct Problem<Softmax> : SoftmaxShape {
  using Op = Softmax;
  static constexpr Packing<Softmax> kPacking{.alike = {"src", "dst"}};
  static OutputsOf<Op, TensorLayout> deduce(const Op& op, const InputsOf<Op>& in,
                                            const HintsOf<Op>& hints);
  Problem(const Op& op, const InputsOf<Op>& in, const OutputsOf<Op>& /*out*/)
      : SoftmaxShape(op.axis, op.log, "src", in.src.layout) {}
};

template <>
struct Problem<SoftmaxBackward> : SoftmaxShape {
  using Op = SoftmaxBackward;
  static constexpr Packing<SoftmaxBackward> kPacking{.alike = {"dst", "grad_dst", "grad_src"}};
  static OutputsOf<Op, TensorLayout> deduce(const Op& op, const InputsOf<Op>& in,
                                            const HintsOf<Op>& hints);
  Problem(const Op& op, const InputsOf<Op>& in, const OutputsOf<Op>& /*out*/)
      : SoftmaxShape(op.axis, op.log, "dst", in.dst.layout) {}
};

}  // namespace tenon::detail
