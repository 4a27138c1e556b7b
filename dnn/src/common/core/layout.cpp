#include "tenon/layout.h"

#include <algorithm>
#include <cstdlib>

#include "common/core/text.h"
#include "common/dispatch/rules.h"
#include "common/math/arithmetic.h"
#include "common/plans/strided.h"

namespace tenon {

using detail::require;

namespace {

/// Arithmetic that remembers whether any step overflowed.
struct Checked {
  bool overflowed = false;

  int64_t multiply(int64_t a, int64_t b) {
    overflowed |= __builtin_mul_overflow(a, b, &a);
    return a;
  }
  int64_t add(int64_t a, int64_t b) {
    overflowed |= __builtin_add_overflow(a, b, &a);
    return a;
  }
};

[[noreturn]] void throw_too_large(const Shape& shape, DType dtype) {
  detail::fail("the size in bytes of {}{} overflows 64 bits", dtype, shape);
}

void require_extents(const Shape& shape) {
  for (const int64_t extent : shape) require(extent >= 0, "shape {} has a negative extent", shape);
}

}  // namespace

void detail::throw_rank_too_high(size_t rank) {
  fail("rank {} exceeds the limit of {}", rank, kMaxRank);
}

// An extent of zero counts as one in the overflow checks of both constructors, so that a product
// of any of a valid layout's extents fits.

TensorLayout::TensorLayout(const Shape& shape, DType dtype)
    : shape_(shape), strides_(shape), dtype_(dtype), element_size_(size_of(dtype)) {
  require_extents(shape);
  Checked checked;
  int64_t stride = 1;
  for (int axis = rank() - 1; axis >= 0; --axis) {
    strides_[axis] = stride;
    stride = checked.multiply(stride, std::max<int64_t>(shape[axis], 1));
    numel_ = checked.multiply(numel_, shape[axis]);
  }
  checked.multiply(stride, element_size_);
  if (checked.overflowed) throw_too_large(shape, dtype);
  span_bytes_ = numel_ * element_size_;
}

TensorLayout::TensorLayout(const Shape& shape, const Strides& strides, DType dtype)
    : TensorLayout(shape, dtype) {
  require(strides.size() == rank(), "shape {} and strides {} differ in rank", shape, strides);
  Checked checked;
  int64_t span = element_size_;
  for (int axis = 0; axis < rank(); ++axis) {
    const int64_t step =
        checked.multiply(strides[axis], strides[axis] < 0 ? -element_size() : element_size());
    const int64_t reach = checked.multiply(step, std::max<int64_t>(shape[axis] - 1, 0));
    span = checked.add(span, reach);
    if (empty() || shape[axis] == 1) continue;
    if (strides[axis] < 0) bytes_before_origin_ = checked.add(bytes_before_origin_, reach);
    if (strides[axis] != strides_[axis]) contiguous_ = false;
  }
  require(!checked.overflowed, "the reach in bytes of {}{} with strides {} overflows 64 bits",
          dtype, shape, strides);
  strides_ = strides;
  if (!empty()) span_bytes_ = span;
}

Dims TensorLayout::axis_order() const {
  Dims order;
  for (int axis = 0; axis < rank(); ++axis) order.push_back(axis);
  if (contiguous_ && !empty()) return order;
  Dims movable;
  for (int axis = 0; axis < rank(); ++axis) {
    if (shape_[axis] > 1 && strides_[axis] != 0) movable.push_back(axis);
  }
  const auto place = [&](int i) -> int64_t& { return order[static_cast<int>(movable[i])]; };
  const auto step = [&](int i) { return std::abs(strides_[static_cast<int>(place(i))]); };
  // An insertion sort: stable, and unlike std::stable_sort it does not allocate.
  for (int i = 1; i < movable.size(); ++i) {
    for (int j = i; j > 0 && step(j - 1) < step(j); --j) std::swap(place(j - 1), place(j));
  }
  return order;
}

bool TensorLayout::is_dense() const { return contiguous_ || permute(axis_order()).contiguous_; }

bool TensorLayout::is_equivalent(const TensorLayout& other) const {
  if (dtype_ != other.dtype_ || shape_ != other.shape_) return false;
  for (int axis = 0; axis < rank() && !empty(); ++axis) {
    if (shape_[axis] > 1 && strides_[axis] != other.strides_[axis]) return false;
  }
  return true;
}

TensorLayout TensorLayout::permute(const Dims& order) const {
  require(detail::resolve_axes(Axes(order), "layout", *this).count() == static_cast<size_t>(rank()),
          "{} is not a permutation of the axes of {}", order, *this);
  Shape shape;
  Strides strides;
  for (const int64_t given : order) {
    const int axis = detail::resolve_axis(given, "layout", *this);
    shape.push_back(shape_[axis]);
    strides.push_back(strides_[axis]);
  }
  return {shape, strides, dtype_};
}

TensorLayout TensorLayout::collapse() const {
  if (empty()) return {{0}, dtype_};
  detail::Strided space;
  for (int axis = 0; axis < rank(); ++axis) space.push(shape_[axis], strides_[axis]);
  return {space.shape, space.strides, dtype_};
}

TensorLayout TensorLayout::reshape(const Shape& shape) const {
  const TensorLayout row_major(shape, dtype_);
  require(row_major.numel_ == numel_, "cannot reshape {} to {}: the sizes differ", *this, shape);
  if (contiguous_) return row_major;

  // Each new axis must split off the inner end of what remains of one collapsed axis.
  const TensorLayout runs = collapse();
  Strides strides = row_major.strides_;
  int run = runs.rank() - 1;
  int64_t used = 1;
  for (int axis = shape.size() - 1; axis >= 0; --axis) {
    if (shape[axis] == 1) continue;
    if (used == runs.shape_[run]) {
      --run;
      used = 1;
    }
    require(runs.shape_[run] / used % shape[axis] == 0, "cannot reshape {} to {} without a copy",
            *this, shape);
    strides[axis] = runs.strides_[run] * used;
    used *= shape[axis];
  }
  return {shape, strides, dtype_};
}

TensorLayout TensorLayout::broadcast(const Shape& shape) const {
  const int added = shape.size() - rank();
  require(added >= 0, "cannot broadcast {} to {}", *this, shape);
  Strides strides = Dims::filled(shape.size(), 0);
  for (int axis = 0; axis < rank(); ++axis) {
    const bool kept = shape_[axis] == shape[added + axis];
    require(kept || shape_[axis] == 1, "cannot broadcast {} to {}", *this, shape);
    if (kept) strides[added + axis] = strides_[axis];
  }
  return {shape, strides, dtype_};
}

LayoutSlice TensorLayout::slice(int axis, int64_t begin, int64_t end, int64_t step) const {
  axis = detail::resolve_axis(axis, "layout", *this);
  const int64_t extent = shape_[axis];
  const bool forward = step > 0 && 0 <= begin && begin <= end && end <= extent;
  const bool backward = step < 0 && -1 <= end && end <= begin && begin < extent;
  require(forward || backward, "slice {}:{}:{} does not fit axis {} of {}", begin, end, step, axis,
          *this);
  const int64_t count = begin == end ? 0 : (end - begin + (forward ? -1 : 1)) / step + 1;
  const int64_t stride = count > 1 ? strides_[axis] * step : strides_[axis];
  const TensorLayout part(shape_.with(axis, count), strides_.with(axis, stride), dtype_);
  return {part, part.empty() ? 0 : begin * strides_[axis]};
}

TensorLayout TensorLayout::dense_like(const Shape& shape, DType dtype) const {
  require(shape.size() == rank(), "shape {} and {} differ in rank", shape, *this);
  if (contiguous_) return {shape, dtype};
  static_cast<void>(TensorLayout(shape, dtype));  // It refuses an overflow.
  const Dims order = axis_order();
  Strides strides = shape;
  int64_t stride = 1;
  for (int i = rank() - 1; i >= 0; --i) {
    const int axis = static_cast<int>(order[i]);
    strides[axis] = stride;
    stride *= std::max<int64_t>(shape[axis], 1);
  }
  return {shape, strides, dtype};
}

std::string to_string(const Dims& dims) {
  std::string text = "[";
  for (int axis = 0; axis < dims.size(); ++axis) {
    if (axis > 0) text += ',';
    text += std::to_string(dims[axis]);
  }
  return text + ']';
}

std::string to_string(const TensorLayout& layout) {
  const std::string text = detail::text("{}{}", layout.dtype(), layout.shape());
  return layout.is_contiguous() ? text : detail::text("{} strides {}", text, layout.strides());
}

}  // namespace tenon
