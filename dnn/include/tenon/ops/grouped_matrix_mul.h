#pragma once

#include "tenon/operator.h"

namespace tenon {

/// Multiplies each group of rows by a matrix of its own: dst[r] = a[r] b[g] + bias[g], for the rows
/// r from offsets[g] up to offsets[g + 1]. It is the product of a layer of experts.
///
///     a        [rows, K]
///     b        [groups, K, N], with any strides
///     offsets  [groups + 1], as i32 or i64
///     bias     [groups, N], like a or, beside 16-bit data, in f32
///     dst      [rows, N], like a or, by a hint, in f32
///
/// Rows before the first offset or past the last give 0, and the matrix of an empty group is never
/// read. The host never reads a GPU's offsets, so the call can be captured. Offsets that are
/// negative, decrease or pass the rows are an IndexError, and dst is then all zeros.
///
/// The gradient of `a` is this operator on grad_dst, with each matrix of `b` transposed.
struct TENON_API GroupedMatrixMul {
  template <class T>
  struct Inputs {
    T a{}, b{}, offsets{};
    std::optional<T> bias{};
  };
  template <class T>
  struct Outputs {
    T dst{};
  };
  static constexpr Signature signature{
      .name = "GroupedMatrixMul",
      .inputs = {"a", "b", "offsets", "bias"},
      .outputs = {"dst"},
      .backward = {"GroupedMatrixMul", "GroupedMatrixMulBackwardWeight"},
      .family = "matmul"};
};

/// grad_b[g] = the transpose of group g of `a`, times that group of `grad_dst`.
///
/// A hint asks for `grad_bias`, the sum of each group of `grad_dst`. Beside 16-bit data, a hint can
/// make either f32. An empty group gives 0, and so do all after an IndexError.
struct TENON_API GroupedMatrixMulBackwardWeight {
  template <class T>
  struct Inputs {
    T grad_dst{}, a{}, offsets{};
  };
  template <class T>
  struct Outputs {
    T grad_b{};
    std::optional<T> grad_bias{};
  };
  static constexpr Signature signature{.name = "GroupedMatrixMulBackwardWeight",
                                       .inputs = {"grad_dst", "a", "offsets"},
                                       .outputs = {"grad_b", "grad_bias"},
                                       .family = "matmul"};
};

}  // namespace tenon
