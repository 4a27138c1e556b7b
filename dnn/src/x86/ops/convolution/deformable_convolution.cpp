#include "common/ops/convolution/deformed_columns.h"
#include "x86/engines/map/map.h"
#include "x86/engines/sampler/sampler.h"
#include "x86/runtime/either_width.h"

namespace tenon::detail {
namespace x86::HWY_NAMESPACE {
namespace {

/// A chunk's columns stay in the last cache. Its size is fixed, since it groups the sums. With
/// `kOwnProducts` it keeps to our own tiles, whose bits do not depend on the number of threads.
template <bool kOwnProducts>
DeformedColumns::Setting deformed_setting(const Device& /*device*/) {
  return {simd::map, SamplerEngine::of<EitherWidth<Sampler>>(), 1 << 21,
          kOwnProducts ? "x86.tiles" : ""};
}

template <class Op>
constexpr Kernel<Op> kDeformedKernels[] = {
    DeformedKernel<Op, deformed_setting<false>, Sampling::declines>::named("x86.onednn"),
    DeformedKernel<Op, deformed_setting<true>, Sampling::declines>::named("x86.tiles")};

}  // namespace
}  // namespace x86::HWY_NAMESPACE

template <>
KernelTable<DeformableConvolution>
kernel_table<DeformableConvolution, Backend::x86, x86::simd::kIsa>() {
  return x86::simd::kDeformedKernels<DeformableConvolution>;
}

template <>
KernelTable<DeformableConvolutionBackward>
kernel_table<DeformableConvolutionBackward, Backend::x86, x86::simd::kIsa>() {
  return x86::simd::kDeformedKernels<DeformableConvolutionBackward>;
}

}  // namespace tenon::detail
