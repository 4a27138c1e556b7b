#include "common/ops/convolution/convolution.h"
#include "x86/engines/map/map.h"
#include "x86/engines/reducer/reducer.h"
#include "x86/engines/stencil/pixelwise.h"
#include "x86/engines/stencil/stencil.h"
#include "x86/engines/tiles/tiled_convolution.h"
#include "x86/engines/winograd/winograd.h"
#include "x86/runtime/either_width.h"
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

/// An engine of our own in either width, with its reasons to decline.
template <template <class> class Engine, auto kDeclines>
struct Own : EitherWidth<Engine> {
  using EitherWidth<Engine>::EitherWidth;
  static constexpr auto declines = kDeclines;
};

template <class Op, Images kImages>
using ConvolutionRow = ConvolutionKernel<Op, VendorConvolution<kImages>, Reducer>;

template <class Op, int kSide>
constexpr Kernel<Op> winograd_kernel(std::string_view name) {
  using Engine = std::conditional_t<std::is_same_v<Op, ConvolutionBackwardFilter>,
                                    WinogradFilter<kSide>, WinogradConvolution<kSide>>;
  return ConvolutionKernel<Op, Engine, Reducer>::named(name, [](const Problem<Op>& problem,
                                                                const Device& device) {
    return unsuited_to_winograd(problem, device) == nullptr && best_patch_side(problem) != kSide;
  });
}

template <class Op>
bool stencil_yields(const Problem<Op>& problem, const Device& device) {
  return unsuited_to_stencil(problem) == nullptr && onednn_beats_stencil(problem, device);
}

template <class Op>
constexpr Kernel<Op> kConvolutionKernels[] = {
    winograd_kernel<Op, 4>("x86.winograd.4x4"),
    winograd_kernel<Op, 2>("x86.winograd.2x2"),
    ConvolutionKernel<Op, Own<Pixelwise, unsuited_to_pixels>, Reducer>::named("x86.pixelwise"),
    ConvolutionKernel<Op, Own<Stencil, unsuited_to_stencil>, Reducer>::named("x86.stencil",
                                                                             stencil_yields<Op>),
    ConvolutionRow<Op, Images::best>::named("x86.onednn",
                                            [](const Problem<Op>& problem, const Device& device) {
                                              return tiles_are_faster(problem, device);
                                            }),
    ConvolutionKernel<Op,
                      std::conditional_t<std::is_same_v<Op, ConvolutionBackwardFilter>,
                                         Own<TiledFilter, TiledForm::declines>,
                                         Own<TiledConvolution, TiledForm::declines>>,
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
