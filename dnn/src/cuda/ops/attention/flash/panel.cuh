#pragma once

#include "cuda/device/matrix_instructions.cuh"
#include "cuda/ops/attention/flash/plan.h"

// Copies between a tensor and shared memory. Where rows are contiguous and aligned, they move in
// chunks of 16 bytes, asynchronously on the way in. Any other layout moves element by element, so
// that the products never have to know of it.

namespace tenon::detail::cuda::flash {

/// Which rows of a tensor those of a panel are. Each head has 2^span_bits rows of the panel, of
/// which the first `rows` exist.
struct Stack {
  int rows, heads = 1;
  int span_bits = 30;

  __device__ int head_of(int i) const { return i >> span_bits; }
  __device__ int row_of(int i) const { return i & ((1 << span_bits) - 1); }
  __device__ bool has(int i) const { return row_of(i) < rows && head_of(i) < heads; }
};

/// An element of a tensor of [batch, heads, rows, columns].
struct Corner {
  int sample, head, row, column;
};

/// The part of a tensor that belongs in a panel.
template <class T>
struct Patch {
  /// `width` is the number of columns that may be touched, counted from the tensor's first.
  template <class Void>
  __device__ Patch(const BasicHeads<Void>& tensor, Corner at, Stack its_stack, int width)
      : first(static_cast<T*>(tensor.first.array.data) +
              tensor.of(at.sample, at.head).offset(at.row, at.column)),
        head_stride(tensor.head_stride),
        row_stride(tensor.first.row_stride),
        column_stride(tensor.first.column_stride),
        stack(its_stack),
        columns(width - at.column) {}

  __device__ bool has(int row, int column) const { return stack.has(row) && column < columns; }
  __device__ T* row(int i) const {
    return first + (stack.head_of(i) * head_stride + stack.row_of(i) * row_stride);
  }

  /// Whether its first `width` columns, or all that it has, are whole aligned chunks.
  __device__ bool has_chunks(int width) const {
    const auto counts = static_cast<unsigned>(row_stride | (stack.heads > 1 ? head_stride : 0)) |
                        static_cast<unsigned>(std::min(columns, width));
    return column_stride == 1 &&
           (reinterpret_cast<uintptr_t>(first) | counts * sizeof(T)) % kChunkBytes == 0;
  }

  T* first;
  int64_t head_stride, row_stride, column_stride;
  Stack stack;
  int columns;
};

/// A matrix in shared memory. The whole block makes each copy.
template <class T, int kRows, int kColumns>
struct alignas(kChunkBytes) Panel {
  static constexpr int kChunk = kChunkBytes / sizeof(T);

  T rows[kRows][pitch_bytes(kColumns, sizeof(T)) / sizeof(T)];

  /// What the patch lacks becomes 0, and is not read. The copy is left to be committed.
  __device__ void start_copy(const Patch<const T>& from) {
    if (!from.has_chunks(kColumns)) {
      copy_elements(from);
    } else if (from.stack.heads > 1) {
      for_each_unit<kChunk>([&](int row, int column) {
        const bool exists = from.has(row, column);
        copy_async(&rows[row][column], exists ? from.row(row) + column : from.first, exists);
      });
    } else {
      start_even_copy(from);
    }
  }

  __device__ void store(const Patch<T>& to) const {
    if (!to.has_chunks(kColumns)) {
      for_each_unit<1>([&](int row, int column) {
        if (to.has(row, column)) to.row(row)[column * to.column_stride] = rows[row][column];
      });
      return;
    }
    for_each_unit<kChunk>([&](int row, int column) {
      if (!to.has(row, column)) return;
      *reinterpret_cast<uint4*>(to.row(row) + column) =
          *reinterpret_cast<const uint4*>(&rows[row][column]);
    });
  }

 private:
  /// A thread keeps to one column of units of kUnit elements, and takes every kDown-th row.
  template <int kUnit>
  struct Turns {
    static constexpr int kAcross = kColumns / kUnit;
    static constexpr int kDown = kBlockThreads / kAcross;
    static_assert(kBlockThreads % kAcross == 0 && kRows % kDown == 0);

    int row = static_cast<int>(threadIdx.x / kAcross);
    int column = static_cast<int>(threadIdx.x % kAcross * kUnit);
  };

  template <int kUnit, class F>
  __device__ static void for_each_unit(const F& f) {
    const Turns<kUnit> own;
#pragma unroll 1
    for (int row = own.row; row < kRows; row += own.kDown) f(row, own.column);
  }

  /// A thread issues several loads before it stores any, so that it waits for memory once for all.
  __device__ void copy_elements(const Patch<const T>& from) {
    const Turns<1> own;
    // Tall panels, such as masks, take eight loads at once. With eight, the others spill registers.
    constexpr int kAtOnce = std::min(kRows / Turns<1>::kDown, kRows > kColumns ? 8 : 4);
    static_assert(kRows % (kAtOnce * Turns<1>::kDown) == 0);
#pragma unroll 1
    for (int first = own.row; first < kRows; first += kAtOnce * own.kDown) {
      T held[kAtOnce];
#pragma unroll
      for (int i = 0; i < kAtOnce; ++i) {
        const int row = first + i * own.kDown;
        held[i] = from.has(row, own.column) ? from.row(row)[own.column * from.column_stride] : T{};
      }
#pragma unroll
      for (int i = 0; i < kAtOnce; ++i) rows[first + i * own.kDown][own.column] = held[i];
    }
  }

  /// The usual case, in which the rows are evenly spaced, takes few instructions for each chunk.
  __device__ void start_even_copy(const Patch<const T>& from) {
    const Turns<kChunk> own;
    const int left = own.column < from.columns ? from.stack.rows - own.row : 0;
    // The stride of a lone row may be any number.
    const int64_t stride = from.stack.rows > 1 ? from.row_stride : 0;
    const T* source = from.first + own.row * stride + own.column;
#pragma unroll
    for (int down = 0; down < kRows; down += own.kDown, source += own.kDown * stride)
      copy_async(&rows[own.row + down][own.column], source, down < left);
  }
};

}  // namespace tenon::detail::cuda::flash
