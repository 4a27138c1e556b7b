#pragma once

#include <array>

#include "common/math/formulas.h"

// The filters of interpolation on plain numbers, for the reference and for GPU threads.

namespace tenon::detail::scalar {

#include "common/math/interpolation-inl.h"

}  // namespace tenon::detail::scalar
