#pragma once

#include "tenon/operator.h"

namespace tenon {

/// dst[r, c] = the sum of values[e] over the entries e of row r with indices[e] = c.
///
/// Row r has the entries indptr[r] to indptr[r + 1] - 1, in any order of columns. A malformed
/// matrix is an IndexError, as for CsrNnz, and dst is then all zeros.
struct TENON_API CsrToDense {
  int64_t columns = 0;

  template <class T>
  struct Inputs {
    T indptr{}, indices{}, values{};
  };
  template <class T>
  struct Outputs {
    T dst{};
  };
  static constexpr Signature signature{.name = "CsrToDense",
                                       .parameters = {"columns"},
                                       .inputs = {"indptr", "indices", "values"},
                                       .outputs = {"dst"},
                                       .family = "sparse"};
};

}  // namespace tenon
