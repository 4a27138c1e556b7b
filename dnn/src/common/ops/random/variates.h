#pragma once

#include <array>
#include <cmath>
#include <limits>
#include <numbers>

#include "common/math/formulas.h"
#include "common/ops/random/distributions.h"

// The distributions on plain numbers, for the reference and for GPU threads.

namespace tenon::detail::variates {

namespace base = scalar;

template <class W>
TENON_FORMULA W unfused_product(W a, W b) {
#ifdef __CUDA_ARCH__
  if constexpr (std::is_same_v<W, float>) {
    return __fmul_rn(a, b);
  } else {
    return __dmul_rn(a, b);
  }
#else
  const volatile W product = a * b;
  return product;
#endif
}

template <class W>
TENON_FORMULA W round_down(W x) {
  return std::floor(x);
}

TENON_FORMULA float exponent_of(float x) {
  return static_cast<float>((same_bits<int32_t>(x) >> 23) - 127);
}
TENON_FORMULA double exponent_of(double x) {
  return static_cast<int32_t>(same_bits<int64_t>(x) >> 52) - 1023;
}

TENON_FORMULA float two_to(float n) {
  return same_bits<float>(static_cast<uint32_t>(static_cast<int32_t>(n) + 127) << 23);
}
TENON_FORMULA double two_to(double n) {
  return same_bits<double>(static_cast<uint64_t>(static_cast<int32_t>(n) + 1023) << 52);
}

TENON_FORMULA bool any(bool truth) { return truth; }

#include "common/ops/random/strict-inl.h"
#include "common/ops/random/variates-inl.h"

template <class W>
TENON_FORMULA W exponential_of(uint32_t word, W rate, const Support& support) {
  using R = Strict<W>;
  return exponential(R::of(static_cast<W>(word >> 1)), R::of(rate), support).v;
}

/// An attempt of the element at a position. The last one always passes.
template <Random::Distribution kKind>
TENON_FORMULA Attempt<Strict<double>> attempt_at(const Philox& philox, uint64_t position,
                                                 int attempt, double first, double second,
                                                 const Support& support,
                                                 const Truncation& truncation) {
  using R = Strict<double>;
  const auto block = [&](int k) {
    const uint64_t page = attempt * kBlocksOfAttempt<kKind> + k;
    const Philox::Block drawn = philox[page * kPageBlocks + position];
    Uniforms<R> u;
    for (int w = 0; w < 4; ++w) u[w] = (R(drawn.words[w]) + 0.5) * 0x1p-32;
    return u;
  };
  const Attempt<R> result = attempt_of<kKind, R>(first, second, support, truncation, block);
  return {result.value, result.passes || attempt + 1 == kMostAttempts};
}

}  // namespace tenon::detail::variates
