#pragma once

#include <cstddef>
#include <type_traits>

#include "tenon/layout.h"

namespace tenon {

/// A pointer and a layout. It owns nothing. The views are those of TensorLayout.
template <class Void>
struct BasicTensor {
  Void* data = nullptr;  ///< Element [0, ..., 0]. May be null when there are no elements.
  TensorLayout layout;

  BasicTensor() = default;
  BasicTensor(Void* pointer, const TensorLayout& its_layout) : data(pointer), layout(its_layout) {}

  /// A TensorND converts to a ConstTensorND.
  template <class Other, class = std::enable_if_t<std::is_convertible_v<Other*, Void*>>>
  BasicTensor(const BasicTensor<Other>& other) : data(other.data), layout(other.layout) {}

  /// `data` as a pointer to T, const if the tensor is. The dtype is not checked.
  template <class T>
  auto* as() const {
    return static_cast<std::conditional_t<std::is_const_v<Void>, const T, T>*>(data);
  }

  BasicTensor permute(const Dims& order) const { return {data, layout.permute(order)}; }
  BasicTensor reshape(const Shape& shape) const { return {data, layout.reshape(shape)}; }
  BasicTensor broadcast(const Shape& shape) const { return {data, layout.broadcast(shape)}; }
  BasicTensor slice(int axis, int64_t begin, int64_t end, int64_t step = 1) const {
    const LayoutSlice part = layout.slice(axis, begin, end, step);
    return {as<std::byte>() + part.offset * layout.element_size(), part.layout};
  }
};

using TensorND = BasicTensor<void>;
using ConstTensorND = BasicTensor<const void>;

/// Scratch memory for one call, on the handle's device, with any alignment and any contents.
struct Workspace {
  void* data = nullptr;
  size_t size = 0;
};

}  // namespace tenon
