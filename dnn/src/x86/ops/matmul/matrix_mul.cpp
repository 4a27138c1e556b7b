#include "common/ops/matmul/matrix_mul.h"
#include "x86/engines/map/map.h"
#include "x86/engines/thin/thin_product.h"
#include "x86/engines/tiles/pairs.h"
#include "x86/engines/tiles/tiled_product.h"
#include "x86/runtime/either_width.h"
#include "x86/vendor/vendor.h"

namespace tenon::detail {
namespace {

struct VendorProduct : x86::VendorCall {
  VendorProduct(const Problem<MatrixMul>& product, const Device& device, Arena& arena)
      : VendorCall(product, x86::route_of(product, device), device, arena) {}
};

using AmxProduct = x86::simd::BlockedProduct<x86::simd::PairMultiplier<x86::PairUnit::amx>>;
using PairProduct = x86::simd::BlockedProduct<x86::simd::PairMultiplier<x86::PairUnit::vectors>>;

template <class Engine>
void run_product(const Call<MatrixMul>& call) {
  call.scratch<Engine>().run();
}

}  // namespace

template <>
KernelTable<MatrixMul> kernel_table<MatrixMul, Backend::x86, x86::simd::kIsa>() {
  using TiledProduct = x86::EitherWidth<x86::simd::TiledProduct>;
  using ThinProduct = x86::EitherWidth<x86::simd::ThinProduct>;
  using Op = MatrixMul;
  static constexpr Kernel<Op> kTable[] = {
      {.name = "x86.thin",
       .declines = decline_if<Op, x86::simd::ThinForm::declines>,
       .workspace = reserve<ThinProduct>,
       .run = run_product<ThinProduct>,
       .yields =
           [](const Problem<Op>& product, const Device& /*device*/) {
             return x86::simd::ThinForm::is_too_small(product);
           }},
      {.name = "x86.pairs.amx",
       .declines = x86::simd::unless_pairs<x86::PairUnit::amx>,
       .workspace = reserve<AmxProduct>,
       .run = run_product<AmxProduct>},
      {.name = "x86.onednn",
       .declines = [](const Problem<Op>& product,
                      const Device& device) { return x86::route_of(product, device).declined; },
       .workspace = reserve<VendorProduct>,
       .run = [](const Call<Op>& call) { call.scratch<VendorProduct>().run(x86::simd::map); },
       .yields = [](const Problem<Op>& product,
                    const Device& device) { return x86::tiles_are_faster(product, device); }},
      {.name = "x86.pairs",
       .declines = x86::simd::unless_pairs<x86::PairUnit::vectors>,
       .workspace = reserve<PairProduct>,
       .run = run_product<PairProduct>,
       .yields = [](const Problem<Op>& /*product*/,
                    const Device& /*device*/) { return !x86::pair_vectors_are_fast(); }},
      {.name = "x86.tiles", .workspace = reserve<TiledProduct>, .run = run_product<TiledProduct>}};
  return kTable;
}

}  // namespace tenon::detail
