#pragma once

#include "common/ops/selection/scanning.h"
#include "cuda/device/primitives.cuh"

// Scans across the threads of a warp or a block, for any summary of scanning.h. Plain sums use
// those of primitives.cuh. The others keep the order of the threads, since `followed_by` need not
// commute.

namespace tenon::detail::cuda {

/// As warp_scan.
template <class S>
__device__ Scan<S> scan_of_warp(S value, int apart = 1) {
  if constexpr (std::is_arithmetic_v<S>) {
    return warp_scan(value, apart);
  } else {
    Scan<S> scan{S{}, value};
    for (int step = apart; step < kWarp; step *= 2) {
      auto words = same_bits<std::array<uint32_t, sizeof(S) / 4>>(scan.total);
#pragma unroll
      for (uint32_t& word : words) word = __shfl_xor_sync(kAllLanes, word, step);
      const S other = same_bits<S>(words);
      const bool is_later = (lane() & step) != 0;
      if (is_later) scan.before = followed_by(other, scan.before);
      scan.total = followed_by(is_later ? other : scan.total, is_later ? scan.total : other);
    }
    return scan;
  }
}

/// As warp_sum.
template <class S>
__device__ S total_of_warp(S value) {
  if constexpr (std::is_arithmetic_v<S>) {
    return warp_sum(value);
  } else {
    return scan_of_warp(value).total;
  }
}

/// As block_scan, but a kernel may call it only once.
template <class S>
__device__ Scan<S> scan_of_block(S value) {
  if constexpr (std::is_arithmetic_v<S>) {
    return block_scan(value);
  } else {
    auto& of_warps = shared<S[kThreads / kWarp], struct ScannedWarps>();
    const Scan<S> in_warp = scan_of_warp(value);
    const int warp = thread_in_block() / kWarp;
    if (lane() == 0) of_warps[warp] = in_warp.total;
    __syncthreads();
    Scan<S> scan{};
    for (int i = 0; i < block_threads() / kWarp; ++i) {
      if (i == warp) scan.before = followed_by(scan.total, in_warp.before);
      scan.total = followed_by(scan.total, of_warps[i]);
    }
    return scan;
  }
}

}  // namespace tenon::detail::cuda
