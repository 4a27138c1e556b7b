#pragma once

#include "common/core/device.h"

// The engine that copies a tensor to another layout of the same shape and dtype. It serves
// Relayout, and the pipeline when a kernel needs a tensor in a layout that it does not have.
//
// The two tensors are walked in boxes (see boxes/boxes.h), and a task takes a stretch of those. A
// box is copied straight across where that writes dst in long runs. Otherwise it is put together in
// the cache first, and then written out.

namespace tenon::detail::x86 {

/// Device::repack, for one instruction set.
template <Isa kIsa>
void repack(const Device& device, const ConstTensorND& src, const TensorND& dst);

}  // namespace tenon::detail::x86
