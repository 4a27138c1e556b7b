#include "common/ops/matmul/matrix_mul.h"
#include "cuda/engines/tiles/tiled.h"
#include "cuda/vendor/padded_product.h"
#include "cuda/vendor/vendor.h"

namespace tenon::detail {
namespace cuda {
namespace {

template <int kRank>
struct CublasProduct : VendorContraction {
  static const char* declines(const Problem<MatrixMul>& product, const Device& device) {
    return Choice::of(product, device, kRank).declined();
  }

  CublasProduct(const Problem<MatrixMul>& product, const Device& device, Arena& arena)
      : VendorContraction(product, Choice::of(product, device, kRank), Terms::as_given, device,
                          arena) {}
};

template <class Engine>
constexpr Kernel<MatrixMul> product_kernel(std::string_view name,
                                           decltype(Kernel<MatrixMul>::yields) yields = nullptr) {
  return {name,
          {},
          decline_if<MatrixMul, Engine::declines>,
          reserve<Engine>,
          [](const Call<MatrixMul>& call) { call.scratch<Engine>().run(); },
          yields};
}

template <int kRank>
using Cublas = WithFallback<CublasProduct<kRank>, TiledProduct>;

bool unless_padding_pays(const Problem<MatrixMul>& product, const Device& device) {
  return !PaddedProduct::pays(product, device);
}

constexpr Kernel<MatrixMul> kProductKernels[] = {
    product_kernel<WithFallback<PaddedProduct, TiledProduct>>("cuda.cublaslt.padded",
                                                              unless_padding_pays),
    product_kernel<Cublas<0>>("cuda.cublaslt.1"),
    product_kernel<Cublas<1>>("cuda.cublaslt.2"),
    product_kernel<Cublas<2>>("cuda.cublaslt.3"),
    product_kernel<Cublas<3>>("cuda.cublaslt.4"),
    product_kernel<TiledProduct>("cuda.tiles")};

}  // namespace
}  // namespace cuda

template <>
KernelTable<MatrixMul> kernel_table<MatrixMul, Backend::cuda>() {
  return cuda::kProductKernels;
}

}  // namespace tenon::detail
