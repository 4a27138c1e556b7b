#pragma once

#include "cuda/engines/tiles/product_job.cuh"
#include "cuda/engines/tiles/tensor_tile.cuh"

// The fast main loop of a product on tensor cores, for matrices that can be copied in aligned
// chunks. Shared memory holds a ring of four stages. While one is multiplied, the copies of the
// next three are under way, which hides the latency of global memory. Likewise the fragments of one
// slice are loaded while those of the slice before are multiplied. A stage costs one barrier.
//
// Lines and steps past the last are copied as zeros, so the edges need no code of their own.

namespace tenon::detail::cuda::tiles {

inline constexpr int kRingStages = 4;

template <int kSide>
inline constexpr int kRingBytes = kRingStages * 2 * kPanelBytes<kSide>;

/// Whether every chunk of both operands is contiguous, aligned, and wholly inside or outside.
inline bool can_copy(const Contraction& tensors, const ProductJob& job, const TileCut& cut) {
  const auto suits = [&](const MatrixOperand& operand, const TensorLayout& layout, int64_t lines,
                         bool lines_are_grouped) {
    const bool along = operand.along_depth;
    // A group may start anywhere.
    if (along ? cut.grouped == GroupedAxis::depth : lines_are_grouped) return false;
    if (layout.empty() || (along ? operand.step_stride : operand.line_stride) != 1) return false;
    uint64_t bits = along ? cut.depth | operand.line_stride : lines | operand.step_stride;
    for (const int64_t stride : Product::batches_of(layout).strides) bits |= stride;
    return (bits * layout.element_size() | address_of(operand.array.data)) % kChunkBytes == 0;
  };
  return cut.depth <= INT32_MAX &&
         suits(job.left, tensors.left.layout, cut.rows, cut.grouped == GroupedAxis::rows) &&
         suits(job.right, tensors.right.layout, cut.columns, false);
}

/// One thread's share of copying an operand's panels, one stage after another. It takes the same
/// chunk of a few rows, and neighbouring threads take neighbouring chunks.
template <class T, int kSide, bool kAlongDepth>
class PanelCopier {
 public:
  /// `corner` is the task's first element, and `lines` the number of its lines.
  __device__ PanelCopier(const MatrixOperand& operand, const void* corner, int lines)
      : row_stride_(kAlongDepth ? operand.line_stride : operand.step_stride),
        next_(static_cast<const T*>(corner) + row() * row_stride_ + column()),
        lines_(lines) {}

  /// `steps` is how many are left from this stage on.
  __device__ void start(std::byte* panel, int steps) {
    const int rows = (kAlongDepth ? lines_ : steps) - row();
    const bool has_column = column() < (kAlongDepth ? steps : lines_);
#pragma unroll
    for (int down = 0; down < int{To::kRows}; down += kRowsAtOnce) {
      copy_async(panel + To::offset(row(), column()) + down * To::kRowBytes,
                 next_ + down * row_stride_, has_column && down < rows);
    }
    next_ += kStageSteps<T> * (kAlongDepth ? 1 : row_stride_);
  }

 private:
  using To = Panel<T, kSide, kAlongDepth>;
  static constexpr unsigned kChunks = To::kColumns / To::kPerChunk;
  static constexpr int kRowsAtOnce = kTensorThreads / kChunks;

  __device__ static int row() { return static_cast<int>(threadIdx.x / kChunks); }
  __device__ static int column() { return static_cast<int>(threadIdx.x % kChunks * To::kPerChunk); }

  int64_t row_stride_;
  const T* next_;
  int lines_;
};

/// A task's operands from their first elements on.
struct CopiedTask {
  const void *left, *right;
  int rows, columns, steps;
};

template <class T, bool kLeftAlongDepth, bool kRightAlongDepth, int kSide>
__device__ void run_ring(TensorTile<kSide>& tile, const ProductJob& job, const CopiedTask& task,
                         std::byte* ring) {
  using Slice = typename TensorTile<kSide>::Slice;
  constexpr unsigned kStageBytes = 2 * kPanelBytes<kSide>;
  PanelCopier<T, kSide, kLeftAlongDepth> left(job.left, task.left, task.rows);
  PanelCopier<T, kSide, kRightAlongDepth> right(job.right, task.right, task.columns);
  int uncopied = task.steps;
  // A stage is named by its offset in the ring.
  const auto start_stage = [&](unsigned stage) {
    left.start(ring + stage, uncopied);
    right.start(ring + stage + kPanelBytes<kSide>, uncopied);
    commit_copies();
    uncopied -= kStageSteps<T>;
  };
  const auto load = [&](unsigned stage, int slice) {
    return Pack<Slice, 2>{tile.template load<T, kLeftAlongDepth, Factor::left>(ring + stage, slice),
                          tile.template load<T, kRightAlongDepth, Factor::right>(
                              ring + stage + kPanelBytes<kSide>, slice)};
  };
  const auto await_stage = [] {
    wait_for_copies<kRingStages - 2>();
    __syncthreads();
  };

#pragma unroll 1
  for (unsigned i = 0; i + 1 < kRingStages; ++i) start_stage(i * kStageBytes);
  await_stage();
  unsigned current = 0, spent = (kRingStages - 1) * kStageBytes;
  Pack<Slice, 2> first = load(current, 0);
#pragma unroll 1
  while (uncopied > -(kRingStages - 1) * kStageSteps<T>) {
    const Pack<Slice, 2> second = load(current, 1);
    start_stage(spent);  // All warps had loaded its fragments before the last barrier.
    tile.template add_product<T>(first[0], first[1]);
    await_stage();
    spent = current;
    current = (current + kStageBytes) % kRingBytes<kSide>;
    first = load(current, 0);
    tile.template add_product<T>(second[0], second[1]);
  }
  wait_for_copies<0>();
}

/// Adds a task's products to the tile, if `can_copy`. T is Half or float, and `ring` is kRingBytes
/// of shared memory.
template <class T, int kSide>
__device__ void add_copied(TensorTile<kSide>& tile, const ProductJob& job, const Task& task,
                           std::byte* ring) {
  const auto corner = [&](const MatrixOperand& operand, RowRange lines) {
    return static_cast<const T*>(operand.array.data) + operand.origin(task.batch) +
           lines.begin * operand.line_stride + task.steps.begin * operand.step_stride;
  };
  const CopiedTask copied{corner(job.left, task.rows), corner(job.right, task.columns),
                          static_cast<int>(task.rows.size()), static_cast<int>(task.columns.size()),
                          static_cast<int>(task.steps.size())};
  visit_multiplied<T>(job.left.array.dtype, [&](auto element) {
    visit_flag(job.left.along_depth, [&](auto left) {
      visit_flag(job.right.along_depth, [&](auto right) {
        run_ring<decltype(element), decltype(left)::value, decltype(right)::value>(tile, job,
                                                                                   copied, ring);
      });
    });
  });
}

}  // namespace tenon::detail::cuda::tiles
