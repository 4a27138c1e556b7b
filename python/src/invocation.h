#pragma once

#include "parameters.h"
#include "request.h"

namespace tenon::python {

/// Makes one call of an operator from Python, or answers a query about it.
nb::object invoke(const Request& request, OperatorMaker& maker);

}  // namespace tenon::python
