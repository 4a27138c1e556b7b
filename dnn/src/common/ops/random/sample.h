#pragma once

#include "common/dispatch/kernel.h"
#include "common/math/numbers.h"
#include "common/math/philox.h"
#include "tenon/ops/sample.h"

namespace tenon::detail {

/// Sample in integers, which any backend can sum in any order.
///
/// A logit's gap is its distance below the largest of its row, as an f32. Gaps are never negative,
/// so their bits are in the same order as their values. Each filter comes down to a limit on those
/// bits. A logit's weight is 2^31 exp(-gap / temperature), as an integer.
struct Sampling {
  /// 2^16 (1 - 2^-x) is about x (k0 - x (k1 - x (k2 - x k3))), for x from 0 to 1.
  static constexpr uint32_t kSeries[] = {45419, 15692, 3490, 449};
  /// From here on, the weight is 0.
  static constexpr float kMostHalvings = 31.5F;

  template <class W>
  TENON_HOST_DEVICE static float gap(W logit, W largest) {
    return logit == largest ? 0 : static_cast<float>(largest - logit);
  }

  TENON_HOST_DEVICE uint32_t weight(float of_gap) const {
    const float halvings = of_gap * halvings_per_gap;
    const auto fixed = static_cast<uint32_t>(
        (halvings < kMostHalvings ? halvings : float{kMostHalvings}) * 0x1p16F);
    const uint32_t x = fixed & 0xffff;
    constexpr uint32_t k0 = kSeries[0], k1 = kSeries[1], k2 = kSeries[2], k3 = kSeries[3];
    const uint32_t lost = x * (k0 - (x * (k1 - (x * (k2 - (x * k3 >> 16)) >> 16)) >> 16)) >> 16;
    return (0x10000 - lost) << 15 >> (fixed >> 16);
  }

  /// The weight that `top_p` must reach, out of `total`.
  TENON_HOST_DEVICE uint64_t wanted_of(uint64_t total) const {
    return std::max<uint64_t>(static_cast<uint64_t>(std::ceil(static_cast<double>(total) * top_p)),
                              1);
  }

  /// The draw of a row. It picks the first logit at which the running sum of the weights exceeds
  /// it.
  TENON_HOST_DEVICE uint64_t draw(const Philox& philox, int64_t row, uint64_t total) const {
    if (is_greedy) return 0;
    const Philox::Block block = philox[row];
    const uint64_t bits = (uint64_t{block.words[0]} << 32 | block.words[1]) >> 11;
    return std::min(
        static_cast<uint64_t>(static_cast<double>(bits) * 0x1p-53 * static_cast<double>(total)),
        total - 1);
  }

  int64_t rows, length;
  DType dtype;
  bool is_greedy;
  float halvings_per_gap;
  int64_t top_k;  ///< At most the length.
  double top_p;
  int32_t last_limit;  ///< That of `min_p`.
};

template <>
struct Problem<Sample> : Sampling {
  using Op = Sample;
  static OutputsOf<Op, TensorLayout> deduce(const Op& op, const InputsOf<Op>& in,
                                            const HintsOf<Op>& hints);
  Problem(const Op& op, const InputsOf<Op>& in, const OutputsOf<Op>& out);
};

inline constexpr Packing<Sample> kSamplePacking{.contiguous = {"logits", "index"}};

}  // namespace tenon::detail
