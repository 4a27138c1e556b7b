#pragma once

#include "messages.h"

namespace tenon::python {

/// Adds for each operator a function of its C++ name, whose arguments are those of a Request. The
/// documented function that calls it is in tenon/_<family>.py.
void bind_operators(nb::module_& module);

}  // namespace tenon::python
