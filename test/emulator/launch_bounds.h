#pragma once

#include <cstdint>
#include <cstring>

#include "gpu.h"

// `__launch_bounds__` stands between a kernel's return type and its name, where a macro can only be
// an attribute, and a launch has only the kernel's address. One attribute leaves a number that can
// be read from that address: it puts as many no-ops in front of the function, where they never run.

/// `threads` cannot depend on a template's parameters, which Clang refuses.
#define TENON_EMULATED_BOUNDS(threads, ...) \
  __attribute__((patchable_function_entry((threads) / 4, (threads) / 4)))

namespace emulator {

/// The most threads that a block of this kernel may have.
inline unsigned launch_bound_of(const void* kernel) {
#if defined(__x86_64__)
  constexpr uint8_t kNoOp = 0x90;
#elif defined(__aarch64__)
  constexpr uint32_t kNoOp = 0xd503201f;
#else
#error "Name this processor's no-op instruction here."
#endif
  const auto* const code = static_cast<const char*>(kernel);
  unsigned count = 0;
  while (std::memcmp(code - (count + 1) * sizeof(kNoOp), &kNoOp, sizeof(kNoOp)) == 0) ++count;
  // The padding between functions may add a few, but not the eight that make a warp.
  const unsigned threads = 4 * count / kWarp * kWarp;
  return threads > 0 ? threads : kMostThreads;
}

}  // namespace emulator
