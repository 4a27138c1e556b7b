#pragma once

#include <cstddef>

#include "messages.h"

namespace tenon::python {

/// From this size on, results and workspaces come from the pool.
inline constexpr size_t kPooledBytes = 8 << 20;

/// Host memory for a large result, and the object that owns it.
///
/// Fresh memory costs a page fault and a clearing pass, which together take longer than most of
/// our kernels. So the last few blocks that were released are kept for reuse.
nb::capsule take_pooled(size_t bytes, void*& data);

}  // namespace tenon::python
