#pragma once

#include <nanobind/ndarray.h>

#include <optional>

#include "messages.h"

// NumPy arrays and PyTorch tensors in host memory, through their C interfaces. A small call would
// otherwise spend most of its time in Python code.

namespace tenon::python {

enum class HostLibrary { numpy, torch };

/// Call once, when the module is imported.
void prepare_host_arrays();

std::optional<DType> dtype_from(nb::dlpack::dtype dtype);

struct HostView {
  TensorND tensor;
  HostLibrary library;
};

/// The memory of an ordinary array, which the caller keeps alive. Nothing for any other object or
/// any doubtful case: those take the general path, which also words the errors.
std::optional<HostView> view_ordinary(nb::handle array, bool written);

/// A new array with a dense layout. Sets `data` to its memory.
nb::object make_host_array(HostLibrary library, const TensorLayout& layout, void*& data);

}  // namespace tenon::python
