#pragma once

#include <cstdint>

#include "common/device.h"

namespace tenon::detail::x86 {

/// Memory traffic that pays for handing a task to another thread.
inline constexpr int64_t kTaskBytes = 256 << 10;

/// OpenMP's thread count for the next parallel region.
int default_threads();

void run_chunks(const Device& device, int64_t size, int64_t chunk,
                FunctionRef<void(int64_t begin, int64_t end)> body);

/// Calls `body(begin, end)` for each chunk of 0..size-1, on up to the handle's threads. The chunks
/// do not depend on how many threads run, so neither need a result. `body` must not throw.
template <class Body>
void parallel_for(const Device& device, int64_t size, int64_t chunk, const Body& body) {
  if (size > chunk) return run_chunks(device, size, chunk, body);
  if (size > 0) body(int64_t{0}, size);
}

}  // namespace tenon::detail::x86
