#pragma once

#include "tenon/operator.h"
#include "tenon/parameters.h"

namespace tenon {

/// dst[r, :] = the sum of values[e] * dense[indices[e], :] over the entries e of row r.
///
/// A CSR matrix times a dense one: graph aggregation, and embedding bags. `dense` is a matrix of
/// floats, and `values` has its dtype; without `values`, every entry is 1. A malformed CSR matrix
/// is an IndexError, as for CsrNnz, and dst is then all zeros.
///
/// `dense` may also be [rows, heads, dim], as in graph attention. `values` may then be
/// [entries, heads], and so give each head a matrix of its own.
struct TENON_API CsrMatMul {
  /// Or mean, which divides each row of the CSR matrix by its number of entries, if it has any.
  Reduction reduction = Reduction::add;
  /// Multiplies by the transpose of that matrix, which gives the gradient for `dense`.
  bool transpose = false;
  /// Of the CSR matrix. `transpose` needs it, or a hint of dst's shape.
  std::optional<int64_t> columns{};

  template <class T>
  struct Inputs {
    T indptr{}, indices{};
    std::optional<T> values{};
    T dense{};
  };
  template <class T>
  struct Outputs {
    T dst{};
  };
  static constexpr Signature signature{.name = "CsrMatMul",
                                       .parameters = {"reduction", "transpose", "columns"},
                                       .inputs = {"indptr", "indices", "values", "dense"},
                                       .outputs = {"dst"},
                                       .backward = {"CsrMatMul", "CsrSampledMatMul"},
                                       .family = "sparse"};
};

}  // namespace tenon
