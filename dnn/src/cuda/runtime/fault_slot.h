#pragma once

#include <cuda_runtime_api.h>

#include <atomic>
#include <memory>
#include <mutex>

#include "common/plans/index_rule.h"

// How a bad index gets from a kernel to the caller. A kernel cannot throw, and a trap would ruin
// the CUDA context for the whole process. So each stream has a fault slot, with room for one error,
// which a kernel fills and the host later throws as an exception.
//
// The slot has two halves. A flag in device memory is claimed with an atomic, so that only one warp
// writes an error, and later errors are dropped until the host has taken it. The error itself goes
// to a record in mapped host memory, which the host can read without a copy and without waiting for
// the stream. device/faults.cuh has the kernel's side.

namespace tenon::detail::cuda {

/// The error itself. It lies in host memory that the device can write.
struct FaultRecord {
  IndexFault fault;
  unsigned published = 0;  ///< Set by the device once `fault` is whole; cleared by the host.
};

/// What a kernel needs to report a bad index.
struct FaultSink {
  unsigned* claimed;  ///< In device memory. The warp that sets it writes the record.
  FaultRecord* record;
};

/// Flags in the workspace of one call. A kernel that checks sets one, and the later kernels of that
/// call read them, so as not to follow a bad index. `indptr` is for the row pointers of a CSR
/// matrix, and `values` for any other index.
struct Failures {
  unsigned indptr, values;

  TENON_HOST_DEVICE bool any() const { return (indptr | values) != 0; }
};

/// Owns the flag and the record that hold a stream's first index error.
class FaultSlot {
 public:
  /// Allocates both on the current device.
  FaultSlot();

  FaultSink sink() const { return {claimed_.get(), device_record_}; }
  bool is_pending() const;

  /// Set once a captured graph points to this slot. A graph may be launched on any stream, so the
  /// handles of other streams must then look at this slot too.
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
