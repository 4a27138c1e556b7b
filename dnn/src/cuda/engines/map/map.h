#pragma once

#include "common/core/device.h"
#include "common/plans/mapping.h"

// The elementwise engine. It computes dst = mode(a, b, c) for operands that are constants, or
// tensors of any layout and dtype, broadcast to the shape of dst. Elemwise, casts and the epilogues
// of other operators use it.
//
// Such work is limited by memory, so the aim is wide, coalesced accesses. Threads follow dst in the
// order in which it lies in memory. Each takes vectors of adjacent elements, up to 16 bytes of a
// tensor, and fetches two from each operand before it computes. The host chooses for each tensor
// separately how a vector is reached (see mapped.cuh): by one wide access, by repeating an element
// where the tensor is broadcast, or an element at a time. So one awkward operand does not take the
// others off their fast path. The mode and the dtypes are arguments of the kernel, on which all
// threads branch the same way, so there are only a few kernels to compile. For each number of
// operands there is one for each type of arithmetic, and two with eight lanes for tensors of 16
// bits or less.

namespace tenon::detail::cuda {

/// Enqueues a job of the elementwise engine.
void map(const Device& device, const Mapping& mapping);

}  // namespace tenon::detail::cuda
