#include "common/ops/image/resize.h"

#include "cuda/engines/sampler/separable.h"

namespace tenon::detail {

template <>
KernelTable<Resize> kernel_table<Resize, Backend::cuda>() {
  using cuda::Resampler;
  static constexpr Kernel<Resize> kTable[] = {{.name = "cuda.separable",
                                               .packing = kResizePacking,
                                               .declines = decline_if<Resize, Resampler::declines>,
                                               .workspace = reserve<Resampler>,
                                               .run = [](const Call<Resize>& call) {
                                                 call.scratch<Resampler>().run(call.in.src,
                                                                               call.out.dst);
                                               }}};
  return kTable;
}

template <>
KernelTable<ResizeBackward> kernel_table<ResizeBackward, Backend::cuda>() {
  using cuda::Resampler;
  static constexpr Kernel<ResizeBackward> kTable[] = {
      {.name = "cuda.separable",
       .packing = kResizePacking,
       .declines = decline_if<ResizeBackward, Resampler::declines>,
       .workspace = reserve<Resampler>,
       .run = [](const Call<ResizeBackward>& call) {
         call.scratch<Resampler>().run(call.in.grad_dst, call.out.grad_src);
       }}};
  return kTable;
}

}  // namespace tenon::detail
