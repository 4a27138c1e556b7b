#pragma once

#include <cuda_runtime_api.h>

#include <atomic>
#include <memory>
#include <mutex>

#include "common/plans/index_rule.h"

namespace tenon::detail::cuda {

/// Lies in host memory that the device can write, so that looking at it never waits.
struct FaultRecord {
  IndexFault fault;
  unsigned published = 0;  ///< Set by the device once `fault` is whole; cleared by the host.
};

/// What a kernel needs to report a bad index.
struct FaultSink {
  unsigned* claimed;  ///< In device memory. The warp that sets it writes the record.
  FaultRecord* record;
};

/// What the checks of one call have found, in its workspace, for its later kernels to see.
struct Failures {
  unsigned indptr, values;

  TENON_HOST_DEVICE bool any() const { return (indptr | values) != 0; }
};

/// A stream's first index error. A kernel records it instead of trapping, so the context survives.
class FaultSlot {
 public:
  /// On the current device.
  FaultSlot();

  FaultSink sink() const { return {claimed_.get(), device_record_}; }
  bool is_pending() const;

  /// Set once a graph points to this slot. A graph may be launched on any stream.
  std::atomic<bool> in_graph = false;

  /// Throws the pending error, if there is one, and re-arms the slot in stream order. Work that was
  /// enqueued before cannot report again, so one bad call never raises twice.
  void throw_pending(cudaStream_t stream, bool wait);

 private:
  struct Free {
    cudaError_t (*function)(void*);
    void operator()(void* pointer) const;
  };

  std::unique_ptr<unsigned, Free> claimed_{nullptr, {cudaFree}};
  std::unique_ptr<FaultRecord, Free> record_{nullptr, {cudaFreeHost}};
  FaultRecord* device_record_ = nullptr;
  std::mutex mutex_;
};

}  // namespace tenon::detail::cuda
