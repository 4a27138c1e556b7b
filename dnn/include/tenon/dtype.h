#pragma once

#include <array>
#include <cstdint>
#include <string_view>
#include <type_traits>

#include "tenon/error.h"
#include "tenon/float16.h"

namespace tenon {

/// An element type. A `boolean` is one byte, and any non-zero byte is true.
enum class DType : uint8_t { boolean, u8, i8, i16, i32, i64, f16, bf16, f32, f64 };

constexpr std::array<std::string_view, 10> enum_names(DType /*tag*/) {
  return {"boolean", "u8", "i8", "i16", "i32", "i64", "f16", "bf16", "f32", "f64"};
}

inline constexpr std::array kAllDTypes = {DType::boolean, DType::u8,  DType::i8,  DType::i16,
                                          DType::i32,     DType::i64, DType::f16, DType::bf16,
                                          DType::f32,     DType::f64};

/// Calls `f(T{})` with the C++ type of `dtype`.
template <class F>
constexpr decltype(auto) visit_dtype(DType dtype, F&& f) {
  switch (dtype) {
    case DType::boolean: return f(bool{});
    case DType::u8: return f(uint8_t{});
    case DType::i8: return f(int8_t{});
    case DType::i16: return f(int16_t{});
    case DType::i32: return f(int32_t{});
    case DType::i64: return f(int64_t{});
    case DType::f16: return f(float16{});
    case DType::bf16: return f(bfloat16{});
    case DType::f32: return f(float{});
    case DType::f64: return f(double{});
  }
  throw LayoutError("the dtype is not one of the values of DType");
}

/// The dtype of a C++ type.
template <class T>
inline constexpr DType dtype_of = [] {
  for (const DType dtype : kAllDTypes) {
    if (visit_dtype(dtype, []<class U>(U) { return std::is_same_v<T, U>; })) return dtype;
  }
  throw LayoutError("this C++ type has no dtype");
}();

/// Bytes per element.
constexpr int64_t size_of(DType dtype) {
  return visit_dtype(dtype, [](auto element) { return int64_t{sizeof(element)}; });
}

constexpr bool is_float(DType dtype) {
  return dtype == DType::f16 || dtype == DType::bf16 || dtype == DType::f32 || dtype == DType::f64;
}

/// Whether an index tensor may have this dtype.
constexpr bool is_index(DType dtype) { return dtype == DType::i32 || dtype == DType::i64; }

}  // namespace tenon
