#include "common/ops/image/grid_sample.h"

#include "cuda/engines/sampler/sampler.h"

namespace tenon::detail {
namespace cuda {
namespace {

template <class Op>
constexpr Kernel<Op> kGridSampleKernels[] = {
    {.name = "cuda.sampler",
     .packing = kGridSamplePacking,
     .declines = decline_if<Op, Sampler::declines>,
     .workspace = reserve<Sampler>,
     .run = [](const Call<Op>& call) { call.template scratch<Sampler>().run(); }}};

}  // namespace
}  // namespace cuda

template <>
KernelTable<GridSample> kernel_table<GridSample, Backend::cuda>() {
  return cuda::kGridSampleKernels<GridSample>;
}

template <>
KernelTable<GridSampleBackward> kernel_table<GridSampleBackward, Backend::cuda>() {
  return cuda::kGridSampleKernels<GridSampleBackward>;
}

}  // namespace tenon::detail
