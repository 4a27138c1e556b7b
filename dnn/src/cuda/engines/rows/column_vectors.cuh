#pragma once

#include "common/dispatch/arena.h"
#include "cuda/device/vectors.cuh"
#include "cuda/engines/rows/columns.cuh"

// The counterpart of lines.cuh for an outer axis: it reduces each line to a summary, and then uses
// that to rewrite the line's elements. The lanes of a vector are neighbouring lines here, so every
// access moves 16 bytes, and a thread keeps a summary for each lane. Blocks share the columns of
// such vectors as columns.cuh says.
//
// Nothing is held between the two steps. A thread reads its few rows again, which the cache still
// has unless the columns are thousands long.
//
// The arithmetic is given by an operation, which is a struct with these members:
//
//   using F = ...;          the Format of all the tensors
//   using Summary = ...;    a summary as in teams.cuh, of at most two W
//   using Outcome = ...;    what rewriting needs of a line, in as many bytes
//   static constexpr int kRows;          how many a thread loads at a time
//   std::array<ConstArray, n> inputs;
//   Array output;
//   void add(Summary&, const Pack<W, kRows> (&x)[n], unsigned rows) const;
//   Outcome conclude(const Summary&) const;
//   W result(const Outcome&, const W (&x)[n]) const;
//
// `add` gets some elements of one line from each input. Bit k of `rows` is set if the k-th exists,
// and otherwise that is 0.

namespace tenon::detail::cuda {

/// The plan of a call, and the workspace that its parts need.
struct ColumnVectors {
  int64_t inner;
  Divider<uint64_t> vectors_in_row;
  ColumnPlan plan;
  void* of_parts = nullptr;  ///< [parts, columns, lanes] summaries.

  ColumnVectors(const Lines& lines, DType dtype, const CudaDevice& gpu, Arena& arena)
      : inner(lines.inner),
        vectors_in_row(ceil_div(inner, 16 / size_of(dtype))),
        plan(lines.outer * ceil_div(inner, 16 / size_of(dtype)), lines.length, 8, 16, gpu) {
    const int64_t bytes = 16 / size_of(dtype) * 2 * size_of(wide_dtype(dtype));
    if (plan.parts > 1) of_parts = arena.take<std::byte>(plan.parts * bytes, plan.columns);
  }
};

/// One thread's rows of its column of vectors: every `down`-th of its block's.
template <class Operation>
class ColumnRows {
  using F = typename Operation::F;
  using W = typename F::W;
  using Raw = typename F::Raw;
  static constexpr int kLanes = F::kLanes;
  static constexpr int kRows = Operation::kRows;
  static constexpr int kInputs = std::tuple_size_v<decltype(Operation::inputs)>;

 public:
  __device__ ColumnRows(const ColumnVectors& vectors, const ColumnShare& share,
                        const Operation& operation)
      : operation_(operation), apart_(vectors.plan.down * vectors.inner) {
    const ColumnPlan& plan = vectors.plan;
    auto outer = static_cast<uint64_t>(share.column);
    const auto first = static_cast<int64_t>(vectors.vectors_in_row.split(outer)) * kLanes;
    const int64_t row = static_cast<int64_t>(outer) * plan.length + share.first_row + plan.member();
    first_ = {row * vectors.inner + first, lanes_within<kLanes>(first, vectors.inner)};
    const int left = share.exists ? share.rows - plan.member() : 0;
    count_ = (left + plan.down - 1) >> (__ffs(plan.down) - 1);
    // Deciding this once spares each access the test.
    is_whole_ = apart_ % kLanes == 0;
#pragma unroll
    for (const ConstArray& input : operation.inputs) is_whole_ &= F::is_whole(input.data, first_);
  }

  __device__ void summarize(typename Operation::Summary (&summaries)[kLanes]) const {
#pragma unroll 1
    for (int first = 0; first < count_; first += kRows) {
      Raw raw[kRows][kInputs];
      fetch(first, raw);
      Pack<W, kRows> lines[kLanes][kInputs];
#pragma unroll
      for (int k = 0; k < kRows; ++k) {
#pragma unroll
        for (int j = 0; j < kInputs; ++j) {
          const typename F::Values values = F::unpack(raw[k][j], operation_.output.dtype);
#pragma unroll
          for (int i = 0; i < kLanes; ++i) lines[i][j][k] = values[i];
        }
      }
      const auto add = [&](unsigned rows) {
#pragma unroll
        for (int i = 0; i < kLanes; ++i) operation_.add(summaries[i], lines[i], rows);
      };
      // The common call has a constant mask, and so no tests.
      count_ - first >= kRows ? add((1U << kRows) - 1) : add((1U << (count_ - first)) - 1);
    }
  }

  __device__ void rewrite(const typename Operation::Outcome (&outcomes)[kLanes]) const {
#pragma unroll 1
    for (int first = 0; first < count_; first += kRows) {
      Raw raw[kRows][kInputs];
      fetch(first, raw);
#pragma unroll
      for (int k = 0; k < kRows; ++k) {
        if (first + k >= count_) break;
        typename F::Values values[kInputs];
#pragma unroll
        for (int j = 0; j < kInputs; ++j) values[j] = F::unpack(raw[k][j], operation_.output.dtype);
#pragma unroll
        for (int i = 0; i < kLanes; ++i) {
          W x[kInputs];
#pragma unroll
          for (int j = 0; j < kInputs; ++j) x[j] = values[j][i];
          values[0][i] = operation_.result(outcomes[i], x);
        }
        F::store(operation_.output, slot(first + k), values[0]);
      }
    }
  }

 private:
  __device__ Slot slot(int k) const {
    return {first_.at + k * apart_, k < count_ ? first_.lanes : 0};
  }

  __device__ void fetch(int first, Raw (&raw)[kRows][kInputs]) const {
    const auto fetch_with = [&](const auto& load) {
#pragma unroll
      for (int k = 0; k < kRows; ++k) {
#pragma unroll
        for (int j = 0; j < kInputs; ++j) raw[k][j] = load(operation_.inputs[j], first + k);
      }
    };
    if (!is_whole_)
      return fetch_with([&](ConstArray from, int k) { return F::fetch(from, slot(k)); });
    fetch_with([&](ConstArray from, int k) {
      const auto* const elements = static_cast<const typename F::Element*>(from.data);
      return k < count_ ? *reinterpret_cast<const Raw*>(elements + slot(k).at) : Raw{};
    });
  }

  const Operation& operation_;
  int64_t apart_;
  Slot first_{};
  int count_;
  bool is_whole_;
};

template <class Operation>
__global__ void __launch_bounds__(kMostColumnThreads, 1)
    columns_kernel(const __grid_constant__ ColumnVectors vectors, ColumnPhase phase,
                   const __grid_constant__ Operation operation) {
  using Summary = typename Operation::Summary;
  using Outcome = typename Operation::Outcome;
  constexpr int kLanes = Operation::F::kLanes;
  static_assert(sizeof(Summary) <= 2 * sizeof(typename Operation::F::W));
  const ColumnPlan& plan = vectors.plan;
  const ColumnShare share = plan.share();
  const ColumnRows<Operation> rows(vectors, share, operation);
  const auto stored = [&](int64_t part, int lane) -> Summary& {
    return static_cast<Summary*>(
        vectors.of_parts)[(part * plan.columns + share.column) * kLanes + lane];
  };

  Summary summaries[kLanes];
  if (phase == ColumnPhase::rewrite) {
#pragma unroll 1
    for (int64_t part = plan.member(); part < plan.parts; part += plan.down) {
#pragma unroll
      for (int i = 0; i < kLanes; ++i) summaries[i].merge(stored(part, i));
    }
  } else {
    rows.summarize(summaries);
  }

  // The threads of a column share out its lanes. Each merges all the summaries of its lanes, and
  // leaves the outcome in place of the first.
  const auto posted = [&](int member, int lane) {
    return dynamic_shared<Summary>() + (lane * plan.down + member) * plan.across + plan.place();
  };
#pragma unroll
  for (int i = 0; i < kLanes; ++i) *posted(plan.member(), i) = summaries[i];
  __syncthreads();
#pragma unroll 1
  for (int i = plan.member(); i < kLanes; i += plan.down) {
    Summary total = *posted(0, i);
#pragma unroll 2
    for (int member = 1; member < plan.down; ++member) total.merge(*posted(member, i));
    if (phase != ColumnPhase::summarize) {
      *posted(0, i) = same_bits<Summary>(operation.conclude(total));
    } else if (share.exists) {
      stored(share.part, i) = total;
    }
  }
  if (phase == ColumnPhase::summarize) return;
  __syncthreads();
  Outcome outcomes[kLanes];
#pragma unroll
  for (int i = 0; i < kLanes; ++i) {
    const Summary bits = *posted(0, i);  // Straight from memory, it would be read a byte at a time.
    outcomes[i] = same_bits<Outcome>(bits);
  }
  rows.rewrite(outcomes);
}

template <class Operation>
void run_columns(const CudaDevice& gpu, const ColumnVectors& vectors, const Operation& operation) {
  const Grid grid = vectors.plan.grid(Operation::F::kLanes * sizeof(typename Operation::Summary));
  vectors.plan.for_each_phase([&](ColumnPhase phase) {
    launch(gpu, columns_kernel<Operation>, grid, vectors, phase, operation);
  });
}

}  // namespace tenon::detail::cuda
