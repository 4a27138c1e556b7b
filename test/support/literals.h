#pragma once

#include <limits>
#include <vector>

#include "tenon/checker/host_tensor.h"

// Short ways to write small tensors.

namespace tenon::test {

inline constexpr double kNaN = std::numeric_limits<double>::quiet_NaN();
inline constexpr double kInf = std::numeric_limits<double>::infinity();

inline HostTensor f32(const Shape& shape, const std::vector<double>& values) {
  return {shape, DType::f32, values};
}
inline HostTensor i32(const Shape& shape, const std::vector<int32_t>& values) {
  return HostTensor::of(shape, values);
}
inline HostTensor i64(const Shape& shape, const std::vector<int64_t>& values) {
  return HostTensor::of(shape, values);
}
inline HostTensor zeros(const Shape& shape, DType dtype = DType::f32) { return {shape, dtype}; }

/// 0, 1, 2, ... in row-major order.
inline HostTensor iota(const Shape& shape, DType dtype = DType::f32) {
  HostTensor tensor(shape, dtype);
  for (int64_t i = 0; i < tensor.numel(); ++i) tensor.set(i, static_cast<double>(i));
  return tensor;
}

}  // namespace tenon::test
