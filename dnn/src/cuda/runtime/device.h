#pragma once

#include <cuda_runtime_api.h>

#include <memory>

#include "common/core/device.h"
#include "cuda/runtime/fault_slot.h"

namespace tenon::detail::cuda {

/// Limits of one GPU.
struct Limits {
  int multiprocessors = 0;
  int shared_bytes = 0;  ///< The most dynamic shared memory that a block can be given.
  bool reads_pageable_memory = false;
};

class CudaDevice final : public Device {
 public:
  /// What the handles on all the streams of one `Handle::cuda` share.
  class Shared;

  CudaDevice(const HandleInfo& resolved, std::shared_ptr<Shared> shared);

  cudaStream_t stream() const { return info.stream; }
  const Limits& limits() const;
  FaultSink fault_sink() const;

  /// Enqueues zeroing.
  void clear(void* dst, size_t bytes) const;
  void clear(const TensorND& dense) const { clear(dense.data, dense.layout.span_bytes()); }

  void run(const char* name, FunctionRef<void()> work) const override;
  void repack(const ConstTensorND& src, const TensorND& dst) const override;
  const char* rejects(const void* pointer) const override;
  bool is_capturing() const override;
  void wait() const override;
  void check() const override;
  void sync() const override;
  std::shared_ptr<const Device> on_stream(CUstream_st* stream) const override;
  void* allocate(size_t bytes) const override;
  void release(void* pointer) const noexcept override;
  void transfer(void* dst, const void* src, size_t bytes) const override;

 private:
  /// The stream's own slot if it holds an error, else any graph's that does, else null.
  FaultSlot* pending() const;

  std::shared_ptr<Shared> shared_;
  FaultSlot& faults_;
};

/// The device of a call that reached a CUDA kernel.
inline const CudaDevice& gpu_of(const Device& device) {
  return static_cast<const CudaDevice&>(device);
}

}  // namespace tenon::detail::cuda
