#pragma once

#include "common/dispatch/kernel.h"

// Many x86 kernels for floats compute in f32, and so take f16, bf16 and f32 only. These are the
// tests with which they decline f64, and leave it to a later kernel.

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
