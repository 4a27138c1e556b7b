#include "tenon/handle.h"

#include <cstdlib>

#include "common/core/device.h"
#include "common/core/text.h"
#include "common/dispatch/report.h"

namespace tenon {

// A backend that is built defines its own factory.

#if !TENON_WITH_X86
Handle Handle::x86(const X86Options& /*options*/) {
  throw UnsupportedError("Handle::x86: this build of Tenon has TENON_WITH_X86 off");
}

// NOLINTNEXTLINE(performance-unnecessary-value-param)
Handle Handle::x86(const X86Options& options, ParallelFor /*parallel_for*/) { return x86(options); }
#endif

#if !TENON_WITH_CUDA
Handle Handle::cuda(const CudaOptions& /*options*/) {
  throw UnsupportedError("Handle::cuda: this build of Tenon has no CUDA (TENON_WITH_CUDA is off)");
}
#endif

Handle::Handle(std::shared_ptr<const detail::Device> device) : device_(std::move(device)) {
  const char* const verbose = std::getenv("TENON_VERBOSE");
  if (verbose != nullptr && *verbose != '\0' && std::string_view(verbose) != "0")
    *this = with_hook(detail::log_call);
}

Handle Handle::with_hook(CallHook hook) const {
  detail::require(hook != nullptr, "Handle::with_hook: the hook is empty");
  auto hooks = std::make_shared<std::vector<CallHook>>(hooks_ ? *hooks_ : std::vector<CallHook>());
  hooks->push_back(std::move(hook));
  Handle hooked = *this;
  hooked.hooks_ = std::move(hooks);
  return hooked;
}

const HandleInfo& Handle::info() const { return device_->info; }

Handle Handle::on_stream(CUstream_st* stream) const {
  Handle moved = *this;
  moved.device_ = device_->on_stream(stream);
  return moved;
}

void Handle::check() const { device_->check(); }

void Handle::sync() const { device_->sync(); }

std::string to_string(const Handle& handle) {
  const HandleInfo& info = handle.info();
  switch (info.backend) {
    case Backend::x86:
      return detail::text("x86 ({}, {} thread{})", info.isa, info.threads,
                          info.threads == 1 ? "" : "s");
    case Backend::cuda: return detail::text("cuda (device {})", info.device);
    default: return "naive";
  }
}

}  // namespace tenon
