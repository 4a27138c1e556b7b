#pragma once

#include <string>
#include <vector>

// The emulator's stand-in for NVTX.

namespace emulator {

/// The ranges that are open on this thread, outermost first.
inline thread_local std::vector<std::string> open_ranges;

}  // namespace emulator

inline int nvtxRangePushA(const char* name) {
  emulator::open_ranges.emplace_back(name);
  return static_cast<int>(emulator::open_ranges.size()) - 1;
}

inline int nvtxRangePop() {
  emulator::open_ranges.pop_back();
  return static_cast<int>(emulator::open_ranges.size());
}
