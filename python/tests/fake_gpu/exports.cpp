// The emulator's runtime, for the stand-in CuPy to call through ctypes.

#include <cuda_runtime_api.h>

#include "tenon/detail/export.h"

extern "C" {

TENON_API void* emulated_malloc(size_t bytes) {
  void* pointer = nullptr;
  cudaMalloc(&pointer, bytes);
  return pointer;
}

TENON_API cudaStream_t emulated_stream() {
  cudaStream_t stream = nullptr;
  cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking);
  return stream;
}

TENON_API int emulated_wait(cudaStream_t stream) { return cudaStreamSynchronize(stream); }
}
