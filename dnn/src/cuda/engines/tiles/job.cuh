#pragma once

#include "common/math/formulas.h"
#include "common/plans/matrix.h"
#include "cuda/device/vectors.cuh"
#include "cuda/engines/tiles/tiled.h"

// What the kernels of tiled.h know of their work. The same kernels serve products and convolutions,
// and a job tells them how to reach the elements:
//
//   auto left, right;                            the operands
//   Epilogue epilogue(int64_t batch) const;      for one product of the batch
//   Epilogue at_row(Epilogue, int64_t i) const;  the same, with row i as its first
//
// A line is a row of the left operand or a column of the right one, and a step is a position along
// the depth. In those terms the two operands are alike, and each has:
//
//   ConstArray array;
//   bool along_depth;                            whether steps, not lines, are neighbours in memory
//   int64_t origin(int64_t batch) const;         the offset of one product's elements
//   Place line(int64_t i) const;
//   Place step(int64_t k) const;
//   bool has(Place, Place) const;                whether a line and a step meet in an element
//
// A Place is what a line or a step contributes to the position of an element. It has an `offset`,
// and the element's is the sum of the two. So the divisions that a convolution needs are made for
// each line and each step, not for each element. `Place::nowhere()` stands for a line or a step
// past the last. Where there is no element, the operand is 0.

namespace tenon::detail::cuda::tiles {

enum class Factor : uint8_t { left, right };

/// The Place of an operand that has no padding.
struct alignas(16) Offset {
  uint64_t offset;
  unsigned is_nowhere = 0;

  __device__ static Offset nowhere() { return {0, 1}; }
};

/// The base of such an operand.
struct UnpaddedOperand {
  using Place = Offset;

  __device__ static bool has(const Offset& a, const Offset& b) {
    return (a.is_nowhere | b.is_nowhere) == 0;
  }
};

/// The places of an operand's lines in a tile, and of kSteps of its steps, in shared memory. Every
/// thread of the block calls each function, and a barrier must follow before the places are read.
template <class Operand, Factor kFactor, int kLines, int kSteps>
struct PlaceTable {
  using Place = typename Operand::Place;

  Place lines[kLines], steps[kSteps];

  __device__ void place_lines(const Operand& operand, int64_t batch, RowRange range) {
    const int i = thread_in_block();
    if (i >= kLines) return;
    Place place = i < range.size() ? operand.line(range.begin + i) : Place::nowhere();
    place.offset += operand.origin(batch);
    lines[i] = place;
  }

  /// The two operands leave this to different warps.
  __device__ void place_steps(const Operand& operand, int64_t first, int64_t end) {
    const int k = thread_in_block() - (kFactor == Factor::left ? 0 : 2 * kWarp);
    if (k >= 0 && k < kSteps)
      steps[k] = k < end - first ? operand.step(first + k) : Place::nowhere();
  }
};

template <class W>
[[gnu::noinline]] __device__ W either_gelu(Elemwise::Mode mode, W x) {
  return mode == Elemwise::Mode::gelu ? scalar::gated(x, scalar::normal_cdf(x))
                                      : scalar::gelu_tanh(x);
}

/// Turns complete sums of the first row into results.
struct Epilogue {
  ConstMatrix bias{}, addend{};
  Matrix dst{};
  Elemwise::Mode activation = Elemwise::Mode::identity;

  template <class W>
  __device__ void finish(int64_t column, W sum) const {
    Pack<W, 1> value{sum + bias.get<W>(0, column) + addend.get<W>(0, column)};
    activate(value);
    dst.set(0, column, value[0]);
  }

  /// For a vector of columns, of which those from `end` on do not exist.
  template <class W, int kLanes>
  __device__ void finish(int64_t column, int64_t end, Pack<W, kLanes> sums) const {
    using F = Format<W, kLanes>;
    const unsigned lanes = lanes_within<kLanes>(column, end);
    const auto slot_in = [&](const auto& matrix) {
      return Slot{matrix.offset(0, column), lanes, matrix.column_stride};
    };
    const auto add = [&](const ConstMatrix& matrix) {
      if (!matrix.array) return;
      const Pack<W, kLanes> terms = load_either<F>(matrix.array, slot_in(matrix));
#pragma unroll
      for (int i = 0; i < kLanes; ++i) sums[i] += terms[i];
    };
    add(bias);
    add(addend);
    activate(sums);
    store_either<F>(dst.array, slot_in(dst), sums);
  }

 private:
  template <class W, int kLanes>
  __device__ void activate(Pack<W, kLanes>& values) const {
    if (activation == Elemwise::Mode::relu) {
#pragma unroll
      for (W& value : values.lanes) value = scalar::relu(value);
    } else if (activation != Elemwise::Mode::identity) {
#pragma unroll
      for (W& value : values.lanes) value = either_gelu(activation, value);
    }
  }
};

/// The work of one block: these rows and columns of one product, summed over these steps.
struct Task {
  int64_t batch, part;
  RowRange rows, columns, steps;
  bool is_margin;  ///< Whether the rows are in no group. Then there are no steps, and no bias.
};

/// Tasks are numbered down each band of a few rows of tiles before they go across it. So the blocks
/// that run at one time cover a compact patch of the product, and find more of their operands in
/// the L2 cache.
template <int kSide>
__device__ Task find_task(const TileCut& cut, int64_t number) {
  constexpr int64_t kBand = 8;
  constexpr int64_t kPartAlignment = 32;  // In steps. It keeps the copies of every part aligned.
  const int64_t product = number / (cut.down * cut.across);
  const int64_t tile = number - product * cut.down * cut.across;
  const int64_t top = tile / (kBand * cut.across) * kBand;
  const int64_t in_band = tile - top * cut.across;
  const int64_t height = std::min(cut.down - top, +kBand);
  const int64_t column = in_band / height;
  const int64_t row = top + in_band - column * height;

  Task task{.batch = product,
            .part = 0,
            .rows = RowRange{0, cut.rows}.stretch(row, kSide),
            .columns = RowRange{0, cut.columns}.stretch(column, kSide),
            .steps = {0, cut.depth},
            .is_margin = false};
  if (cut.grouped == GroupedAxis::rows) {
    const Segments::Stretch stretch = cut.groups.stretch(row, kSide);
    task.rows = cut.groups[stretch.segment].stretch(stretch.number, kSide);
    task.is_margin = cut.groups.is_margin(stretch.segment);
    task.batch = task.is_margin ? 0 : stretch.segment;
    if (task.is_margin) task.steps = {};
    return task;
  }
  if (cut.parts > 1) {
    task.part = product / cut.batch;
    task.batch -= task.part * cut.batch;
  }
  if (cut.grouped == GroupedAxis::depth) task.steps = cut.groups[task.batch];
  if (cut.parts > 1) {
    const int64_t length = ceil_div(task.steps.size(), cut.parts * kPartAlignment) * kPartAlignment;
    task.steps = task.steps.stretch(task.part, length);
  }
  return task;
}

/// Where the sums of a task go: through the job's epilogue or, if they are partial, to the
/// workspace.
template <class W, class Job>
class TaskOutput {
 public:
  __device__ TaskOutput(const Job& job, const TileCut& cut, const Task& task)
      : job_(job), task_(task), is_partial_(cut.parts > 1) {
    if (is_partial_) {
      const int64_t origin = (task.part * cut.batch + task.batch) * cut.rows * cut.columns;
      epilogue_.dst = Matrix{Array(cut.partials, dtype_of<W>), cut.columns, 1, origin};
    } else {
      epilogue_ = job.epilogue(task.batch);
      if (task.is_margin) epilogue_.bias.array.data = nullptr;
    }
  }

  __device__ bool has_adjacent_columns() const { return epilogue_.dst.column_stride == 1; }

  /// Takes the sums from row i and column j of the tile on, and ignores those that do not exist.
  template <int kLanes>
  __device__ void store(int i, int j, const Pack<W, kLanes>& sums) const {
    const int64_t row = task_.rows.begin + i;
    const int64_t column = task_.columns.begin + j;
    if (row >= task_.rows.end || column >= task_.columns.end) return;
    Epilogue of_row = epilogue_;
    if (is_partial_) {
      of_row.dst = of_row.dst.from(row);
    } else {
      of_row = job_.at_row(of_row, row);
    }
    of_row.finish(column, task_.columns.end, sums);
  }

 private:
  const Job& job_;
  const Task& task_;
  bool is_partial_;
  Epilogue epilogue_;
};

}  // namespace tenon::detail::cuda::tiles
