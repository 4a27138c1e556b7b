#pragma once

#include "common/core/device.h"
#include "common/plans/mapping.h"

namespace tenon::detail::cuda {

/// Enqueues a job of the elementwise engine.
void map(const Device& device, const Mapping& mapping);

}  // namespace tenon::detail::cuda
