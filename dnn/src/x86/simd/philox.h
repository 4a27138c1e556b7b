#pragma once

#include "common/math/philox.h"
#include "x86/simd/simd.h"

HWY_BEFORE_NAMESPACE();
namespace tenon::detail::x86::HWY_NAMESPACE {

/// Philox with a block in each 64-bit lane. A multiplication reads only the low half of a lane, so
/// the high halves are left to hold anything until the end.
class VectorPhilox {
 public:
  static constexpr int kChains = 2;  // Independent ones hide a multiplication's latency.
  static constexpr int64_t kBlocksAtOnce = kChains * kLanes<uint64_t>;
  static constexpr int64_t kWordsAtOnce = 4 * kBlocksAtOnce;

  explicit VectorPhilox(const Philox& philox) : offset_(philox.offset) {
    for (uint32_t round = 0; round < Philox::kRounds; ++round) {
      keys_[round] = {hn::Set(kTag, Philox::low(philox.seed) + round * Philox::kKeyStep0),
                      hn::Set(kTag, Philox::high(philox.seed) + round * Philox::kKeyStep1)};
    }
  }

  /// Writes at least `count` words from that of `block` on, in multiples of kWordsAtOnce.
  HWY_NOINLINE void generate(uint64_t block, int64_t count, void* words) const {
    auto* pairs = static_cast<uint64_t*>(words);
    Words counter = hn::Iota(kTag, block);
    for (int64_t done = 0; done < count; done += kWordsAtOnce) {
      Chains chains;
      for (auto& x : chains) {
        x = start(counter);
        counter = hn::Add(counter, hn::Set(kTag, kLanes<uint64_t>));
      }
      run_rounds(chains);
      for (const auto& x : chains) {
        hn::StoreInterleaved2(join(x[0], x[1]), join(x[2], x[3]), kTag, pairs);
        pairs += 2 * kLanes<uint64_t>;
      }
    }
  }

  /// Computes the blocks whose numbers are `base + numbers[i]`, for at least `count` of them, in
  /// multiples of kBlocksAtOnce. It calls `use(i, w, words)` with word w of a vector of blocks.
  template <class Use>
  HWY_INLINE void for_each_word(uint64_t base, const uint64_t* numbers, int64_t count,
                                const Use& use) const {
    for (int64_t done = 0; done < count; done += kBlocksAtOnce) {
      Chains chains;
      for (int c = 0; c < kChains; ++c) {
        const Words number = hn::LoadU(kTag, numbers + done + c * kLanes<uint64_t>);
        chains[c] = start(hn::Add(number, hn::Set(kTag, base)));
      }
      run_rounds(chains);
      for (int c = 0; c < kChains; ++c) {
        for (int w = 0; w < 4; ++w)
          use(done + c * kLanes<uint64_t>, w, hn::And(chains[c][w], hn::Set(kTag, UINT32_MAX)));
      }
    }
  }

 private:
  using Words = Vec<uint64_t>;
  using Chains = std::array<std::array<Words, 4>, kChains>;
  static constexpr Tag<uint64_t> kTag{};
  static constexpr Tag<uint32_t> kHalves{};

  HWY_INLINE std::array<Words, 4> start(Words counter) const {
    return {counter, hn::ShiftRight<32>(counter), hn::Set(kTag, offset_),
            hn::Set(kTag, offset_ >> 32)};
  }

  HWY_INLINE void run_rounds(Chains& chains) const {
    for (const auto& [key0, key1] : keys_) {
      for (auto& x : chains) {
        const Words first = product(x[0], Philox::kMultiplier0);
        const Words second = product(x[2], Philox::kMultiplier1);
        x = {hn::Xor(hn::ShiftRight<32>(second), hn::Xor(x[1], key0)), second,
             hn::Xor(hn::ShiftRight<32>(first), hn::Xor(x[3], key1)), first};
      }
    }
  }

  HWY_INLINE static Words product(Words x, uint32_t multiplier) {
    return hn::MulEven(hn::BitCast(kHalves, x), hn::Set(kHalves, multiplier));
  }

  HWY_INLINE static Words join(Words low, Words high) {
    return hn::BitCast(kTag, hn::OddEven(hn::BitCast(kHalves, hn::ShiftLeft<32>(high)),
                                         hn::BitCast(kHalves, low)));
  }

  std::array<std::array<Words, 2>, Philox::kRounds> keys_;
  uint64_t offset_;
};

/// The factors of a dropout, from a 16-bit draw for each lane: 0 below `threshold`, or else
/// `scale`.
template <class W>
HWY_INLINE Vec<W> dropout_factors(const uint16_t* draws, uint32_t threshold, W scale) {
  const Tag<hwy::MakeSigned<W>> d;
  const auto dropped = hn::Lt(load_widened<hwy::MakeSigned<W>>(draws), hn::Set(d, threshold));
  return hn::IfThenZeroElse(hn::RebindMask(Tag<W>(), dropped), hn::Set(Tag<W>(), scale));
}

}  // namespace tenon::detail::x86::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
