#pragma once

#include "common/dispatch/arena.h"
#include "common/math/formulas.h"
#include "cuda/device/teams.cuh"

// Our own products, for what the vendors decline. They are plain: any strides and dtypes, through
// functions that give an element, and no tensor cores.

namespace tenon::detail::cuda {

inline constexpr int kTileSide = 64;

/// An operand of a Tile. `element(i, k)` gives step k of the tile's row or column i, or 0 where
/// there is none.
template <class Element>
struct TileOperand {
  Element element;
  bool along_depth;  ///< Whether steps are neighbours in memory, which neighbouring threads then
                     ///< read.
};

template <class Element>
__device__ TileOperand<Element> tile_operand(bool along_depth, const Element& element) {
  return {element, along_depth};
}

/// A block's square of sums. A thread has 4 x 4 of them, and the 16 of a row are neighbours.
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

  /// Adds the steps begin..end-1. Every thread calls it. Unless there are none, the operands are
  /// read between two barriers.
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

  /// The padding spreads a column over the banks.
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

/// Calls `f(W{})` with the type in which a float dtype is computed.
template <class F>
void visit_wide(DType dtype, const F& f) {
  dtype == DType::f64 ? f(double{}) : f(float{});
}

}  // namespace tenon::detail::cuda
