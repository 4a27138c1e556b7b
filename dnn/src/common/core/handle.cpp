#include "tenon/handle.h"

#include "common/core/device.h"
#include "common/core/text.h"

namespace tenon {

// A backend that is built defines its own factory.

#if !TENON_WITH_X86
Handle Handle::x86(const X86Options& /*options*/) {
  throw UnsupportedError("Handle::x86: this build of Tenon has TENON_WITH_X86 off");
}
#endif

#if !TENON_WITH_CUDA
Handle Handle::cuda(const CudaOptions& /*options*/) {
  throw UnsupportedError("Handle::cuda: this build of Tenon has no CUDA (TENON_WITH_CUDA is off)");
}
#endif

const HandleInfo& Handle::info() const { return device_->info; }

Handle Handle::on_stream(CUstream_st* stream) const { return Handle(device_->on_stream(stream)); }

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
