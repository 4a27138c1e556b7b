#pragma once

#include <algorithm>
#include <cstdint>
#include <cstdlib>

// When to write an output with streaming stores, which bypass the cache. simd/writer.h explains the
// trade. Tests set the threshold low, to take small cases down those paths.

namespace tenon::detail::x86 {

/// The size from which an output bypasses the cache: 8 MiB, or TENON_STREAM_BYTES if that is a
/// number.
inline int64_t streaming_threshold() {
  static const int64_t kBytes = [] {
    const char* const setting = std::getenv("TENON_STREAM_BYTES");
    char* end = nullptr;
    const int64_t bytes = setting != nullptr ? std::strtoll(setting, &end, 10) : 0;
    return end != setting && *end == 0 ? std::max<int64_t>(bytes, 1) : 8 << 20;
  }();
  return kBytes;
}

}  // namespace tenon::detail::x86
