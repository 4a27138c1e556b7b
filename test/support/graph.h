#pragma once

#include <functional>
#include <memory>

#include "tenon/handle.h"

// Streams and graphs for tests. The implementation is built against both the real CUDA runtime
// and the emulator's.

namespace tenon::test {

/// A new stream on the current device.
std::shared_ptr<CUstream_st> make_stream();

/// Waits through the runtime, so that a pending index error stays pending.
void wait_for(CUstream_st* stream);

/// Captures what `enqueue` puts on `stream`, and returns a function that launches it on a stream.
/// Throws if `enqueue` waited or allocated.
std::function<void(CUstream_st*)> capture(CUstream_st* stream,
                                          const std::function<void()>& enqueue);

/// Whether this program has the emulator for its CUDA runtime.
bool is_emulated();

}  // namespace tenon::test
