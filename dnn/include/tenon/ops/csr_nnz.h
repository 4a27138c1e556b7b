#pragma once

#include "tenon/operator.h"

namespace tenon {

/// dst = the number of stored entries of a CSR matrix, as i64: in all ([1]), for each column
/// ([columns]) or for each row ([rows]). Explicit zeros and duplicates count.
///
/// Row r stores indices[indptr[r] : indptr[r + 1]], and indptr may start above 0. An indptr that is
/// negative, decreases or points past `indices` is an IndexError, as is a stored column outside
/// 0..columns-1 when both `indices` and `columns` are given. dst is then all zeros.
struct TENON_API CsrNnz {
  std::optional<int> axis{};         ///< The axis to reduce: none for both, 0 or 1.
  std::optional<int64_t> columns{};  ///< Axis 0 needs it, and `indices`.

  template <class T>
  struct Inputs {
    T indptr{};
    std::optional<T> indices{};
  };
  template <class T>
  struct Outputs {
    T dst{};
  };
  static constexpr Signature signature{.name = "CsrNnz",
                                       .parameters = {"axis", "columns"},
                                       .inputs = {"indptr", "indices"},
                                       .outputs = {"dst"},
                                       .family = "sparse"};
};

}  // namespace tenon
