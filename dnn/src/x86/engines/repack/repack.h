#pragma once

#include "common/core/device.h"

// The engine that copies a tensor to another layout of the same shape and dtype. It serves
// Relayout, and the pipeline when a kernel needs a tensor in a layout that it does not have.
//
// The axes are put in the memory order of dst, and merged where both layouts allow. If the two then
// agree on the innermost axis, the copy is a series of rows, and a task takes a stretch of them. If
// they do not, it is a transposition, and a plain loop would use one element of each cache line
// that it touches on one side. So it is cut into tiles of up to 64 KiB. Where both sides have a
// contiguous axis, a tile is transposed with vector shuffles into a buffer in the cache, and then
// written out, so that both memories are accessed in long contiguous stretches.

namespace tenon::detail::x86 {

/// Device::repack, for one instruction set.
template <Isa kIsa>
void repack(const Device& device, const ConstTensorND& src, const TensorND& dst);

}  // namespace tenon::detail::x86
