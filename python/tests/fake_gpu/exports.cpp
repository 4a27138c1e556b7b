// The emulator's runtime, for the stand-in CuPy to call through ctypes.

#include <cuda_runtime_api.h>

#include "tenon/detail/export.h"

extern "C" {

TENON_API void* emulated_malloc(size_t bytes) {
  void* pointer = nullptr;
  if (cudaMalloc(&pointer, bytes) != cudaSuccess) cudaGetLastError();
  return pointer;
}

TENON_API cudaStream_t emulated_stream() {
  cudaStream_t stream = nullptr;
  cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking);
  return stream;
}

TENON_API int emulated_device() {
  int device = 0;
  cudaGetDevice(&device);
  return device;
}

TENON_API int emulated_set_device(int device) { return cudaSetDevice(device); }

TENON_API int emulated_wait(cudaStream_t stream) { return cudaStreamSynchronize(stream); }
}
