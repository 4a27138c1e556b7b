#pragma once

#include "cuda/device/matrix_instructions.cuh"
#include "cuda/engines/tiles/job.cuh"

// A tile of a product on tensor cores: how its operands lie in shared memory, how they are
// multiplied, and how its sums leave. copying.cuh and gathering.cuh bring the operands in.
//
// A block has four warps, and each keeps a quarter of the tile in its registers. In a large tile
// that is 64 x 64 sums, so 8 loads of fragments feed 32 multiplications. A small tile makes twice
// the loads for each multiplication, but gives a small product four times the blocks.

namespace tenon::detail::cuda::tiles {

inline constexpr int kTensorThreads = 4 * kWarp;
inline constexpr int kLargeSide = 128;
inline constexpr int kSmallSide = 64;

/// A chunk is the 16 bytes of one copy, which are also one row of a matrix for `load_matrices`.
inline constexpr int kChunkBytes = 16;

/// A stage is the part of the depth that is brought into shared memory at one time. It has this
/// many bytes of each line, which are two slices of the depth of one multiplication.
inline constexpr int kStageDepthBytes = 64;

template <class T>
inline constexpr int kStageSteps = kStageDepthBytes / sizeof(T);

/// Of one operand.
template <int kSide>
inline constexpr int kPanelBytes = kSide* kStageDepthBytes;

/// A panel is one operand's share of a stage. It keeps the orientation that the operand has in
/// global memory: its rows are lines if kAlongDepth, and otherwise steps.
///
/// A load of fragments reads the same chunk of several rows, which would all be in the same banks.
/// So the chunks of each row are permuted, by an XOR with bits of the row's number.
template <class T, int kSide, bool kAlongDepth>
struct Panel {
  static constexpr unsigned kPerChunk = kChunkBytes / sizeof(T);
  static constexpr unsigned kRows = kAlongDepth ? kSide : kStageSteps<T>;
  static constexpr unsigned kColumns = kAlongDepth ? kStageSteps<T> : kSide;
  static constexpr unsigned kRowBytes = kColumns * sizeof(T);

  /// In bytes. The permutation repeats every 8 rows, or every 4 where the rows are steps of f32.
  __device__ static unsigned offset(unsigned row, unsigned column) {
    const unsigned twist = kAlongDepth ? row / 2 % 4 : sizeof(T) == 2 ? row % 8 : row % 4 * 2;
    return row * kRowBytes + (column * static_cast<unsigned>(sizeof(T)) ^ twist * kChunkBytes);
  }

  /// Loads one slice of the `i`th 16 lines from `first` on, as four quarters. They are in the order
  /// of one LeftFragment, or of two RightFragments.
  template <Factor kFactor>
  __device__ static Pack<uint32_t, 4> load(const std::byte* panel, unsigned first, unsigned i,
                                           unsigned slice) {
    constexpr unsigned kSliceSteps = kStageSteps<T> / 2;
    const auto line_of = [](unsigned quarter) {
      return (kFactor == Factor::left ? quarter % 2 : quarter / 2) * 8;
    };
    const auto step_of = [](unsigned quarter) {
      return (kFactor == Factor::left ? quarter / 2 : quarter % 2) * kPerChunk;
    };
    // Whole periods of the permutation are added apart, so that they become constant offsets.
    const unsigned own = threadIdx.x % kWarp;
    Pack<uint32_t, 4> words;
    if constexpr (kAlongDepth) {
      words = load_matrices(
          panel +
          offset(first + line_of(own / 8) + own % 8, slice * kSliceSteps + step_of(own / 8)) +
          16 * i * kRowBytes);
    } else if constexpr (sizeof(T) == 2) {
      words = load_matrices<true>(
          panel + offset(step_of(own / 8) + own % 8, first + 16 * i + line_of(own / 8)) +
          slice * kSliceSteps * kRowBytes);
    } else {
      // `load_matrices` cannot transpose elements of 32 bits.
#pragma unroll
      for (int quarter = 0; quarter < 4; ++quarter) {
        words[quarter] = *reinterpret_cast<const uint32_t*>(
            panel + offset(own % 4, first + i % 2 * 16 + line_of(quarter) + own / 4) +
            i / 2 * 32 * sizeof(T) + (slice * kSliceSteps + step_of(quarter)) * kRowBytes);
      }
    }
    if constexpr (sizeof(T) == 4) {
#pragma unroll
      for (uint32_t& word : words.lanes) word = round_to_tf32(same_bits<float>(word));
    }
    return words;
  }
};

/// Calls `f(E{})` with the element that the tensor cores take: float16 or bfloat16 if T is Half,
/// and otherwise float.
template <class T, class F>
__device__ void visit_multiplied(DType dtype, const F& f) {
  if constexpr (std::is_same_v<T, Half>) {
    dtype == DType::bf16 ? f(bfloat16{}) : f(float16{});
  } else {
    f(float{});
  }
}

/// Calls `f` with `std::true_type` or `std::false_type`.
template <class F>
__device__ void visit_flag(bool flag, const F& f) {
  flag ? f(std::true_type{}) : f(std::false_type{});
}

/// One thread's sums of a block's tile. Every thread of the block calls each function.
template <int kSide>
class TensorTile {
 public:
  static constexpr int kWarpSide = kSide / 2;
  static constexpr int kSumsBytes = kSide * kSide * sizeof(float);

  /// One slice of the lines of one operand that this warp multiplies.
  using Slice = Pack<Pack<uint32_t, 4>, kWarpSide / 16>;

  template <class T, bool kAlongDepth, Factor kFactor>
  __device__ static Slice load(const std::byte* panel, int slice) {
    Slice loaded;
#pragma unroll
    for (int i = 0; i < kWarpSide / 16; ++i) {
      loaded[i] =
          Panel<T, kSide, kAlongDepth>::template load<kFactor>(panel, first(kFactor), i, slice);
    }
    return loaded;
  }

  template <class T>
  __device__ void add_product(const Slice& left, const Slice& right) {
#pragma unroll
    for (int i = 0; i < kWarpSide / 16; ++i) {
      const LeftFragment<T> rows{{left[i][0], left[i][1], left[i][2], left[i][3]}};
#pragma unroll
      for (int j = 0; j < kWarpSide / 8; ++j) {
        const Pack<uint32_t, 4>& pair = right[j / 2];
        multiply_add(sums_[i][j], rows, {{pair[j % 2 * 2], pair[j % 2 * 2 + 1]}});
      }
    }
  }

  /// A lane holds only pairs of columns, so the sums pass through `memory`, kSumsBytes of shared
  /// memory, from where each thread takes whole vectors. No copy into it may be under way.
  template <class Job>
  __device__ void store(const TaskOutput<float, Job>& output, float* memory) const {
    __syncthreads();  // The operands that lay there have been read.
#pragma unroll
    for (int i = 0; i < kWarpSide / 16; ++i) {
#pragma unroll
      for (int j = 0; j < kWarpSide / 8; ++j) {
#pragma unroll
        for (int n = 0; n < 4; n += 2) {
          const unsigned at = index(first(Factor::left) + SumFragment::row(n),
                                    first(Factor::right) + 8 * j + SumFragment::column(n));
          store_pack<2>(memory + at + 16 * i * kSide,
                        {sums_[i][j].sums[n], sums_[i][j].sums[n + 1]});
        }
      }
    }
    __syncthreads();
    // Neighbouring threads take neighbours in the output.
    constexpr unsigned kAcross = kSide / 8;
    const bool go_across = output.has_adjacent_columns();
#pragma unroll 1
    for (unsigned vector = threadIdx.x; vector < kSide * kAcross; vector += kTensorThreads) {
      const unsigned row = go_across ? vector / kAcross : vector % kSide;
      const unsigned column = (go_across ? vector % kAcross : vector / kSide) * 8;
      const Pack<Pack<float, 4>, 2> halves{load_pack<4>(memory + index(row, column)),
                                           load_pack<4>(memory + index(row, column + 4))};
      output.store(row, column, same_bits<Pack<float, 8>>(halves));
    }
  }

 private:
  /// This warp's first line.
  __device__ static unsigned first(Factor factor) {
    const unsigned warp = threadIdx.x / kWarp;
    return (factor == Factor::left ? warp / 2 : warp % 2) * kWarpSide;
  }

  /// Of a sum in shared memory. The chunks of a row are permuted so that banks differ among four
  /// rows of fragments, among the same vector of eight rows, and among eight vectors of one row.
  __device__ static unsigned index(unsigned row, unsigned column) {
    const unsigned twist = (row % 4 * 2 + row / 4 % 2) ^ column / 32 % 2;
    return row * kSide + (column ^ twist * 4);
  }

  SumFragment sums_[kWarpSide / 16][kWarpSide / 8] = {};
};

}  // namespace tenon::detail::cuda::tiles
