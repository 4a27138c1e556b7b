#pragma once

#include "common/dispatch/kernel.h"
#include "common/ops/movement/pad_axis.h"

namespace tenon::detail {

inline constexpr Packing<Pad, PadBackward> kPadPacking{
    .images = {"src", "grad_dst", "dst", "grad_src"}};

/// How each axis of a tensor is padded.
using PadAxes = std::array<PadAxis, kMaxRank>;

/// A padding as tuned kernels see it: the axes lie in the order of memory, and neighbours that have
/// no padding are merged. There are at least two, so that the tensors are rows of the last one.
struct PadPlan {
  PadAxes axes{};
  int rank = 0;
  /// The elements at each position of the last axis, such as the channels of a channels-last image.
  int64_t inner = 1;
  DType dtype = DType::f32;
  uint64_t constant = 0;  ///< The bits of an element, repeated to fill all 64.

  const PadAxis& last() const { return axes[rank - 1]; }
};

template <>
struct Problem<Pad> {
  static OutputsOf<Pad, TensorLayout> deduce(const Pad& op, const InputsOf<Pad>& in,
                                             const HintsOf<Pad>& hints);
  Problem(const Pad& op, const InputsOf<Pad>& in, const OutputsOf<Pad>& out);

  PadAxes axes;
  PadPlan plan;
};

template <>
struct Problem<PadBackward> {
  using Op = PadBackward;
  static OutputsOf<Op, TensorLayout> deduce(const Op& op, const InputsOf<Op>& in,
                                            const HintsOf<Op>& hints);
  Problem(const Op& op, const InputsOf<Op>& in, const OutputsOf<Op>& out);

  PadAxes axes;
  /// Whether no element has two copies. The gradient is then itself a padding with zeros, by the
  /// opposite amounts, and that is the plan. Otherwise the plan is that of the forward call.
  bool only_moves;
  PadPlan plan;
};

}  // namespace tenon::detail
