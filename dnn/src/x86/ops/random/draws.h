#pragma once

#include "common/ops/random/random.h"
#include "x86/simd/philox.h"

// What the kernels of Random and Dropout share. random.cpp says how they work.

HWY_BEFORE_NAMESPACE();
namespace tenon::detail::x86::HWY_NAMESPACE {

inline constexpr int64_t kDrawBlock = 512;

/// Calls `use(first, count, draws, skipped)` for stretches of dst, with a Draw for each element
/// from `draws[skipped]` on. After the first, a stretch starts on a cache line, so that it can
/// stream.
template <class Draw, class Use>
HWY_INLINE void for_each_draws(const Device& device, const PhiloxSource& source,
                               const TensorND& dst, const Use& use) {
  constexpr int64_t kPerBlock = sizeof(Philox::Block) / sizeof(Draw);
  constexpr int64_t kSlack = 2 * VectorPhilox::kBlocksAtOnce * kPerBlock;
  using Draws = std::array<Draw, kDrawBlock + kSlack>;
  const Philox stream = source.open();
  const int64_t head = bytes_to_alignment(dst.data, kLine) / dst.layout.element_size();
  const int64_t chunk = even_chunk(device, dst.layout.numel(), 4 * sizeof(Draw), kDrawBlock);
  parallel_for(device, dst.layout.numel(), chunk, [&](int64_t begin, int64_t end) {
    const VectorPhilox philox(stream);
    alignas(kLine) Draws draws;
    for (int64_t first = begin, last = begin + head; first < end;
         first = last, last += kDrawBlock) {
      const int64_t count = std::min(last, end) - first;
      const int64_t skipped = first % kPerBlock;
      philox.generate(first / kPerBlock, 4 * ceil_div(skipped + count, kPerBlock), draws.data());
      use(first, count, draws.data(), skipped);
    }
    hwy::FlushStream();
  });
}

/// The tag of as many words as a vector has lanes of W.
template <class W>
using WordsFor = hn::Rebind<uint32_t, Tag<W>>;

/// The top `bits` of each word, as a signed number.
template <class W>
HWY_INLINE auto top_bits(hn::Vec<WordsFor<W>> words, int bits) {
  return hn::BitCast(hn::Rebind<int32_t, Tag<W>>(), hn::ShiftRightSame(words, 32 - bits));
}

// The distributions of distributions.cpp.

void draw_integers(const Call<Random>& call);
void draw_bernoulli(const Call<Random>& call);
void draw_exponential(const Call<Random>& call);
void draw_by_rejection(const Call<Random>& call);

}  // namespace tenon::detail::x86::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
