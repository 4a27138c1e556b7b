#include "common/core/device.h"

#include <algorithm>

#include "common/core/isas.h"
#include "common/core/text.h"
#include "tenon/detail/pipeline.h"
#include "x86/engines/repack/repack.h"
#include "x86/runtime/parallel.h"

namespace tenon {
namespace detail::x86 {
namespace {

/// No machine has use for more, and OpenMP keeps a record of each on the stack.
constexpr int kMaxThreads = 1024;

/// These tests include the operating system's support for the registers.
Isa best_isa() {
  __builtin_cpu_init();
  if (!__builtin_cpu_supports("sse4.2") || !__builtin_cpu_supports("popcnt")) return Isa::baseline;
  if (!__builtin_cpu_supports("avx2") || !__builtin_cpu_supports("fma") ||
      !__builtin_cpu_supports("bmi") || !__builtin_cpu_supports("bmi2")) {
    return Isa::sse4;
  }
  if (!__builtin_cpu_supports("avx512vl") || !__builtin_cpu_supports("avx512dq") ||
      !__builtin_cpu_supports("avx512bw") || !__builtin_cpu_supports("avx512cd")) {
    return Isa::avx2;
  }
  return Isa::avx512;
}

class X86Device final : public Device {
 public:
  X86Device(const HandleInfo& resolved, ParallelFor pool)
      : Device(resolved), pool_(std::move(pool)) {}

  void run_chunks(int64_t size, int64_t chunk,
                  FunctionRef<void(int, int64_t, int64_t)> body) const override {
    share_chunks(info.threads, pool_, /*shares=*/1, size, chunk, body);
  }

  void run_shares(int64_t size, int64_t chunk,
                  FunctionRef<void(int, int64_t, int64_t)> body) const override {
    share_chunks(info.threads, pool_, info.threads, size, chunk, body);
  }

  bool has_callers_pool() const override { return pool_ != nullptr; }

  void repack(const ConstTensorND& src, const TensorND& dst) const override {
    if (info.isa == Isa::baseline) return Pipeline::device_of(naive_).repack(src, dst);
    visit_isa(info.isa, [&](auto isa) { x86::repack<isa>(*this, src, dst); });
  }

 private:
  ParallelFor pool_;
  Handle naive_ = Handle::naive();  // It copies on a processor that can run none of our kernels.
};

}  // namespace
}  // namespace detail::x86

Handle Handle::x86(const X86Options& options) { return x86(options, {}); }

Handle Handle::x86(const X86Options& options, ParallelFor parallel_for) {
  using detail::x86::kMaxThreads;
  detail::require(options.threads >= 0 && options.threads <= kMaxThreads,
                  "Handle::x86: threads = {} must be from 1 to {}, or 0 for the default",
                  options.threads, kMaxThreads);
  detail::require(options.max_isa <= Isa::avx512, "Handle::x86: max_isa = {} is not an Isa",
                  options.max_isa);
  const int threads = options.threads > 0 ? options.threads : detail::x86::default_threads();
  const Isa isa = std::min({options.max_isa, detail::kMaxIsa, detail::x86::best_isa()});
  return Handle(std::make_shared<detail::x86::X86Device>(
      HandleInfo{.backend = Backend::x86,
                 .threads = std::min(threads, kMaxThreads),
                 .isa = isa < detail::kMinIsa ? Isa::baseline : isa,
                 .allow_tf32 = options.allow_tf32,
                 .allow_nondeterministic = options.allow_nondeterministic,
                 .require_tuned = options.require_tuned,
                 .allow_winograd = options.allow_winograd},
      std::move(parallel_for)));
}

}  // namespace tenon
