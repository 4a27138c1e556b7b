#pragma once

#include <array>
#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "tenon/detail/export.h"

struct CUstream_st;  // A cudaStream_t points to this; declaring it spares users the CUDA headers.

namespace tenon {

template <class Op>
class Operator;
class AnyOperator;
struct CallEvent;
struct NamedParameter;

namespace detail {
class Device;
class Pipeline;
}  // namespace detail

enum class Backend : uint8_t { naive, x86, cuda };

constexpr std::array<std::string_view, 3> enum_names(Backend /*tag*/) {
  return {"naive", "x86", "cuda"};
}

/// The instruction sets that x86 kernels are compiled for. At `baseline`, naive kernels run.
enum class Isa : uint8_t { baseline, sse4, avx2, avx512 };

constexpr std::array<std::string_view, 4> enum_names(Isa /*tag*/) {
  return {"baseline", "sse4", "avx2", "avx512"};
}

struct X86Options {
  int threads = 0;            ///< 0 takes OpenMP's current default.
  Isa max_isa = Isa::avx512;  ///< The best that the processor has is used, up to this.
  bool allow_tf32 = false;
  bool allow_nondeterministic = false;
  bool require_tuned = false;  ///< Throw UnsupportedError instead of running a naive kernel.
  /// Lets 3 x 3 convolutions use Winograd's method, which is about twice as fast. It rounds
  /// differently, and spreads a NaN or an infinity further: see docs/accuracy.md.
  bool allow_winograd = false;
};

/// A caller's thread pool. It calls `task(i)` once for each i in 0..count-1, on any threads and in
/// any order, and returns when all have finished. `count` is at most the handle's `threads`. Tasks
/// do not throw, and they may also run one after another.
using ParallelFor = std::function<void(int count, const std::function<void(int)>& task)>;

/// Is told of each call before and after its kernel runs, on the calling thread. See tenon/hook.h.
using CallHook = std::function<void(const CallEvent&)>;

struct CudaOptions {
  int device = 0;
  CUstream_st* stream = nullptr;  ///< The caller's, and it must outlive the handle. Null: default.
  bool allow_tf32 = false;
  bool allow_nondeterministic = false;
  bool require_tuned = false;  ///< Always met: CUDA never falls back.
};

/// A handle's options as they were resolved. Those of other backends keep their defaults.
struct HandleInfo {
  Backend backend = Backend::naive;
  int threads = 1;
  Isa isa = Isa::baseline;
  int device = -1;
  CUstream_st* stream = nullptr;
  bool allow_tf32 = false;
  bool allow_nondeterministic = false;
  bool require_tuned = false;
  bool allow_winograd = false;
};

/// A backend with its options. Copies are cheap and share state; any thread may use any of them.
class TENON_API Handle {
 public:
  /// The single-threaded reference.
  static Handle naive();
  /// Throws UnsupportedError if Tenon was built without this backend.
  static Handle x86(const X86Options& options = {});
  /// The same, on the caller's threads in place of OpenMP's. oneDNN cannot use them, so with more
  /// than one thread such a handle runs Tenon's own products and convolutions.
  static Handle x86(const X86Options& options, ParallelFor parallel_for);
  /// Throws UnsupportedError if the backend, the driver or the device is missing.
  static Handle cuda(const CudaOptions& options = {});

  // There is no move, so a handle is never empty.
  Handle(const Handle&) = default;
  Handle& operator=(const Handle&) = default;
  ~Handle() = default;

  /// Throws LayoutError if a parameter is not a value of its enum.
  template <class Op, class = decltype(Op::signature)>
  Operator<Op> create_operator(const Op& param = {}) const {
    return Operator<Op>(*this, param);
  }

  /// One of `tenon::operators()`, as in `create_operator("GatherND", {{"batch_dims", 1}})`.
  /// Parameters that are left out keep their defaults. An unknown name, or a value that its
  /// parameter cannot hold, is a LayoutError.
  AnyOperator create_operator(std::string_view name,
                              const std::vector<NamedParameter>& parameters) const;
  AnyOperator create_operator(std::string_view name) const;

  /// A handle that shares this one's state and hooks, and also tells `hook` of every call.
  Handle with_hook(CallHook hook) const;

  const HandleInfo& info() const;

  /// A CUDA handle on another stream that shares this one's cached state. Each stream has its own
  /// pending error, which all such handles on that stream see.
  Handle on_stream(CUstream_st* stream) const;

  /// Throws and clears the stream's pending IndexError, if the device has reported one. It does
  /// not wait. A graph may run on any stream, so its errors are pending on every stream's handle.
  /// During graph capture the error stays pending. CPU handles never have one.
  void check() const;
  /// Waits for the stream, then does the same.
  void sync() const;

 private:
  friend class Buffer;
  friend class detail::Pipeline;

  explicit Handle(std::shared_ptr<const detail::Device> device);
  /// It only borrows the device, and has no hooks, not even that of TENON_VERBOSE.
  explicit Handle(const detail::Device& device) : device_(std::shared_ptr<void>(), &device) {}

  std::shared_ptr<const detail::Device> device_;
  std::shared_ptr<const std::vector<CallHook>> hooks_;  // Null if there are none.
};

/// As in "x86 (avx2, 2 threads)".
TENON_API std::string to_string(const Handle& handle);

}  // namespace tenon
