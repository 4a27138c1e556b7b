#pragma once

#include <nanobind/ndarray.h>

#include <optional>

#include "messages.h"

// NumPy arrays and PyTorch tensors, through their C interfaces. A small call, or one on long lists,
// would otherwise spend most of its time in Python code.

namespace tenon::python {

enum class HostLibrary { numpy, torch };

/// Call once, when the module is imported.
void prepare_numpy();
/// Call once a tensor has come by. Until then, no tensor is ordinary.
void prepare_torch();

std::optional<DType> dtype_from(nb::dlpack::dtype dtype);

inline constexpr int kHost = -1;
inline constexpr int kForeign = -2;

/// The number of a GPU, kHost or kForeign.
int device_from(nb::dlpack::device device);

/// Whether it is a scalar of Python or of NumPy.
bool is_number(nb::handle value);

struct DirectView {
  TensorND tensor;
  HostLibrary library;
  int device = kHost;
};

/// The memory of an ordinary array, which the caller keeps alive. Nothing for any other object or
/// any doubtful case: those take the general path, which also words the errors.
std::optional<DirectView> view_ordinary(nb::handle array, bool written);

/// Tells autograd that these ordinary tensors are about to change.
void increment_versions(nb::handle tensors);

/// A new array with a dense layout. Sets `data` to its memory.
nb::object make_host_array(HostLibrary library, const TensorLayout& layout, void*& data);

}  // namespace tenon::python
