#include "common/ops/image/grid_sample.h"

#include "x86/engines/sampler/sampler.h"
#include "x86/runtime/either_width.h"

namespace tenon::detail {
namespace x86::HWY_NAMESPACE {
namespace {

template <class Op>
constexpr Kernel<Op> kGridSampleKernels[] = {
    {.name = "x86.sampler",
     .packing = kGridSamplePacking,
     .declines = decline_if<Op, Sampling::declines>,
     .workspace = reserve<EitherWidth<Sampler>>,
     .run = [](const Call<Op>& call) { call.template scratch<EitherWidth<Sampler>>().run(); }}};

}  // namespace
}  // namespace x86::HWY_NAMESPACE

template <>
KernelTable<GridSample> kernel_table<GridSample, Backend::x86, x86::simd::kIsa>() {
  return x86::simd::kGridSampleKernels<GridSample>;
}

template <>
KernelTable<GridSampleBackward> kernel_table<GridSampleBackward, Backend::x86, x86::simd::kIsa>() {
  return x86::simd::kGridSampleKernels<GridSampleBackward>;
}

}  // namespace tenon::detail
