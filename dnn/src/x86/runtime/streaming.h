#pragma once

#include <unistd.h>

#include <algorithm>
#include <cstdint>
#include <cstdlib>

// When to write an output with streaming stores, which bypass the cache. simd/writer.h explains the
// trade. Tests set the threshold low, to take small cases down those paths.

namespace tenon::detail::x86 {

/// An output below this size is better left in the last cache, for the next operator. A processor
/// may report all of a large cache, of which a core reaches only a part, so there is an upper
/// bound.
inline int64_t most_cached_output() {
  return std::clamp<int64_t>(sysconf(_SC_LEVEL3_CACHE_SIZE) / 4 * 3, 4 << 20, 24 << 20);
}

/// The size from which an output bypasses the cache. TENON_STREAM_BYTES sets it, if that is a
/// number.
inline int64_t streaming_threshold() {
  static const int64_t kBytes = [] {
    const char* const setting = std::getenv("TENON_STREAM_BYTES");
    char* end = nullptr;
    const int64_t bytes = setting != nullptr ? std::strtoll(setting, &end, 10) : 0;
    return end != setting && *end == 0 ? std::max<int64_t>(bytes, 1) : most_cached_output();
  }();
  return kBytes;
}

}  // namespace tenon::detail::x86
