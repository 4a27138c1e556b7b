#pragma once

#include "common/plans/mapping.h"
#include "x86/simd/simd.h"

// The elementwise engine. It computes dst = mode(operands) for tensors of any dtypes and strides,
// with broadcasting. Elemwise and the casts are calls of it, and other operators use it for their
// last steps, such as adding a bias.
//
// A loop for every combination of mode, dtype and layout would be far too much code. So each mode
// is compiled only for contiguous whole vectors of the types in which it computes (i32, i64, f32
// and f64). A task takes a stretch of dst, in memory order, and works through it in blocks of up to
// 512 elements. An operand that is already contiguous and of that type is read where it lies. Any
// other is first cast and gathered into a buffer, and a dst of another kind is written by way of
// one. The buffers stay in the first-level cache, so the extra step adds no traffic to memory. A
// constant, or a short row that is broadcast, is laid out in its buffer once for the whole task.

HWY_BEFORE_NAMESPACE();
namespace tenon::detail::x86::HWY_NAMESPACE {

/// Runs the job on the device's threads.
void map(const Device& device, const Mapping& mapping);

}  // namespace tenon::detail::x86::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
