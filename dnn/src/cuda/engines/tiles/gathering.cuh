#pragma once

#include "cuda/engines/tiles/tensor_tile.cuh"

// The general main loop of a product on tensor cores, for any job of job.cuh. It fills the panels
// an element at a time, which takes far more instructions than multiplying them does.
//
// To keep that cost down, the block works out the Place of each of its lines once, and that of each
// step of a stage, and keeps them in shared memory. An element then costs a look at one place, a
// test, a load and a store.

namespace tenon::detail::cuda::tiles {

/// One operand's part of shared memory. Every thread of the block calls each function.
template <class T, int kSide, class Operand, Factor kFactor>
class GatheredPanel : public PlaceTable<Operand, kFactor, kSide, kStageSteps<T>> {
 public:
  __device__ void gather(const Operand& operand) {
    operand.along_depth ? fill<true>(operand, this->lines, this->steps)
                        : fill<false>(operand, this->steps, this->lines);
  }

  __device__ auto load(const Operand& operand, int slice) const {
    return operand.along_depth ? TensorTile<kSide>::template load<T, true, kFactor>(panel_, slice)
                               : TensorTile<kSide>::template load<T, false, kFactor>(panel_, slice);
  }

 private:
  using Place = typename Operand::Place;
  using Bits = std::conditional_t<sizeof(T) == 2, uint16_t, uint32_t>;

  /// A thread keeps to one column of the panel, so neighbouring threads load neighbours.
  template <bool kAlongDepth>
  __device__ void fill(const Operand& operand, const Place* rows, const Place* columns) {
    using To = Panel<T, kSide, kAlongDepth>;
    constexpr unsigned kRowsAtOnce = kTensorThreads / To::kColumns;
    constexpr unsigned kLoads = std::min(To::kRows / kRowsAtOnce, 16U);  // In flight at once.
    const unsigned top = threadIdx.x / To::kColumns, column = threadIdx.x % To::kColumns;
    const Place of_column = columns[column];
    const uint64_t start = address_of(operand.array.data) + of_column.offset * sizeof(T);
#pragma unroll 1
    for (unsigned first = 0; first < To::kRows; first += kLoads * kRowsAtOnce) {
      uint32_t elements[kLoads];
#pragma unroll
      for (unsigned i = 0; i < kLoads; ++i) {
        const Place of_row = rows[first + top + i * kRowsAtOnce];
        const auto* const element = same_bits<const Bits*>(start + of_row.offset * sizeof(T));
        elements[i] = operand.has(of_row, of_column) ? __ldg(element) : 0;
      }
#pragma unroll
      for (unsigned i = 0; i < kLoads; ++i) {
        const unsigned down = i * kRowsAtOnce;
        *reinterpret_cast<Bits*>(panel_ + To::offset(top + down % 8, column) +
                                 (first + down / 8 * 8) * To::kRowBytes) =
            static_cast<Bits>(elements[i]);
      }
    }
  }

  alignas(kChunkBytes) std::byte panel_[kPanelBytes<kSide>];
};

template <class T, int kSide, class Job>
struct GatheredStage {
  GatheredPanel<T, kSide, decltype(Job::left), Factor::left> left;
  GatheredPanel<T, kSide, decltype(Job::right), Factor::right> right;
};

/// Adds a task's products to the tile. T is Half or float, and `stage` is in shared memory.
template <class T, int kSide, class Job>
__device__ void add_gathered(TensorTile<kSide>& tile, const Job& job, const Task& task,
                             GatheredStage<T, kSide, Job>& stage) {
  stage.left.place_lines(job.left, task.batch, task.rows);
  stage.right.place_lines(job.right, task.batch, task.columns);
  for (int64_t first = task.steps.begin; first < task.steps.end; first += kStageSteps<T>) {
    stage.left.place_steps(job.left, first, task.steps.end);
    stage.right.place_steps(job.right, first, task.steps.end);
    __syncthreads();  // The places are written, and the last panels have been read.
    stage.left.gather(job.left);
    stage.right.gather(job.right);
    __syncthreads();
#pragma unroll 1
    for (int slice = 0; slice < 2; ++slice) {
      const auto left = stage.left.load(job.left, slice);
      const auto right = stage.right.load(job.right, slice);
      visit_multiplied<T>(job.left.array.dtype, [&](auto element) {
        tile.template add_product<decltype(element)>(left, right);
      });
    }
  }
}

}  // namespace tenon::detail::cuda::tiles
