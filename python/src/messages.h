#pragma once

#include <nanobind/nanobind.h>

#include <string>

#include "tenon/tenon.h"

namespace tenon::python {

namespace nb = nanobind;

/// Throws a LayoutError, worded as the library words its own.
[[noreturn]] inline void refuse(const char* op, const std::string& message) {
  throw LayoutError(op + (": " + message));
}

/// Array libraries give addresses as integers.
template <class T>
T* pointer_at(uintptr_t address) {
  return reinterpret_cast<T*>(address);  // NOLINT(performance-no-int-to-ptr)
}

/// The names that NumPy, PyTorch and CuPy share, in the order of DType.
inline constexpr std::array<const char*, kAllDTypes.size()> kDTypeNames = {
    "bool",  "uint8",   "int8",     "int16",   "int32",
    "int64", "float16", "bfloat16", "float32", "float64"};

}  // namespace tenon::python
