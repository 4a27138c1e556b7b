#pragma once

#include <cstdint>
#include <string>

#include "tenon/dims.h"
#include "tenon/dtype.h"

namespace tenon {

struct LayoutSlice;

/// A shape, signed element strides and a dtype.
///
/// Every TensorLayout is valid: its rank is 0 to 8, no extent is negative, and its size and
/// reach in bytes fit in int64_t. Constructors and views throw LayoutError otherwise.
/// An axis argument may be negative, to count from the last.
class TENON_API TensorLayout {
 public:
  /// An f32 scalar.
  TensorLayout() = default;
  /// Row-major.
  TensorLayout(const Shape& shape, DType dtype);
  TensorLayout(const Shape& shape, const Strides& strides, DType dtype);

  const Shape& shape() const { return shape_; }
  const Strides& strides() const { return strides_; }
  DType dtype() const { return dtype_; }
  int rank() const { return shape_.size(); }
  int64_t numel() const { return numel_; }
  bool empty() const { return numel_ == 0; }
  int64_t element_size() const { return element_size_; }

  /// The bytes from the lowest element to the end of the highest: what to allocate.
  int64_t span_bytes() const { return span_bytes_; }
  /// How many of those lie before element [0, ..., 0]. Zero unless a stride is negative.
  int64_t bytes_before_origin() const { return bytes_before_origin_; }

  /// The distance in elements from element [0, ..., 0] to `coordinates`, which are not checked.
  int64_t offset_of(const Dims& coordinates) const {
    int64_t offset = 0;
    for (int axis = 0; axis < rank(); ++axis) offset += coordinates[axis] * strides_[axis];
    return offset;
  }

  /// Row-major with no gaps. The stride of an axis of extent 1 does not matter.
  bool is_contiguous() const { return contiguous_; }
  /// Contiguous under some permutation of the axes, as channels-last is.
  bool is_dense() const;
  /// The axes from outermost to innermost in memory. Broadcast and unit axes keep their place.
  Dims axis_order() const;

  /// Axis i of the result is axis `order[i]` of this.
  TensorLayout permute(const Dims& order) const;
  /// The same elements in the same logical order. Throws if strides cannot express that.
  TensorLayout reshape(const Shape& shape) const;
  /// By NumPy's rules: new and stretched axes get stride 0.
  TensorLayout broadcast(const Shape& shape) const;
  /// Elements begin, begin + step, ... of `axis`, up to but excluding `end`. Positions do not
  /// wrap, so `slice(axis, n - 1, -1, -1)` reverses an axis of extent n.
  LayoutSlice slice(int axis, int64_t begin, int64_t end, int64_t step = 1) const;
  /// The same elements in the same logical order, on the fewest axes.
  TensorLayout collapse() const;
  /// A dense layout for `shape`, of this rank, whose axes lie in memory in this layout's order.
  TensorLayout dense_like(const Shape& shape, DType dtype) const;

  /// Whether both address the same elements: as `==`, less the strides that do not matter.
  bool is_equivalent(const TensorLayout& other) const;
  friend bool operator==(const TensorLayout&, const TensorLayout&) = default;

 private:
  Shape shape_;
  Strides strides_;
  int64_t numel_ = 1;
  int64_t span_bytes_ = 4;
  int64_t bytes_before_origin_ = 0;
  DType dtype_ = DType::f32;
  uint8_t element_size_ = 4;
  bool contiguous_ = true;
};

struct LayoutSlice {
  TensorLayout layout;
  int64_t offset = 0;  ///< In elements, from the origin of the whole to the origin of the slice.
};

/// As in "f32[2,3]", or "f32[3,2] strides [1,3]" when not contiguous.
TENON_API std::string to_string(const TensorLayout& layout);

}  // namespace tenon
