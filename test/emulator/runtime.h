#pragma once

#include "grid.h"

// What the templates of the stand-in <cuda_runtime.h> call.

namespace emulator {

/// What a kernel's parameters take, each aligned after the one before.
template <class... Params>
constexpr size_t parameter_bytes() {
  size_t bytes = 0;  // NOLINTNEXTLINE(bugprone-sizeof-expression): a parameter may be a pointer.
  ((bytes = (bytes + alignof(Params) - 1) / alignof(Params) * alignof(Params) + sizeof(Params)),
   ...);
  return bytes;
}

cudaError_t allow_shared_bytes(const void* kernel, int bytes);

/// Checks CUDA's launch limits and the kernel's own bound, and enqueues the grid.
cudaError_t launch(const void* kernel, Launch grid, cudaStream_t stream);

/// Enqueues `work`, which may touch device memory. What it throws fails the stream.
cudaError_t enqueue_on_host(cudaStream_t stream, const std::function<void()>& work);

}  // namespace emulator
