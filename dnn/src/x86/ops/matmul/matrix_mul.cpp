#include "common/ops/matmul/matrix_mul.h"
#include "x86/engines/map/map.h"
#include "x86/engines/tiles/tiled_product.h"
#include "x86/runtime/tuned.h"
#include "x86/vendor/vendor.h"

namespace tenon::detail {
namespace {

struct VendorProduct : x86::VendorCall {
  VendorProduct(const Problem<MatrixMul>& product, const Device& device, Arena& arena)
      : VendorCall(product, x86::route_of(product, device), device, arena) {}
};

}  // namespace

template <>
KernelTable<MatrixMul> kernel_table<MatrixMul, Backend::x86, x86::simd::kIsa>() {
  using x86::simd::TiledProduct;
  using Op = MatrixMul;
  static constexpr Kernel<Op> kTable[] = {
      {.name = "x86.onednn",
       .declines = [](const Problem<Op>& product,
                      const Device& device) { return x86::route_of(product, device).declined; },
       .workspace = reserve<VendorProduct>,
       .run = [](const Call<Op>& call) { call.scratch<VendorProduct>().run(x86::simd::map); },
       .yields = [](const Problem<Op>& product,
                    const Device& device) { return x86::tiles_are_faster(product, device); }},
      {.name = "x86.tiles",
       .declines = [](const Problem<Op>& product,
                      const Device& /*device*/) { return x86::too_wide(product.dtype()); },
       .workspace = reserve<TiledProduct>,
       .run = [](const Call<Op>& call) { call.scratch<TiledProduct>().run(); }}};
  return kTable;
}

}  // namespace tenon::detail
