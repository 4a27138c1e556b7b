#include "common/ops/convolution/deformed_columns.h"
#include "cuda/engines/map/map.h"
#include "cuda/engines/sampler/sampler.h"

namespace tenon::detail {
namespace cuda {
namespace {

/// A chunk takes a dozen launches or more, so it must be large enough to hide them.
DeformedColumns::Setting deformed_setting(const Device& device) {
  return {cuda::map, SamplerEngine::of<Sampler>(),
          int64_t{gpu_of(device).limits().multiprocessors} << 18};
}

template <class Op>
constexpr Kernel<Op> kDeformedKernels[] = {
    DeformedKernel<Op, deformed_setting, Sampler::declines>::named("cuda.columns")};

}  // namespace
}  // namespace cuda

template <>
KernelTable<DeformableConvolution> kernel_table<DeformableConvolution, Backend::cuda>() {
  return cuda::kDeformedKernels<DeformableConvolution>;
}

template <>
KernelTable<DeformableConvolutionBackward>
kernel_table<DeformableConvolutionBackward, Backend::cuda>() {
  return cuda::kDeformedKernels<DeformableConvolutionBackward>;
}

}  // namespace tenon::detail
