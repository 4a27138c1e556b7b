#pragma once

#include <cstring>

#include "common/dispatch/kernel.h"
#include "common/plans/index_rule.h"

// Access to single elements by their coordinates, which is all that the reference kernels use.

namespace tenon::detail::naive {

/// The table of an operator's reference.
template <class Op, void (*kRun)(const Call<Op>&)>
inline constexpr Kernel<Op> only_kernel[] = {{.name = "naive", .run = kRun}};

/// Calls `f(coordinates)` for every element of `shape`, in row-major order.
template <class F>
void for_each_index(const Shape& shape, F&& f) {
  if (std::find(shape.begin(), shape.end(), 0) != shape.end()) return;
  Dims at = Dims::filled(shape.size(), 0);
  for (int axis = 0; axis >= 0;) {
    f(static_cast<const Dims&>(at));
    for (axis = shape.size() - 1; axis >= 0 && ++at[axis] == shape[axis]; --axis) at[axis] = 0;
  }
}

/// Calls `f(coordinates)` for the first element of every line along `axis`.
template <class F>
void for_each_line(const TensorLayout& layout, int axis, F&& f) {
  if (!layout.empty()) for_each_index(layout.shape().with(axis, 1), f);
}

template <class Void>
auto* element(const BasicTensor<Void>& tensor, const Dims& at) {
  return tensor.template as<std::byte>() +
         tensor.layout.offset_of(at) * tensor.layout.element_size();
}

template <class T, class Void>
T load(const BasicTensor<Void>& tensor, const Dims& at) {
  T value;
  std::memcpy(&value, element(tensor, at), sizeof(T));
  return value;
}

/// The value of an element of any dtype. An i64 beyond 2^53 rounds.
inline double load_number(const ConstTensorND& tensor, const Dims& at) {
  return visit_dtype(tensor.layout.dtype(), [&]<class T>(T) -> double {
    if constexpr (std::is_same_v<T, bool>) {
      return load<uint8_t>(tensor, at) != 0;  // Any byte may be there, which a bool cannot hold.
    } else if constexpr (std::is_class_v<T>) {
      return static_cast<float>(load<T>(tensor, at));
    } else {
      return static_cast<double>(load<T>(tensor, at));
    }
  });
}

template <class Void>
int64_t load_index(const BasicTensor<Void>& tensor, const Dims& at) {
  return visit_index(tensor.layout.dtype(),
                     [&]<class T>(T) -> int64_t { return load<T>(tensor, at); });
}

inline void store_index(const TensorND& tensor, const Dims& at, int64_t value) {
  visit_index(tensor.layout.dtype(), [&]<class T>(T) {
    const auto narrowed = static_cast<T>(value);
    std::memcpy(element(tensor, at), &narrowed, sizeof(T));
  });
}

inline void copy_element(const ConstTensorND& src, const Dims& from, const TensorND& dst,
                         const Dims& to) {
  std::memcpy(element(dst, to), element(src, from), dst.layout.element_size());
}

inline void copy(const ConstTensorND& src, const TensorND& dst) {
  for_each_index(dst.layout.shape(), [&](const Dims& at) { copy_element(src, at, dst, at); });
}

inline void fill_with_zeros(const TensorND& dst) {
  for_each_index(dst.layout.shape(), [&](const Dims& at) {
    std::memset(element(dst, at), 0, dst.layout.element_size());
  });
}

inline void fill_with_index(const TensorND& dst, int64_t value) {
  for_each_index(dst.layout.shape(), [&](const Dims& at) { store_index(dst, at, value); });
}

inline int64_t count_nonzeros(const ConstTensorND& src) {
  int64_t count = 0;
  for_each_index(src.layout.shape(),
                 [&](const Dims& at) { count += load_number(src, at) != 0 ? 1 : 0; });
  return count;
}

/// Throws for the first value of `index` that breaks the rule.
inline void check_all(const IndexRule& rule, const ConstTensorND& index) {
  int64_t position = 0;
  int64_t previous = 0;
  for_each_index(index.layout.shape(), [&](const Dims& at) {
    const int64_t value = load_index(index, at);
    if (!rule.allows(position, value, previous)) {
      IndexFault fault{rule, position, value, previous};
      if (rule.kind == IndexRule::Kind::coordinates) fault.rule.shape = index.layout.shape();
      throw_index_error(fault);
    }
    previous = value;
    ++position;
  });
}

}  // namespace tenon::detail::naive
