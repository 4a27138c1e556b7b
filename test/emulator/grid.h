#pragma once

#include <array>
#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "cuda_runtime_api.h"
#include "gpu.h"

// Runs a grid on the host, with a fiber for each thread of a block. Barriers, warp intrinsics and
// atomics are the points where fibers switch. Blocks and threads run in shuffled order, and a warp
// that can go on runs far ahead of the others, so a missing barrier changes the result.

namespace emulator {

// One grid runs at a time, so these need not be per thread.
inline dim3 threadIdx, blockIdx, blockDim, gridDim;

struct Launch {
  dim3 grid, block;
  size_t shared_bytes;
  std::function<void()> thread;
  /// The dynamic shared memory that the kernel was allowed beforehand, if it asked.
  std::optional<size_t> allowed_bytes{};
};

/// Returns what went wrong, such as a deadlock, or nothing.
std::string run_grid(const Launch& launch);

/// Returns whether any thread came with `flag`.
bool barrier(bool flag = false);
void yield();

using WarpValues = std::array<uint64_t, kWarp>;

/// Waits for the whole warp, and returns what each lane passed.
const WarpValues& exchange(unsigned mask, uint64_t value);

/// Shared memory, which is poisoned at the start of each block.
void* dynamic_shared();

class SharedVariable {
 public:
  explicit SharedVariable(size_t bytes) : memory_(bytes) {}
  void* get();

 private:
  std::vector<uint8_t> memory_;
  uint64_t block_ = 0;  // The last block that used it.
};

}  // namespace emulator
