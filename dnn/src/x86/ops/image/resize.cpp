#include "common/ops/image/resize.h"

#include "x86/engines/sampler/separable.h"

namespace tenon::detail {

template <>
KernelTable<Resize> kernel_table<Resize, Backend::x86, x86::simd::kIsa>() {
  using x86::simd::Resampler;
  static constexpr Kernel<Resize> kTable[] = {{.name = "x86.separable",
                                               .packing = kResizePacking,
                                               .workspace = reserve<Resampler>,
                                               .run = [](const Call<Resize>& call) {
                                                 call.scratch<Resampler>().run(call.in.src,
                                                                               call.out.dst);
                                               }}};
  return kTable;
}

template <>
KernelTable<ResizeBackward> kernel_table<ResizeBackward, Backend::x86, x86::simd::kIsa>() {
  using x86::simd::Resampler;
  static constexpr Kernel<ResizeBackward> kTable[] = {{.name = "x86.separable",
                                                       .packing = kResizePacking,
                                                       .workspace = reserve<Resampler>,
                                                       .run = [](const Call<ResizeBackward>& call) {
                                                         call.scratch<Resampler>().run(
                                                             call.in.grad_dst, call.out.grad_src);
                                                       }}};
  return kTable;
}

}  // namespace tenon::detail
