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

/// A tuple whose items are `item(position)`.
template <class Item>
nb::tuple tuple_of(size_t size, const Item& item) {
  auto tuple = nb::steal<nb::tuple>(PyTuple_New(static_cast<Py_ssize_t>(size)));
  if (!tuple.is_valid()) throw nb::python_error();
  for (size_t i = 0; i < size; ++i)
    PyTuple_SetItem(tuple.ptr(), static_cast<Py_ssize_t>(i), nb::object(item(i)).release().ptr());
  return tuple;
}

inline nb::tuple tuple_of(const Dims& dims) {
  return tuple_of(dims.size(), [&](size_t i) { return nb::int_(dims[static_cast<int>(i)]); });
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
