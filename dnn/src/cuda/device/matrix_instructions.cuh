#pragma once

// The instructions of compute capability 8.0 from which a product on tensor cores is built. Data
// takes three steps: `copy_async` brings it from global to shared memory, `load_matrices` brings it
// from there to registers, and `multiply_add` multiplies it.
//
// One multiplication is the work of a whole warp. It adds the product of a left matrix of 16 rows
// and a right matrix of 8 columns to 16 x 8 sums in f32. Its depth, the length of each sum, is 32
// bytes: 16 elements of f16 or bf16, or 8 of TF32. A fragment is the part of one of these matrices
// that one lane holds in its registers.
//
// Launch a kernel that uses them only if `has_matrix_instructions` says so.

#include "common/math/numbers.h"
#include "cuda/device/matrix_instructions.h"
#include "cuda/device/primitives.cuh"

#ifndef __CUDACC__
#include <emulated_ptx.h>
#endif

namespace tenon::detail::cuda {

// Whether the architecture that is being compiled has the instructions. A kernel puts its body
// under `if constexpr` of this, and so takes no room in the code for older ones.
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ < 800
inline constexpr bool kCompilesMatrixInstructions = false;
#define TENON_PTX(...) __trap()
#else
inline constexpr bool kCompilesMatrixInstructions = true;
#define TENON_PTX(...) asm volatile(__VA_ARGS__)
#endif

/// The depth of one multiplication. T is float16, bfloat16, or float for TF32.
template <class T>
inline constexpr int kFragmentDepth = 32 / sizeof(T);

/// A word of a fragment holds this many elements, neighbours in depth, the first in its low bits.
template <class T>
inline constexpr int kPerWord = 4 / sizeof(T);

/// Its words are the quarters of the matrix: top left, bottom left, top right, bottom right.
template <class T>
struct LeftFragment {
  uint32_t words[4];

  __device__ static int row(int word) { return lane() / 4 + word % 2 * 8; }
  /// Of the word's first element.
  __device__ static int depth(int word) { return (lane() % 4 + word / 2 * 4) * kPerWord<T>; }
};

/// Its words are the two halves of the depth.
template <class T>
struct RightFragment {
  uint32_t words[2];

  __device__ static int column() { return lane() / 4; }
  /// Of the word's first element.
  __device__ static int depth(int word) { return (lane() % 4 + word * 4) * kPerWord<T>; }
};

/// Two neighbours in each of two rows. A row is spread over an aligned group of four lanes.
///
/// For 16-bit T, two of these side by side lie in the lanes as one LeftFragment does: its word
/// `2 * f + r` is sums `2 * r` and `2 * r + 1` of fragment f.
struct SumFragment {
  float sums[4];

  __device__ static int row(int i) { return lane() / 4 + i / 2 * 8; }
  __device__ static int column(int i) { return lane() % 4 * 2 + i % 2; }
};

/// The word of a fragment for an f32, rounded to the 10 bits of fraction that TF32 has. Tensor
/// cores would cut the other bits off, and so shrink every product.
__device__ inline uint32_t round_to_tf32(float value) {
  uint32_t word = 0;
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 900
  // One instruction, where the older form takes three. The two differ only in how they break a tie.
  TENON_PTX("cvt.rn.tf32.f32 %0, %1;" : "=r"(word) : "f"(value));
#elif defined(__CUDACC__)
  TENON_PTX("cvt.rna.tf32.f32 %0, %1;" : "=r"(word) : "f"(value));
#else
  word = emulator::cvt_rn_tf32(value);
#endif
  return word;
}

/// Adds `left` times `right` to `to`. The whole warp calls it.
template <class T>
__device__ void multiply_add(SumFragment& to, const LeftFragment<T>& left,
                             const RightFragment<T>& right) {
  static_assert(kIsHalf<T> || std::is_same_v<T, float>);
#ifdef __CUDACC__
#define TENON_MMA(shape, type)                                                                \
  TENON_PTX("mma.sync.aligned." shape ".row.col.f32." type "." type                           \
            ".f32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"            \
            : "+f"(to.sums[0]), "+f"(to.sums[1]), "+f"(to.sums[2]), "+f"(to.sums[3])          \
            : "r"(left.words[0]), "r"(left.words[1]), "r"(left.words[2]), "r"(left.words[3]), \
              "r"(right.words[0]), "r"(right.words[1]))
  if constexpr (std::is_same_v<T, float16>) {
    TENON_MMA("m16n8k16", "f16");
  } else if constexpr (std::is_same_v<T, bfloat16>) {
    TENON_MMA("m16n8k16", "bf16");
  } else {
    TENON_MMA("m16n8k8", "tf32");
  }
#undef TENON_MMA
#else
  using enum emulator::MmaType;
  emulator::mma(std::is_same_v<T, float16> ? f16
                : kIsHalf<T>               ? bf16
                                           : tf32,
                to.sums, left.words, right.words);
#endif
}

/// Loads four matrices of 8 rows of 16 bytes from shared memory. The whole warp calls it, and lane
/// `8 * m + r` passes row r of matrix m, aligned to 16 bytes. Word m of the result is from matrix
/// m: word `lane() % 4` of its row `lane() / 4`. So where depth runs along the rows, the result is
/// one LeftFragment or two RightFragments.
///
/// kTransposed first transposes each matrix as 8 x 8 elements of 16 bits, which gives the same
/// where depth runs across the rows.
///
/// The load is fastest if the rows of a matrix all differ in their addresses modulo 128 bytes.
template <bool kTransposed = false>
__device__ Pack<uint32_t, 4> load_matrices(const void* shared_row) {
  Pack<uint32_t, 4> words{};
#ifdef __CUDACC__
#define TENON_LDMATRIX(modifier)                                                           \
  TENON_PTX("ldmatrix.sync.aligned.m8n8.x4" modifier ".shared.b16 {%0, %1, %2, %3}, [%4];" \
            : "=r"(words[0]), "=r"(words[1]), "=r"(words[2]), "=r"(words[3])               \
            : "r"(static_cast<uint32_t>(__cvta_generic_to_shared(shared_row)))             \
            : "memory")
  if constexpr (kTransposed) {
    TENON_LDMATRIX(".trans");
  } else {
    TENON_LDMATRIX("");
  }
#undef TENON_LDMATRIX
#else
  emulator::ldmatrix_x4(kTransposed, words.lanes, shared_row);
#endif
  return words;
}

/// Starts to copy 16 bytes from global to shared memory, both aligned to that. Unless the source
/// `exists`, nothing is read and the target gets zeros. L2 is asked to fetch all 128 bytes around
/// the source, since a later copy will want them.
__device__ inline void copy_async(void* shared_dst, const void* src, bool exists = true) {
  [[maybe_unused]] const int bytes = exists ? 16 : 0;
#ifdef __CUDACC__
  TENON_PTX("cp.async.cg.shared.global.L2::128B [%0], [%1], 16, %2;"
            :
            : "r"(static_cast<uint32_t>(__cvta_generic_to_shared(shared_dst))),
              "l"(__cvta_generic_to_global(src)), "r"(bytes)
            : "memory");
#else
  emulator::cp_async(shared_dst, src, bytes);
#endif
}

/// Makes a group of the copies that this thread has started since its last group. It may be empty.
__device__ inline void commit_copies() {
#ifdef __CUDACC__
  TENON_PTX("cp.async.commit_group;" ::: "memory");
#else
  emulator::cp_async_commit_group();
#endif
}

/// Waits for all groups of this thread but its latest kPending. Other threads may read what was
/// copied only after a barrier that follows.
template <int kPending>
__device__ void wait_for_copies() {
#ifdef __CUDACC__
  TENON_PTX("cp.async.wait_group %0;" ::"n"(kPending) : "memory");
#else
  emulator::cp_async_wait_group(kPending);
#endif
}

#undef TENON_PTX

}  // namespace tenon::detail::cuda
