#include "cuda/runtime/fault_slot.h"

#include <atomic>
#include <new>

#include "cuda/runtime/runtime.h"

namespace tenon::detail::cuda {

FaultSlot::FaultSlot() {
  const RelaxedCapture relaxed;
  void* memory = nullptr;
  ensure(
      cudaHostAlloc(&memory, sizeof(FaultRecord), cudaHostAllocMapped | cudaHostAllocPortable),
      text("allocating {} bytes of pinned memory for a stream's error record", sizeof(FaultRecord))
          .c_str());
  record_.reset(new (memory) FaultRecord);
  ensure(cudaHostGetDevicePointer(&memory, record_.get(), 0), "mapping the error record");
  device_record_ = static_cast<FaultRecord*>(memory);
  ensure(cudaMalloc(&memory, sizeof(unsigned)),
         text("allocating {} bytes for a stream's error flag", sizeof(unsigned)).c_str());
  claimed_.reset(static_cast<unsigned*>(memory));

  // The caller's stream may be busy or capturing, so clear the flag on one of our own.
  cudaStream_t own = nullptr;
  ensure(cudaStreamCreateWithFlags(&own, cudaStreamNonBlocking), "creating a stream");
  cudaError_t status = cudaMemsetAsync(claimed_.get(), 0, sizeof(unsigned), own);
  if (status == cudaSuccess) status = cudaStreamSynchronize(own);
  cudaStreamDestroy(own);
  ensure(status, "clearing the error flag");
}

void FaultSlot::Free::operator()(void* pointer) const {
  const RelaxedCapture relaxed;
  // This waits for kernels that may still report. It fails only when the process is ending.
  if (function(pointer) != cudaSuccess) cudaGetLastError();
}

bool FaultSlot::is_pending() const {
  return std::atomic_ref(record_->published).load(std::memory_order_acquire) != 0;
}

void FaultSlot::throw_pending(cudaStream_t stream, bool wait) {
  const std::lock_guard lock(mutex_);
  if (!is_pending()) return;
  const IndexFault fault = record_->fault;
  std::atomic_ref(record_->published).store(0);
  ensure(cudaMemsetAsync(claimed_.get(), 0, sizeof(unsigned), stream), "clearing the error flag");
  if (wait) ensure(cudaStreamSynchronize(stream), "clearing the error flag");
  throw_index_error(fault);
}

}  // namespace tenon::detail::cuda
