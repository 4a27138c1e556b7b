#pragma once

#include "common/plans/mapping.h"
#include "x86/simd/simd.h"

// The elementwise engine. It computes dst = mode(operands) for tensors of any dtypes and strides,
// with broadcasting. Elemwise and the casts are calls of it, and other operators use it for their
// last steps, such as adding a bias.
//
// A loop for every combination of mode, dtype and layout would be far too much code. So each mode
// is compiled only for contiguous whole vectors of the types in which it computes (mode_loops.h),
// and the other two are dealt with in steps of their own. Tensors that are not all contiguous are
// walked in boxes, whose parts are made contiguous in the cache (see boxes/boxes.h). An operand or
// a result of another dtype is then cast by way of a buffer, 2 KiB at a time. Neither step adds
// traffic to memory. The cheap modes and the activations also have loops for bf16 as it is. A
// constant, or any operand with one value for a whole box, is a single vector that the loop reads
// again and again.
//
// The commonest strided calls need neither step. A bias, a scale for each row and a slice of wide
// rows all make boxes that are plain matrices, and the loops go down the rows of those where they
// lie.

HWY_BEFORE_NAMESPACE();
namespace tenon::detail::x86::HWY_NAMESPACE {

/// Runs the job on the device's threads.
void map(const Device& device, const Mapping& mapping);

}  // namespace tenon::detail::x86::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
