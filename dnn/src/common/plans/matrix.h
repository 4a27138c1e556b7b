#pragma once

#include "common/math/float_array.h"

// A view of a matrix whose dtype is known only at run time. Taking a corner of it or transposing it
// changes only the view, so products and attention need no separate code for each layout.

namespace tenon::detail {

/// A matrix of any float dtype and any strides, as plain data. It does not know its size.
template <class Void>
struct BasicMatrix {
  BasicFloatArray<Void> array;
  int64_t row_stride = 0, column_stride = 0;
  int64_t origin = 0;

  TENON_HOST_DEVICE int64_t offset(int64_t row, int64_t column) const {
    return origin + row * row_stride + column * column_stride;
  }

  /// The part from this element on.
  TENON_HOST_DEVICE BasicMatrix from(int64_t row, int64_t column = 0) const {
    return {array, row_stride, column_stride, offset(row, column)};
  }

  TENON_HOST_DEVICE BasicMatrix transposed() const {
    return {array, column_stride, row_stride, origin};
  }

  /// 0 if there is no tensor.
  template <class W>
  TENON_HOST_DEVICE W get(int64_t row, int64_t column) const {
    return array.template get<W>(offset(row, column));
  }

  template <class W>
  TENON_HOST_DEVICE void set(int64_t row, int64_t column, W value) const {
    array.set(offset(row, column), value);
  }
};

using Matrix = BasicMatrix<void>;
using ConstMatrix = BasicMatrix<const void>;

/// The first matrix in the last two axes of a tensor.
template <class Void>
BasicMatrix<Void> first_matrix(const BasicTensor<Void>& tensor) {
  const Strides& strides = tensor.layout.strides();
  return {tensor, strides[strides.size() - 2], strides.back()};
}

}  // namespace tenon::detail
