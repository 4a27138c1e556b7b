#pragma once

#include "common/device.h"
#include "common/elementwise/mapping.h"

namespace tenon::detail::cuda {

/// Enqueues a job of the elementwise engine.
void map(const Device& device, const Mapping& mapping);

}  // namespace tenon::detail::cuda
