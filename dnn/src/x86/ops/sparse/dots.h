#pragma once

#include "x86/simd/runs.h"

HWY_BEFORE_NAMESPACE();
namespace tenon::detail::x86::HWY_NAMESPACE {

/// The sums of the lanes of four vectors. They share the steps that move data across lanes.
template <class W>
HWY_INLINE std::array<W, 4> sums_of_lanes(const std::array<Lanes<W>, 4>& x) {
  if constexpr (sizeof(W) == 8) {
    return {sum_of_lanes(x[0]), sum_of_lanes(x[1]), sum_of_lanes(x[2]), sum_of_lanes(x[3])};
  } else {
    // Two rounds of interleaving leave each block of four lanes with a part of each sum.
    const auto zip = [](auto a, auto b) {
      const Tag<W> d;
      return hn::Add(hn::InterleaveLower(d, a, b), hn::InterleaveUpper(d, a, b));
    };
    const auto parts = Lanes<W>(zip(zip(x[0].v, x[2].v), zip(x[1].v, x[3].v))).unpack();
    const hn::Full128<W> block;
    auto total = hn::LoadU(block, parts.data());
    for (int64_t i = 4; i < kLanes<W>; i += 4)
      total = hn::Add(total, hn::LoadU(block, parts.data() + i));
    std::array<W, 4> sums;
    hn::StoreU(total, block, sums.data());
    return sums;
  }
}

/// The dot products of one row with four others, which may repeat.
template <class T, class W = Wide<T>>
HWY_INLINE std::array<W, 4> four_dots(const T* row, const std::array<const T*, 4> others,
                                      int64_t count) {
  std::array<Lanes<W>, 4> sums{Lanes<W>(0), Lanes<W>(0), Lanes<W>(0), Lanes<W>(0)};
  for_lanes<W>(count, [&](auto at) {
    const Lanes<W> x = load(row, at);
#pragma GCC unroll 4
    for (int i = 0; i < 4; ++i) sums[i] = fma(x, load(others[i], at), sums[i]);
  });
  return sums_of_lanes(sums);
}

}  // namespace tenon::detail::x86::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
