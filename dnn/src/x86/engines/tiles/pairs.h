#pragma once

#include "x86/engines/tiles/blocks.h"
#include "x86/runtime/pair_units.h"

// One task of a product of bf16 matrices, on a processor that multiplies them as they are.
// runtime/pair_units.h has the inner loops, and defines pairs.
//
// The work is cut as in blocks.h. For each slice of the depth, the right factor is packed into
// panels of 32 columns, which stay in the second-level cache. A strip of 32 rows of the left factor
// is then copied, if need be, to where it fits the first-level cache, and multiplied by every
// panel. AMX is so fast that waiting for memory would take as long as the arithmetic. So the next
// strip, and the rows of the output, are fetched while a strip is multiplied.

HWY_BEFORE_NAMESPACE();
namespace tenon::detail::x86::HWY_NAMESPACE {

/// The pairs that hold `depth` numbers, in whole steps of the inner loop.
inline int64_t pairs_for(int64_t depth) {
  return ceil_div(depth, 2 * PairSquare::kDepthStep) * PairSquare::kDepthStep;
}

/// Packs a slice of the right factor. Any columns but whole panels of contiguous rows are first
/// loaded as the rows of `strip`, and then transposed a pair at a time.
void pack_pairs(const ConstMatrix& src, int64_t depth, int64_t columns, Rows<Pair> strip,
                Rows<Pair> packed);

/// Has the interface of BlockMultiplier, but for the unit, which `PairMultiplier` adds.
class PairBlocks : public BlockShape {
 public:
  using Element = bfloat16;
  using Sum = float;
  static constexpr int64_t kRowStep = PairSquare::kSide;

  explicit PairBlocks(Extents whole);

  /// A room holds the sums of the block, the packed slice of the right factor, and one strip.
  int64_t room() const;
  Rows<float> sums_in(float* room) const { return {room, pitch_for<float>(width())}; }

 protected:
  void run_on(PairUnit unit, const ProductBlock& block, float* room) const;

 private:
  int64_t slice_;  // In pairs.
};

template <PairUnit kUnit>
struct PairMultiplier : PairBlocks {
  using PairBlocks::PairBlocks;

  void run(const ProductBlock& block, float* room) const { run_on(kUnit, block, room); }
};

/// The `declines` of a kernel that uses a PairMultiplier.
template <PairUnit kUnit, class Problem>
const char* unless_pairs(const Problem& problem, const Device& device) {
  if (dtype_of_problem(problem) != DType::bf16) return "it is only for bf16";
  return why_unusable(kUnit, device);
}

}  // namespace tenon::detail::x86::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
