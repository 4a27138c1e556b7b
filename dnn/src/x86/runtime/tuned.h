#pragma once

#include "common/dispatch/kernel.h"

namespace tenon::detail::x86 {

/// Why a kernel that computes in f32 declines a dtype, or null.
inline const char* too_wide(DType dtype) {
  return dtype == DType::f64 ? "it computes in f32, and the data is f64" : nullptr;
}

/// The `declines` of such a kernel.
template <class Op>
const char* unless_f32(const Problem<Op>& problem, const Device& /*device*/) {
  return too_wide(problem.dtype);
}

}  // namespace tenon::detail::x86
