#pragma once

#include "common/core/device.h"

namespace tenon::detail::x86 {

/// Device::repack, for one instruction set.
template <Isa kIsa>
void repack(const Device& device, const ConstTensorND& src, const TensorND& dst);

}  // namespace tenon::detail::x86
