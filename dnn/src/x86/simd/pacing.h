#pragma once

#include "x86/simd/simd.h"

// Keeps memory busy during a kernel that makes several passes over each block of its input. Only
// the first pass would read memory, which would then idle through the others. So each pass
// prefetches an equal share of the next block, and every pass finds its own block in the cache.

HWY_BEFORE_NAMESPACE();
namespace tenon::detail::x86::HWY_NAMESPACE {

/// The prefetches of one pass over a block.
template <class T, int kPasses>
class Pacer {
 public:
  /// For pass number `pass`, over the `size` elements from `block` on.
  HWY_INLINE Pacer(const T* block, int64_t size, int pass)
      : block_(block), ahead_((std::max<int64_t>(size, 512) + pass * size / kPasses) * sizeof(T)) {}

  /// Call it for each vector of the pass, with the vector's place in the block.
  HWY_INLINE void step(int64_t i) const {
    prefetch(block_, ahead_ + i * (int64_t{sizeof(T)} / kPasses));
  }

 private:
  static_assert(sizeof(T) % kPasses == 0);

  const T* block_;
  int64_t ahead_;
};

/// Contiguous rows are taken in blocks of up to this many. The steps between the passes over one
/// row wait for one another, and a block lets those of several short rows overlap.
inline constexpr int64_t kMostRowsInBlock = 64;

inline int64_t rows_in_block(int64_t width) {
  return std::clamp<int64_t>(1024 / std::max<int64_t>(width, 1), 1, kMostRowsInBlock);
}

}  // namespace tenon::detail::x86::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
