#pragma once

#include "common/dispatch/kernel.h"
#include "common/ops/quantization/patches.h"
#include "tenon/ops/quantize.h"

namespace tenon::detail {

/// The range of the levels, and how a quotient is taken.
struct Levels {
  float lowest, highest;
  bool by_reciprocal = false;
};

/// The analysis of all four operators.
struct Quantizing {
  enum class Sharing : uint8_t { tensor, axis, blocks };

  /// It checks the shape of `scale`.
  Quantizing(int given_axis, int64_t given_block_size, const TensorLayout& src,
             const TensorLayout& scale);

  /// The coordinates in `scale` for those of an element.
  Dims scale_of(const Dims& at) const;

  DType dtype;  ///< Of the floats.
  Levels levels{};
  Sharing sharing = Sharing::tensor;
  int axis = 0;
  int64_t block_size;
  int scale_rank;
  int64_t size, scale_size;
  bool is_row_major;
  /// For a src that is dense, and for blocks row-major.
  ScaleGroups groups;
};

/// The Problem of each of the four operators.
template <class Op>
struct LevelProblem : Quantizing {
  static OutputsOf<Op, TensorLayout> deduce(const Op& op, const InputsOf<Op>& in,
                                            const HintsOf<Op>& hints);
  LevelProblem(const Op& op, const InputsOf<Op>& in, const OutputsOf<Op>& out);
};

template <class Op>
requires is_one_of<Op, Quantize, Dequantize, FakeQuantize, FakeQuantizeBackward>
struct Problem<Op> : LevelProblem<Op> {
  using LevelProblem<Op>::LevelProblem;
};

/// Tensors in any one order of axes, such as channels-last, need no copy.
inline constexpr Packing<Quantize, Dequantize, FakeQuantize, FakeQuantizeBackward> kDenseLevels{
    .contiguous = {"scale", "zero_point", "grad_scale", "grad_zero_point"},
    .alike = {"src", "dst", "in_range", "grad_dst", "grad_src"}};

inline constexpr Packing<Quantize, Dequantize, FakeQuantize, FakeQuantizeBackward> kRowMajorLevels{
    .contiguous = {"src", "dst", "in_range", "grad_dst", "grad_src", "scale", "zero_point",
                   "grad_scale", "grad_zero_point"}};

/// Why kDenseLevels is not enough, or null.
inline const char* needs_row_major(const Quantizing& problem) {
  return problem.sharing == Quantizing::Sharing::blocks && !problem.is_row_major
             ? "blocks need a row-major src"
             : nullptr;
}

}  // namespace tenon::detail
