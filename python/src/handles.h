#pragma once

#include <optional>

#include "messages.h"

namespace tenon::python {

/// tenon.Handle. For CUDA it only holds options: unless it names a stream, each call runs on its
/// arrays' current one.
struct PyHandle {
  Handle handle;
  nb::object stream = nb::none();
};

/// The best backend for host memory.
const Handle& default_cpu_handle();

/// The handle that runs calls with the options of `options` on a stream, given as an address and as
/// an object that keeps it alive. It is kept for good, and with it any error that it holds.
Handle handle_for_stream(const HandleInfo& options, uintptr_t address, nb::handle stream);

/// Throws an index error that a GPU has reported on any stream. It does not wait.
void check_gpus();

void bind_handles(nb::module_& module);

}  // namespace tenon::python
