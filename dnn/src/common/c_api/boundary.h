#pragma once

#include <span>
#include <vector>

#include "common/core/text.h"
#include "tenon/any_operator.h"
#include "tenon/c_api.h"

// What the functions of the C API share. Nothing that comes from C is trusted until it has passed
// through here, and no exception goes back.

struct tenon_handle {
  tenon::Handle handle;
};

namespace tenon::detail::c_api {

/// Runs `body`, and turns whatever it throws into a status and this thread's last error.
tenon_status guarded(FunctionRef<void()> body) noexcept;

template <class T>
T& required(T* pointer, const char* name) {
  require(pointer != nullptr, "{} is a null pointer", name);
  return *pointer;
}

inline std::string_view required_text(const char* text, const char* name) {
  return &required(text, name);
}

template <class T>
std::span<T> array_of(T* first, size_t count, const char* name) {
  require(first != nullptr || count == 0, "{} is a null pointer, but its count is {}", name, count);
  require(count <= INT32_MAX, "{} cannot have {} items", name, count);
  return {first, count};
}

/// Stores a new opaque object that holds `make()`. After a failure, `*result` is null.
template <class Object, class Make>
tenon_status create(Object** result, const Make& make) {
  return guarded([&] {
    required(result, "the place for the result") = nullptr;
    *result = new Object{make()};
  });
}

std::vector<NamedParameter> parameters_from(const tenon_parameter* first, size_t count);
DType dtype_from(int32_t dtype);
Dims dims_from(const int64_t* values, int64_t count);
TensorLayout layout_from(const tenon_tensor& tensor);
/// Leaves `data` as it is.
void store_layout(const TensorLayout& layout, tenon_tensor& tensor);

}  // namespace tenon::detail::c_api
