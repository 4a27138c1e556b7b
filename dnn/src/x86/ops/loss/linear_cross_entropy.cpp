#include "common/ops/loss/chunked_loss.h"
#include "x86/engines/map/map.h"

namespace tenon::detail {
namespace x86::HWY_NAMESPACE {
namespace {

/// With `kOwnProducts` it keeps to our own tiles, whose bits do not depend on the number of
/// threads.
template <bool kOwnProducts>
struct LossChunks : ChunkedLoss {
  LossChunks(const Problem<LinearCrossEntropy>& problem, const Device& device, Arena& arena)
      : ChunkedLoss(problem, device, arena,
                    {simd::map, 192, 1024, kOwnProducts ? "x86.tiles" : ""}) {}

  static void run_call(const Call<LinearCrossEntropy>& call) {
    call.scratch<LossChunks>().run();
    check_indices(call.problem.rule, IndexArray(call.in.labels), 0, call.problem.rows);
  }

  static constexpr Kernel<LinearCrossEntropy> kernel(std::string_view name) {
    return {name, kChunkedLossPacking, nullptr, reserve<LossChunks>, run_call};
  }
};

}  // namespace
}  // namespace x86::HWY_NAMESPACE

template <>
KernelTable<LinearCrossEntropy> kernel_table<LinearCrossEntropy, Backend::x86, x86::simd::kIsa>() {
  static constexpr Kernel<LinearCrossEntropy> kTable[] = {
      x86::simd::LossChunks<false>::kernel("x86.onednn"),
      x86::simd::LossChunks<true>::kernel("x86.tiles")};
  return kTable;
}

}  // namespace tenon::detail
