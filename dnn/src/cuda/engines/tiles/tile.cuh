#pragma once

#include "common/dispatch/arena.h"
#include "common/math/formulas.h"
#include "cuda/device/teams.cuh"

// The inner loop of our own matrix products, convolutions and attention where they cannot use
// tensor cores. A block computes a tile, a 64 x 64 square of a product. The axis that is summed
// over is the depth, and a position along it is a step.
//
// The block copies 16 steps of both operands into shared memory, or 8 for f64, and each value there
// then serves 64 sums. Each of the 256 threads keeps 4 x 4 sums in registers, so at each step it
// reads 8 values from shared memory for 16 multiply-adds. Operands are read through functions that
// return one element, so the same loop serves any strides and dtypes, and the windows of a
// convolution.

namespace tenon::detail::cuda {

inline constexpr int kTileSide = 64;

/// An operand of a Tile. `element(i, k)` gives step k of the tile's row or column i, or 0 where
/// there is none.
template <class Element>
struct TileOperand {
  Element element;
  /// Whether consecutive steps are neighbours in memory. If so, neighbouring threads load
  /// consecutive steps, and otherwise consecutive rows or columns, so that loads coalesce.
  bool along_depth;
};

template <class Element>
__device__ TileOperand<Element> tile_operand(bool along_depth, const Element& element) {
  return {element, along_depth};
}

/// One thread's 4 x 4 sums of a block's tile. The 16 threads that share the same rows are adjacent
/// lanes of a warp, so a row can be reduced by shuffles.
template <class W>
struct Tile {
  static constexpr int kOwn = 4;
  static constexpr int kAcross = kTileSide / kOwn;
  static_assert(kAcross * kAcross == kThreads);

  W sums[kOwn][kOwn] = {};

  __device__ static int row(int i) { return thread_in_block() / kAcross * kOwn + i; }
  __device__ static int column(int j) { return thread_in_block() % kAcross * kOwn + j; }

  /// Calls `f(i, j, sum)` for this thread's sums.
  template <class F>
  __device__ void for_each(const F& f) {
#pragma unroll
    for (int i = 0; i < kOwn; ++i) {
#pragma unroll
      for (int j = 0; j < kOwn; ++j) f(i, j, sums[i][j]);
    }
  }

  /// Adds the products of steps begin..end-1 to the sums. Every thread of the block calls it.
  /// Unless the range is empty, there is a barrier before the operands are first read and another
  /// after they are last read, so they may lie in shared memory.
  template <class Left, class Right>
  __device__ void add_product(int64_t begin, int64_t end, const Left& left, const Right& right) {
    auto& staged = shared<Stage[2], Tile>();
    for (int64_t first = begin; first < end; first += kSteps) {
      __syncthreads();
      stage(left, first, end, staged[0]);
      stage(right, first, end, staged[1]);
      __syncthreads();
#pragma unroll 4
      for (int k = 0; k < kSteps; ++k) {
        const auto a = load_pack<kOwn>(&staged[0].steps[k][row(0)]);
        const auto b = load_pack<kOwn>(&staged[1].steps[k][column(0)]);
        for_each([&](int i, int j, W& sum) { sum += a[i] * b[j]; });
      }
    }
  }

 private:
  static constexpr int kSteps = 64 / sizeof(W);

  /// Some steps of one operand in shared memory. The padding puts the same element of consecutive
  /// steps in different banks.
  struct alignas(16) Stage {
    W steps[kSteps][kTileSide + 4];
  };

  template <class Operand>
  __device__ static void stage(const Operand& operand, int64_t first, int64_t end, Stage& to) {
#pragma unroll 2
    for (int n = thread_in_block(); n < kSteps * kTileSide; n += kThreads) {
      const int k = operand.along_depth ? n % kSteps : n / kTileSide;
      const int i = operand.along_depth ? n / kSteps : n % kTileSide;
      to.steps[k][i] = first + k < end ? operand.element(i, first + k) : 0;
    }
  }
};

}  // namespace tenon::detail::cuda
