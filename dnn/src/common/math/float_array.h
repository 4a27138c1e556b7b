#pragma once

#include <optional>

#include "common/math/numbers.h"
#include "tenon/tensor.h"

namespace tenon::detail {

/// A contiguous tensor of any float dtype, or none. It suits parameters and statistics, which are
/// too small to be worth a kernel for each dtype.
template <class Void>
struct BasicFloatArray {
  Void* data = nullptr;
  DType dtype = DType::f32;

  BasicFloatArray() = default;
  constexpr BasicFloatArray(Void* pointer, DType its_dtype) : data(pointer), dtype(its_dtype) {}
  BasicFloatArray(const BasicTensor<Void>& tensor)
      : data(tensor.data), dtype(tensor.layout.dtype()) {}
  BasicFloatArray(const std::optional<BasicTensor<Void>>& tensor) {
    if (tensor) *this = *tensor;
  }

  TENON_HOST_DEVICE explicit operator bool() const { return data != nullptr; }

  /// Element i, or `otherwise` if there is no tensor.
  template <class W = double>
  TENON_HOST_DEVICE W get(int64_t i, std::type_identity_t<W> otherwise = 0) const {
    if (data == nullptr) return otherwise;
    switch (dtype) {
      case DType::f16: return widen(static_cast<const float16*>(data)[i]);
      case DType::bf16: return widen(static_cast<const bfloat16*>(data)[i]);
      case DType::f32: return static_cast<const float*>(data)[i];
      case DType::f64: return static_cast<W>(static_cast<const double*>(data)[i]);
      case DType::boolean:
      case DType::u8:
      case DType::i8:
      case DType::i16:
      case DType::i32:
      case DType::i64: break;
    }
    return otherwise;
  }

  /// Does nothing if there is no tensor.
  template <class W>
  TENON_HOST_DEVICE void set(int64_t i, W value) const {
    if (data == nullptr) return;
    switch (dtype) {
      case DType::f16: static_cast<float16*>(data)[i] = cast<float16>(value); break;
      case DType::bf16: static_cast<bfloat16*>(data)[i] = cast<bfloat16>(value); break;
      case DType::f32: static_cast<float*>(data)[i] = static_cast<float>(value); break;
      case DType::f64: static_cast<double*>(data)[i] = value; break;
      case DType::boolean:
      case DType::u8:
      case DType::i8:
      case DType::i16:
      case DType::i32:
      case DType::i64: break;
    }
  }
};

using FloatArray = BasicFloatArray<void>;
using ConstFloatArray = BasicFloatArray<const void>;

/// The data of an optional tensor, or null.
template <class T, class Void>
auto* data_of(const std::optional<BasicTensor<Void>>& tensor) {
  return tensor ? tensor->template as<T>() : nullptr;
}

}  // namespace tenon::detail
