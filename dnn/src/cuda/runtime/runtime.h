#pragma once

#include <cuda_runtime_api.h>

#include "common/core/text.h"

namespace tenon::detail::cuda {

/// Turns a failure of the CUDA runtime into a DeviceError.
inline void ensure(cudaError_t status, const char* doing) {
  if (status == cudaSuccess) return;
  cudaGetLastError();  // Or the caller's next check would find it again.
  fail<DeviceError>("CUDA failed while {}: {}", doing, cudaGetErrorString(status));
}

/// Makes a device current for a scope, and then restores the caller's.
class CurrentDevice {
 public:
  explicit CurrentDevice(int device) : device_(device) {
    ensure(cudaGetDevice(&previous_), "reading the current device");
    if (previous_ != device_) ensure(cudaSetDevice(device_), "selecting the device");
  }
  CurrentDevice(const CurrentDevice&) = delete;
  CurrentDevice& operator=(const CurrentDevice&) = delete;
  ~CurrentDevice() {
    if (previous_ != device_ && cudaSetDevice(previous_) != cudaSuccess) cudaGetLastError();
  }

 private:
  int device_, previous_ = 0;
};

/// Lets this thread allocate and free for a scope, without spoiling a graph capture under way.
class RelaxedCapture {
 public:
  RelaxedCapture() { cudaThreadExchangeStreamCaptureMode(&mode_); }
  RelaxedCapture(const RelaxedCapture&) = delete;
  RelaxedCapture& operator=(const RelaxedCapture&) = delete;
  ~RelaxedCapture() { cudaThreadExchangeStreamCaptureMode(&mode_); }

 private:
  cudaStreamCaptureMode mode_ = cudaStreamCaptureModeRelaxed;
};

}  // namespace tenon::detail::cuda
