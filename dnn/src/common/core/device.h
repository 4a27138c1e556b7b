#pragma once

#include <algorithm>
#include <cstddef>
#include <memory>

#include "tenon/detail/function_ref.h"
#include "tenon/handle.h"
#include "tenon/tensor.h"

namespace tenon::detail {

class PlanCache;

/// What a Handle points to: the services of a backend other than its kernels. The defaults are
/// those of the host.
class Device {
 public:
  /// Without `shared_plans`, it has a cache of its own.
  explicit Device(const HandleInfo& resolved, std::shared_ptr<PlanCache> shared_plans = nullptr);
  Device(const Device&) = delete;
  Device& operator=(const Device&) = delete;
  virtual ~Device() = default;

  const HandleInfo info;
  const std::shared_ptr<PlanCache> plans;

  /// Runs `work` in the state that kernels assume, and then restores the caller's. `name` labels it
  /// for a profiler.
  virtual void run(const char* name, FunctionRef<void()> work) const;
  /// Calls `body(worker, begin, end)` for each chunk of 0..size-1, on the handle's threads. Chunks
  /// start in order. `worker` tells the threads apart, and `body` must not throw.
  virtual void run_chunks(int64_t size, int64_t chunk,
                          FunctionRef<void(int worker, int64_t begin, int64_t end)> body) const;
  /// The same in any order, which lets each thread keep to one stretch of the chunks.
  virtual void run_shares(int64_t size, int64_t chunk,
                          FunctionRef<void(int worker, int64_t begin, int64_t end)> body) const {
    run_chunks(size, chunk, body);
  }
  /// Whether those threads come from the caller's pool.
  virtual bool has_callers_pool() const { return false; }
  /// Copies between two disjoint layouts of one shape and dtype. Call it inside `run`.
  virtual void repack(const ConstTensorND& src, const TensorND& dst) const = 0;

  /// Why this device's kernels cannot use the memory at `pointer`, or null if they can.
  virtual const char* rejects(const void* /*pointer*/) const { return nullptr; }
  /// Whether work is being recorded into a graph, in which case nothing may wait.
  virtual bool is_capturing() const { return false; }
  virtual void wait() const {}
  /// Throws and clears the pending IndexError.
  virtual void check() const {}
  virtual void sync() const {}
  virtual std::shared_ptr<const Device> on_stream(CUstream_st* stream) const;

  virtual void* allocate(size_t bytes) const;
  virtual void release(void* pointer) const noexcept;
  /// Copies between the host and this device, in either direction, and waits.
  virtual void transfer(void* dst, const void* src, size_t bytes) const;
};

}  // namespace tenon::detail
