#pragma once

#include "common/kernel.h"

namespace tenon::detail::x86 {

/// The `declines` of a kernel that computes in f32.
template <class Op>
const char* unless_f32(const Problem<Op>& problem, const Device& /*device*/) {
  return problem.dtype == DType::f64 ? "it computes in f32, and the data is f64" : nullptr;
}

}  // namespace tenon::detail::x86
