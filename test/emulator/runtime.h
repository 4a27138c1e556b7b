#pragma once

#include "grid.h"

// What the templates of the stand-in <cuda_runtime.h> call.

namespace emulator {

cudaError_t allow_shared_bytes(const void* kernel, int bytes);

/// Checks CUDA's launch limits, and enqueues the grid.
cudaError_t launch(const void* kernel, Launch grid, cudaStream_t stream);

/// Enqueues `work`, which may touch device memory. What it throws fails the stream.
cudaError_t enqueue_on_host(cudaStream_t stream, const std::function<void()>& work);

}  // namespace emulator
