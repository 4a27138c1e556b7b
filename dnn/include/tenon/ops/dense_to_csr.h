#pragma once

#include "tenon/operator.h"

namespace tenon {

/// The non-zero elements of the matrix src in CSR form, with each row's columns ascending.
/// count = how many there are, as an i64 scalar, even when that exceeds the capacity.
///
/// The bounded form is always a valid matrix, of the first `capacity` elements: `indptr` stops
/// there. It pads `indices` with -1 and `values` with zeros.
struct TENON_API DenseToCsr {
  DType index_dtype = DType::i64;  ///< Of indptr and indices. Or i32, if all they hold fits.
  /// The length of the bounded form; by default, src's size, or as much as `index_dtype` counts.
  std::optional<int64_t> capacity{};

  template <class T>
  struct Inputs {
    T src{};
  };
  template <class T>
  struct Outputs {
    T indptr{}, indices{}, values{}, count{};
  };
  static constexpr Signature signature{.name = "DenseToCsr",
                                       .parameters = {"index_dtype", "capacity"},
                                       .inputs = {"src"},
                                       .outputs = {"indptr", "indices", "values", "count"},
                                       .capacity = "capacity",
                                       .family = "sparse"};
};

}  // namespace tenon
