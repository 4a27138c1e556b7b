#pragma once

#include "cuda/ops/attention/flash/panel.cuh"

namespace tenon::detail::cuda::flash {

/// Unlike `lane`, this is unsigned, so the compiler folds what is computed from it into offsets.
__device__ inline unsigned place_in_warp() { return threadIdx.x % kWarp; }

/// Two floats rounded to a 16-bit T, the first in the low half.
template <class T>
__device__ uint32_t rounded_pair(float first, float second) {
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 800
  uint32_t word;
  if constexpr (std::is_same_v<T, float16>) {
    asm("cvt.rn.f16x2.f32 %0, %1, %2;" : "=r"(word) : "f"(second), "f"(first));
  } else {
    asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(word) : "f"(second), "f"(first));
  }
  return word;
#else
  return narrow<T>(first).bits | uint32_t{narrow<T>(second).bits} << 16;
#endif
}

/// As `load_matrices`, with f32 rounded to TF32.
template <class T, bool kTransposed = false>
__device__ Pack<uint32_t, 4> load_factors(const T* shared_row) {
  Pack<uint32_t, 4> words = load_matrices<kTransposed>(shared_row);
  if constexpr (!kIsHalf<T>) {
#pragma unroll
    for (uint32_t& word : words.lanes) word = round_to_tf32(same_bits<float>(word));
  }
  return words;
}

/// The f32 sums of a warp, for its kStrips strips of the block's own rows. A thread has element
/// (i, j) for each i below kOwnRows and j below kOwnColumns, and shares each row with three
/// neighbouring lanes. The whole warp calls each product.
template <int kStrips, int kColumns>
struct WarpTile {
  static constexpr int kOwnRows = 2 * kStrips;
  static constexpr int kOwnColumns = kColumns / 4;
  static constexpr int kLanesOfRow = 4;

  SumFragment fragments[kStrips][kColumns / 8] = {};

  /// Rows are counted within the block.
  __device__ static int first_row() {
    return static_cast<int>(threadIdx.x / kWarp) * kStrips * kStrip;
  }
  __device__ static int row(int i) { return first_row() + i * 8 + SumFragment::row(0); }
  __device__ static int column(int j) { return j / 2 * 8 + j % 2 + SumFragment::column(0); }

  __device__ float& at(int i, int j) { return fragments[i / 2][j / 2].sums[i % 2 * 2 + j % 2]; }
  __device__ float at(int i, int j) const {
    return fragments[i / 2][j / 2].sums[i % 2 * 2 + j % 2];
  }

  template <class F>
  __device__ static void for_each_row(const F& f) {
#pragma unroll
    for (int i = 0; i < kOwnRows; ++i) f(i);
  }

  /// Calls `f(j, sum)`.
  template <class F>
  __device__ void for_each_in_row(int i, const F& f) {
#pragma unroll
    for (int j = 0; j < kOwnColumns; ++j) f(j, at(i, j));
  }

  /// Calls `f(i, j, sum)`.
  template <class F>
  __device__ void for_each(const F& f) {
    for_each_row([&](int i) { for_each_in_row(i, [&](int j, float& sum) { f(i, j, sum); }); });
  }

  /// A factor of 0 clears the row, whatever it holds.
  __device__ void finish_row(int i, float factor) {
    for_each_in_row(i, [&](int /*j*/, float& sum) { sum = factor == 0 ? 0 : sum * factor; });
  }

  /// Adds the dot product of each of the warp's rows of `own` with each row of `other`.
  template <class T, int kRows, int kWidth>
  __device__ void add_dot_products(const Panel<T, kRows, kWidth>& own,
                                   const Panel<T, kColumns, kWidth>& other) {
    constexpr int kHalf = kFragmentDepth<T> / 2;
    const unsigned me = place_in_warp();
    const auto* const own_rows = own.rows + first_row() + me % 16;
    const auto* const other_rows = other.rows + me % 8 + me / 16 * 8;
#pragma unroll
    for (int depth = 0; depth < kWidth; depth += kFragmentDepth<T>) {
      LeftFragment<T> left[kStrips];
#pragma unroll
      for (int strip = 0; strip < kStrips; ++strip) {
        const auto words = load_factors(own_rows[strip * kStrip] + depth + me / 16 * kHalf);
        left[strip] = {{words[0], words[1], words[2], words[3]}};
      }
#pragma unroll
      for (int first = 0; first < kColumns; first += 16)
        multiply_pair(first, left, load_factors(other_rows[first] + depth + me / 8 % 2 * kHalf));
    }
  }

  /// Adds `weights`, rounded to T, times `other`.
  template <class T, int kWidth>
  __device__ void add_weighted(const WarpTile<kStrips, kStep>& weights,
                               const Panel<T, kStep, kWidth>& other) {
    static_assert(kWidth == kColumns);
#pragma unroll
    for (int depth = 0; depth < kStep; depth += kFragmentDepth<T>) {
      LeftFragment<T> left[kStrips];
#pragma unroll
      for (int strip = 0; strip < kStrips; ++strip)
        left[strip] = as_left<T>(&weights.fragments[strip][depth / 8]);
#pragma unroll
      for (int first = 0; first < kColumns; first += 16)
        multiply_pair(first, left, load_columns(other, depth, first));
    }
  }

  /// Rounds the sums into the warp's rows of a panel.
  template <class T, int kRows>
  __device__ void write_to(Panel<T, kRows, kColumns>& panel) const {
    for_each_row([&](int i) {
#pragma unroll
      for (int j = 0; j < kOwnColumns; j += 2) {
        T* const to = &panel.rows[row(i)][column(j)];
        if constexpr (kIsHalf<T>) {
          store_pack(to, same_bits<Pack<T, 2>>(rounded_pair<T>(at(i, j), at(i, j + 1))));
        } else {
          store_pack<2>(to, {{at(i, j), at(i, j + 1)}});
        }
      }
    });
  }

 private:
  /// Adds to the 16 columns from `first` on. `right` holds their two RightFragments.
  template <class T>
  __device__ void multiply_pair(int first, const LeftFragment<T> (&left)[kStrips],
                                const Pack<uint32_t, 4>& right) {
#pragma unroll
    for (int strip = 0; strip < kStrips; ++strip) {
      multiply_add<T>(fragments[strip][first / 8], left[strip], {{right[0], right[1]}});
      multiply_add<T>(fragments[strip][first / 8 + 1], left[strip], {{right[2], right[3]}});
    }
  }

  // In TF32, lane t of a row's four has the sums of columns 2t and 2t + 1, but is asked for the
  // factors at depths t and t + 4. The order of the terms of a sum is free, so both of the next
  // functions take those depths to mean those columns, and nothing moves between lanes.

  template <class T>
  __device__ static LeftFragment<T> as_left(const SumFragment* from) {
    const float* const a = from[0].sums;
    if constexpr (kIsHalf<T>) {
      const float* const b = from[1].sums;
      return {{rounded_pair<T>(a[0], a[1]), rounded_pair<T>(a[2], a[3]),
               rounded_pair<T>(b[0], b[1]), rounded_pair<T>(b[2], b[3])}};
    } else {
      return {{round_to_tf32(a[0]), round_to_tf32(a[2]), round_to_tf32(a[1]), round_to_tf32(a[3])}};
    }
  }

  /// The RightFragments of 16 columns, where depth runs down the rows.
  template <class T>
  __device__ static Pack<uint32_t, 4> load_columns(const Panel<T, kStep, kColumns>& panel,
                                                   int depth, int first) {
    const unsigned me = place_in_warp();
    if constexpr (kIsHalf<T>) {
      return load_factors<T, true>((panel.rows + me % 16)[depth] + me / 16 * 8 + first);
    } else {
      const auto* const pair = panel.rows + me % 4 * 2 + depth;
      const auto word = [&](int down, int right) {
        return round_to_tf32((pair[down] + me / 4)[first + right]);
      };
      return {{word(0, 0), word(1, 0), word(0, 8), word(1, 8)}};
    }
  }
};

}  // namespace tenon::detail::cuda::flash
