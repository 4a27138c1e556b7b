#include "common/ops/convolution/convolution.h"
#include "cuda/engines/reducer/reducer.h"
#include "cuda/engines/tiles/tiled.h"
#include "cuda/vendor/vendor.h"

namespace tenon::detail {
namespace cuda {
namespace {

template <int kRank, bool kWidened>
struct CudnnConvolution : VendorContraction {
  static const char* declines(const Convolving& problem, const Device& device) {
    return Choice::of(problem, device, kRank, kWidened).declined();
  }

  CudnnConvolution(const Convolving& problem, const Device& device, Arena& arena)
      : VendorContraction(problem, Choice::of(problem, device, kRank, kWidened), Terms::apart,
                          device, arena) {}
};

template <class Op, int kRank, bool kWidened = false>
using CudnnRow =
    ConvolutionKernel<Op, WithFallback<CudnnConvolution<kRank, kWidened>, TiledConvolution>,
                      Reducer>;

template <class Op>
constexpr Kernel<Op> kConvolutionKernels[] = {
    CudnnRow<Op, 0>::named("cuda.cudnn.1"),
    CudnnRow<Op, 1>::named("cuda.cudnn.2"),
    CudnnRow<Op, 2>::named("cuda.cudnn.3"),
    CudnnRow<Op, 3>::named("cuda.cudnn.4"),
    CudnnRow<Op, 0, true>::named("cuda.cudnn.widened"),
    ConvolutionKernel<Op, TiledConvolution, Reducer>::named("cuda.tiles")};

}  // namespace
}  // namespace cuda

template <>
KernelTable<Convolution> kernel_table<Convolution, Backend::cuda>() {
  return cuda::kConvolutionKernels<Convolution>;
}

template <>
KernelTable<ConvolutionBackwardData> kernel_table<ConvolutionBackwardData, Backend::cuda>() {
  return cuda::kConvolutionKernels<ConvolutionBackwardData>;
}

template <>
KernelTable<ConvolutionBackwardFilter> kernel_table<ConvolutionBackwardFilter, Backend::cuda>() {
  return cuda::kConvolutionKernels<ConvolutionBackwardFilter>;
}

}  // namespace tenon::detail
