#include "common/normalization/softmax.h"
#include "x86/simd.h"

namespace tenon::detail {

template <>
KernelTable<Softmax> kernel_table<Softmax, Backend::x86, x86::simd::kIsa>() {
  return {};
}

template <>
KernelTable<SoftmaxBackward> kernel_table<SoftmaxBackward, Backend::x86, x86::simd::kIsa>() {
  return {};
}

}  // namespace tenon::detail
