#include "common/reduction/grad_norm.h"
#include "x86/simd.h"

namespace tenon::detail {

template <>
KernelTable<GradNorm> kernel_table<GradNorm, Backend::x86, x86::simd::kIsa>() {
  return {};
}

}  // namespace tenon::detail
