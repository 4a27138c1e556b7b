#pragma once

#include "common/dispatch/kernel.h"
#include "common/plans/segments.h"
#include "tenon/ops/segment.h"

namespace tenon::detail {

/// A contiguous tensor as [rows, width], with its rows in segments.
struct Ragged {
  Ragged(const char* op, const char* name, const TensorLayout& rows, const ConstTensorND& indptr);

  Segments segments;
  IndexRule rule;
  int64_t width = 1;
  DType dtype;
};

constexpr bool picks_a_row(SegmentReduce::Mode mode) {
  return mode == SegmentReduce::Mode::max || mode == SegmentReduce::Mode::min;
}

template <>
struct Problem<SegmentReduce> : Ragged {
  using Op = SegmentReduce;
  static OutputsOf<Op, TensorLayout> deduce(const Op& op, const InputsOf<Op>& in,
                                            const HintsOf<Op>& hints);
  Problem(const Op& op, const InputsOf<Op>& in, const OutputsOf<Op>& out);
};

template <>
struct Problem<SegmentReduceBackward> : Ragged {
  using Op = SegmentReduceBackward;
  static OutputsOf<Op, TensorLayout> deduce(const Op& op, const InputsOf<Op>& in,
                                            const HintsOf<Op>& hints);
  Problem(const Op& op, const InputsOf<Op>& in, const OutputsOf<Op>& out);

  bool is_mean;
};

template <>
struct Problem<SegmentSoftmax> : Ragged {
  using Op = SegmentSoftmax;
  static OutputsOf<Op, TensorLayout> deduce(const Op& op, const InputsOf<Op>& in,
                                            const HintsOf<Op>& hints);
  Problem(const Op& op, const InputsOf<Op>& in, const OutputsOf<Op>& out);
};

template <>
struct Problem<SegmentSoftmaxBackward> : Ragged {
  using Op = SegmentSoftmaxBackward;
  static OutputsOf<Op, TensorLayout> deduce(const Op& op, const InputsOf<Op>& in,
                                            const HintsOf<Op>& hints);
  Problem(const Op& op, const InputsOf<Op>& in, const OutputsOf<Op>& out);
};

inline constexpr Packing<SegmentReduce, SegmentReduceBackward, SegmentSoftmax,
                         SegmentSoftmaxBackward>
    kRaggedPacking{.contiguous = {"src", "indptr", "index", "dst", "grad_dst", "grad_src"}};

}  // namespace tenon::detail
