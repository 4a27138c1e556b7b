#include "common/ops/convolution/convolution.h"
#include "x86/engines/map/map.h"
#include "x86/engines/reducer/reducer.h"
#include "x86/engines/tiles/tiled_convolution.h"
#include "x86/vendor/vendor.h"

namespace tenon::detail {
namespace x86::HWY_NAMESPACE {
namespace {

template <Images kImages>
class VendorConvolution {
 public:
  static const char* declines(const Convolving& problem, const Device& device) {
    return route_of(problem, device, kImages).declined;
  }

  VendorConvolution(const Convolving& problem, const Device& device, Arena& arena)
      : call_(problem, route_of(problem, device, kImages), device, arena) {}

  void run() const { call_.run(map); }

 private:
  VendorCall call_;
};

template <class Op, Images kImages>
using ConvolutionRow = ConvolutionKernel<Op, VendorConvolution<kImages>, Reducer>;

template <class Op>
constexpr Kernel<Op> kConvolutionKernels[] = {
    ConvolutionRow<Op, Images::best>::named("x86.onednn",
                                            [](const Problem<Op>& problem, const Device& device) {
                                              return tiles_are_faster(problem, device);
                                            }),
    ConvolutionKernel<Op,
                      std::conditional_t<std::is_same_v<Op, ConvolutionBackwardFilter>, TiledFilter,
                                         TiledConvolution>,
                      Reducer>::named("x86.tiles"),
    ConvolutionRow<Op, Images::channels_last>::named("x86.onednn.channels_last"),
    ConvolutionRow<Op, Images::blocked>::named("x86.onednn.blocked"),
    ConvolutionRow<Op, Images::planar>::named("x86.onednn.planar")};

}  // namespace
}  // namespace x86::HWY_NAMESPACE

template <>
KernelTable<Convolution> kernel_table<Convolution, Backend::x86, x86::simd::kIsa>() {
  return x86::simd::kConvolutionKernels<Convolution>;
}

template <>
KernelTable<ConvolutionBackwardData>
kernel_table<ConvolutionBackwardData, Backend::x86, x86::simd::kIsa>() {
  return x86::simd::kConvolutionKernels<ConvolutionBackwardData>;
}

template <>
KernelTable<ConvolutionBackwardFilter>
kernel_table<ConvolutionBackwardFilter, Backend::x86, x86::simd::kIsa>() {
  return x86::simd::kConvolutionKernels<ConvolutionBackwardFilter>;
}

}  // namespace tenon::detail
