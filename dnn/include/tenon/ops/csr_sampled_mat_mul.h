#pragma once

#include "tenon/operator.h"

namespace tenon {

/// values[e] = the dot product of a[r] and b[indices[e]], for the entries e of each row r.
///
/// It is the product of `a` and the transpose of `b`, but only where a CSR matrix stores an entry.
/// That gives the scores of a graph's edges, and with grad_dst and dense, the gradient of
/// CsrMatMul's values.
///
///     a       [rows, dim] or [rows, heads, dim]
///     b       [columns, dim] or [columns, heads, dim]
///     values  [entries] or [entries, heads]
///
/// Entries that are in no row give 0. A malformed CSR matrix is an IndexError, as for CsrNnz, and
/// `values` is then all zeros.
struct TENON_API CsrSampledMatMul {
  template <class T>
  struct Inputs {
    T indptr{}, indices{}, a{}, b{};
  };
  template <class T>
  struct Outputs {
    T values{};
  };
  static constexpr Signature signature{.name = "CsrSampledMatMul",
                                       .inputs = {"indptr", "indices", "a", "b"},
                                       .outputs = {"values"},
                                       .backward = {"CsrMatMul"},
                                       .family = "sparse"};
};

}  // namespace tenon
