#pragma once

#include <algorithm>
#include <cstddef>
#include <memory>

#include "tenon/detail/function_ref.h"
#include "tenon/handle.h"
#include "tenon/tensor.h"

namespace tenon::detail {

/// The best instruction set that this build has kernels for.
#ifdef TENON_MAX_ISA
inline constexpr Isa kMaxIsa = Isa::TENON_MAX_ISA;
#else
inline constexpr Isa kMaxIsa = Isa::avx512;
#endif

/// Calls `f` with `isa` as a compile-time constant. `baseline` has no code, and maps to `sse4`.
template <class F>
decltype(auto) visit_isa(Isa isa, F&& f) {
  switch (isa) {
    case Isa::avx512: return f(std::integral_constant<Isa, kMaxIsa>{});
    case Isa::avx2: return f(std::integral_constant<Isa, std::min(Isa::avx2, kMaxIsa)>{});
    default: return f(std::integral_constant<Isa, Isa::sse4>{});
  }
}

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
  const bool verbose;  ///< TENON_VERBOSE, as it was when the handle was made.
  const std::shared_ptr<PlanCache> plans;

  /// Runs `work` in the state that kernels assume, and then restores the caller's.
  virtual void run(FunctionRef<void()> work) const;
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
