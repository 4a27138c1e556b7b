#include "common/math/formulas.h"
#include "common/ops/optimizer/sparse_optimizer.h"
#include "cuda/device/teams.cuh"
#include "cuda/engines/ranking/radix_sort.h"
#include "cuda/engines/segments/summaries.cuh"

// The index is sorted, stably, which makes the entries of each row a run of neighbours. The engine
// of engines/segments/summaries.cuh adds the gradients of each run, and shares out a long one. A
// team then updates each row that is named. There are no atomics, so the bits are the same on every
// run.

namespace tenon::detail {
namespace cuda {
namespace {

/// An entry that names no row, or is part of a failed call, gets the number of rows as its key.
template <class W>
__global__ void __launch_bounds__(kThreads)
    name_rows_kernel(IndexArray index, int64_t entries, int64_t rows, Bounds bounds,
                     const Failures* failures, const __grid_constant__ StepScalars scalars,
                     KeyPairs pairs, Coefficients<W>* k) {
  const bool is_idle = failures->any() || scalars.skips();
  for (int64_t i = thread_in_grid(); i < entries; i += grid_threads()) {
    const int64_t row = wrapped(index[i], rows, bounds);
    pairs.start(i, is_idle || !is_inside(row, rows) ? rows : row);
  }
  if (thread_in_grid() != 0) return;
  *k = sparse_coefficients<W>(scalars);
  scalars.count_step(failures->any());
}

/// The runs of the sorted entries, as segments. Each has the number of its first entry, and the
/// other numbers are empty.
struct EntryRuns {
  KeyPairs pairs;
  int64_t count, rows;

  __device__ bool starts_run(int64_t i) const {
    return pairs.key(i) < static_cast<uint64_t>(rows) &&
           (i == 0 || pairs.key(i - 1) != pairs.key(i));
  }

  __device__ RowRange operator[](int64_t i) const {
    if (!starts_run(i)) return {};
    if (i + 1 == count || pairs.key(i + 1) != pairs.key(i)) return {i, i + 1};
    return {
        i, i + count_while(count - i, [&](int64_t j) { return pairs.key(i + j) == pairs.key(i); })};
  }

  __device__ bool is_within_one(int64_t first, int64_t last) const {
    return pairs.key(first) == pairs.key(last);
  }
};

template <class W>
struct RunSums {
  using Summary = Sums<W, 1>;

  EntryRuns segments;
  ConstArray grads;
  int64_t width;
  Quad<Summary>* sums;  // [entries, quads]

  __device__ Quad<Summary>& sum_of(int64_t run, int64_t column) const {
    return sums[run * ceil_div(width, kQuad) + column / kQuad];
  }

  __device__ Quad<Summary> of_row(int64_t entry, Slot columns) const {
    return same_bits<Quad<Summary>>(
        load_either<QuadFormat<W>>(grads, in_row(columns, segments.pairs.positions[entry], width)));
  }
  __device__ void finish(int64_t run, RowRange entries, Slot columns,
                         const Quad<Summary>& total) const {
    if (!entries.empty()) sum_of(run, columns.at) = total;
  }
};

struct Tables {
  Array weights, momenta, variances;
  SparseUpdate::Method method;
};

template <class W>
__global__ void __launch_bounds__(kThreads)
    update_rows_kernel(const __grid_constant__ RunSums<W> runs, const Tables tables,
                       const Coefficients<W>* coefficients, Team team) {
  using enum SparseUpdate::Method;
  using F = QuadFormat<W>;
  const Coefficients<W> k = *coefficients;
  const int64_t teams = team.per_block();
  for (int64_t first = blockIdx.x * teams; first < runs.segments.count;
       first += gridDim.x * teams) {
    const int64_t run = first + team.index();
    const bool exists = run < runs.segments.count && runs.segments.starts_run(run);
    const int64_t row = exists ? static_cast<int64_t>(runs.segments.pairs.key(run)) : 0;
    const auto for_each_quad = [&](const auto& f) {
      for (int64_t at = int64_t{team.member()} * kQuad; exists && at < runs.width;
           at += int64_t{team.size} * kQuad)
        f(Slot{row * runs.width + at, lanes_within<kQuad>(at, runs.width)},
          same_bits<Quad<W>>(runs.sum_of(run, at)));
    };
    W of_row = 0;
    if (tables.method == row_wise_adagrad) {
      for_each_quad([&](Slot /*slot*/, const Quad<W>& grad) {
        for (const W sum : grad.lanes)
          of_row += (sum * k.grad_scale) * (sum * k.grad_scale) / static_cast<W>(runs.width);
      });
      // The leader alone reads the old variance, since it is about to write it.
      of_row = warp_sum(exists && team.leads() ? of_row + tables.variances.get<W>(row) : of_row,
                        team.size);
      if (exists && team.leads()) tables.variances.set(row, of_row);
    }
    const bool has_variances = tables.method == adagrad || tables.method == adam;
    for_each_quad([&](Slot slot, const Quad<W>& grad) {
      Quad<W> w = load_either<F>({tables.weights.data, tables.weights.dtype}, slot);
      Quad<W> m =
          tables.method == adam ? F::load({tables.momenta.data, dtype_of<W>}, slot) : Quad<W>{};
      Quad<W> v = has_variances ? F::load({tables.variances.data, dtype_of<W>}, slot)
                                : splat<kQuad>(of_row);
#pragma unroll
      for (int i = 0; i < kQuad; ++i) {
        const W g = grad[i] * k.grad_scale;
        if (tables.method == sgd) {
          w[i] -= k.step_size * g;
        } else if (tables.method == adam) {
          scalar::adamw_step(k, grad[i], w[i], m[i], v[i]);
        } else {
          if (has_variances) v[i] += g * g;
          scalar::adagrad_step(k, g, w[i], v[i]);
        }
      }
      store_either<F>(tables.weights, slot, w);
      if (tables.method == adam) F::store(tables.momenta, slot, m);
      if (has_variances) F::store(tables.variances, slot, v);
    });
  }
}

struct SparseStepScratch {
  static const char* declines(const SparseUpdate& problem) {
    return RadixSort::declines(problem.entries);
  }

  FailureScratch failures;
  RadixSort sort;
  SpanSummaries spans;
  void *sums, *coefficients;

  SparseStepScratch(const SparseUpdate& problem, const Device& device, Arena& arena)
      : failures(problem, device, arena),
        sort(problem.entries, bits_for(problem.rows), gpu_of(device), arena),
        spans(problem.entries, problem.width, size_of(problem.dtype), arena),
        sums(arena.take<std::array<std::byte, kQuad>>(problem.entries * size_of(problem.dtype),
                                                      ceil_div(problem.width, kQuad))),
        coefficients(arena.take<Coefficients<double>>(1)) {}
};

template <class W>
void update_rows(const CudaDevice& gpu, const SparseUpdate& problem,
                 const Tensors<SparseAdam>& tensors, SparseStepScratch scratch) {
  const OutputsOf<SparseAdam>& out = tensors.out;
  const IndexArray index(tensors.in.index);
  auto* const k = static_cast<Coefficients<W>*>(scratch.coefficients);
  Failures* const failures = scratch.failures.cleared(gpu);
  copy_tables(gpu, tensors);
  check_on_device(gpu, {problem.rule, index, gpu.fault_sink()}, problem.entries, &failures->values);
  launch(gpu, name_rows_kernel<W>, grid_for(gpu, std::max<int64_t>(problem.entries, 1)), index,
         problem.entries, problem.rows, problem.rule.bounds, failures,
         StepScalars(problem, SparseUpdate::scalars_in(tensors.in), out.new_step),
         scratch.sort.pairs(), k);
  if (problem.width == 0) return;
  scratch.sort.run();
  const RunSums<W> runs{{scratch.sort.pairs(), problem.entries, problem.rows},
                        tensors.in.grads,
                        problem.width,
                        static_cast<Quad<Sums<W, 1>>*>(scratch.sums)};
  summarize_segments(gpu, scratch.spans, runs);
  const Team team{power_of_two_for(ceil_div(problem.width, kQuad), kWarp)};
  launch(gpu, update_rows_kernel<W>, grid_for(gpu, problem.entries, kThreads / team.size), runs,
         {out.new_weights, out.new_momenta, out.new_variances, problem.method}, k, team);
}

template <class Op>
void sparse_step(const Call<Op>& call) {
  const auto run = call.problem.dtype == DType::f32 ? update_rows<float> : update_rows<double>;
  run(gpu_of(call.device), call.problem, Tensors<SparseAdam>(call),
      call.template scratch<SparseStepScratch>());
}

template <class Op>
constexpr Kernel<Op> kSparseStepKernels[] = {{"cuda.sorted_rows", kSparseUpdatePacking,
                                              decline_if<Op, SparseStepScratch::declines>,
                                              reserve<SparseStepScratch>, sparse_step<Op>}};

}  // namespace
}  // namespace cuda

template <>
KernelTable<SparseSgd> kernel_table<SparseSgd, Backend::cuda>() {
  return cuda::kSparseStepKernels<SparseSgd>;
}

template <>
KernelTable<SparseAdagrad> kernel_table<SparseAdagrad, Backend::cuda>() {
  return cuda::kSparseStepKernels<SparseAdagrad>;
}

template <>
KernelTable<SparseAdam> kernel_table<SparseAdam, Backend::cuda>() {
  return cuda::kSparseStepKernels<SparseAdam>;
}

}  // namespace tenon::detail
