#include "common/ops/sparse/segment.h"
#include "cuda/device/quick_math.cuh"
#include "cuda/device/teams.cuh"
#include "cuda/engines/segments/summaries.cuh"

// The operators on segments take one or both of two steps. The first summarises each column of each
// segment, on the engine of engines/segments/summaries.cuh. The second spreads a value for each
// segment over its rows, with a thread for every four columns of every row. Neither depends on how
// long the segments are to keep the GPU busy.

namespace tenon::detail {
namespace cuda {
namespace {

/// What every job knows.
template <class W>
struct RaggedJob {
  Segments segments;
  int64_t width;

  __device__ Quad<W> load(ConstArray array, int64_t row, Slot columns) const {
    return load_either<QuadFormat<W>>(array, in_row(columns, row, width));
  }
  __device__ void store(Array array, int64_t row, Slot columns, const Quad<W>& values) const {
    store_either<QuadFormat<W>>(array, in_row(columns, row, width), values);
  }
};

/// The values `f(lane)`.
template <class F>
__device__ auto quad_of(const F& f) {
  Quad<decltype(f(0))> values;
#pragma unroll
  for (int i = 0; i < kQuad; ++i) values[i] = f(i);
  return values;
}

template <class W>
struct SegmentSums : RaggedJob<W> {
  using Summary = Sums<W, 1>;

  ConstArray src;
  Array dst;
  bool is_mean;

  __device__ Quad<Summary> of_row(int64_t row, Slot columns) const {
    const Quad<W> x = this->load(src, row, columns);
    return quad_of([&](int i) { return Summary{{x[i]}}; });
  }
  __device__ void finish(int64_t segment, RowRange rows, Slot columns,
                         const Quad<Summary>& total) const {
    const W count = is_mean && !rows.empty() ? static_cast<W>(rows.size()) : 1;
    this->store(dst, segment, columns, quad_of([&](int i) { return total[i].of[0] / count; }));
  }
};

template <class W>
struct SegmentMaxima : RaggedJob<W> {
  struct Summary {
    W value = 0;
    int64_t row = -1;

    __device__ void merge(const Summary& later) {
      if (row < 0 || later.value > value || (std::isnan(later.value) && !std::isnan(value)))
        *this = later;
    }
  };

  ConstArray src;
  Array dst;
  int64_t* index;
  W sign;  // A minimum is the maximum of the negated values.

  __device__ Quad<Summary> of_row(int64_t row, Slot columns) const {
    const Quad<W> x = this->load(src, row, columns);
    return quad_of([&](int i) { return Summary{x[i] * sign, row}; });
  }
  __device__ void finish(int64_t segment, RowRange rows, Slot columns,
                         const Quad<Summary>& best) const {
    this->store(dst, segment, columns,
                quad_of([&](int i) { return rows.empty() ? 0 : best[i].value * sign; }));
#pragma unroll
    for (int i = 0; i < kQuad; ++i) {
      if (index != nullptr && columns.has(i))
        index[segment * this->width + columns.at + i] = best[i].row;
    }
  }
};

template <class W>
struct ReductionGradient : RaggedJob<W> {
  ConstArray grad_dst;
  const int64_t* index;
  bool is_mean;

  __device__ Quad<W> spread(int64_t segment, int64_t row, Slot columns) const {
    const Quad<W> grad = this->load(grad_dst, segment, columns);
    const W count = is_mean ? static_cast<W>(this->segments[segment].size()) : 1;
    return quad_of([&](int i) {
      const bool takes = index == nullptr ||
                         (columns.has(i) && index[segment * this->width + columns.at + i] == row);
      return takes ? grad[i] / count : 0;
    });
  }
};

/// A job that takes both steps keeps its summaries between them.
template <class W, class S>
struct TwoStepJob : RaggedJob<W> {
  using Summary = S;

  void* totals;

  __device__ Quad<S>& total_of(int64_t segment, Slot columns) const {
    return static_cast<Quad<S>*>(
        totals)[segment * ceil_div(this->width, kQuad) + columns.at / kQuad];
  }
  __device__ void finish(int64_t segment, RowRange /*rows*/, Slot columns,
                         const Quad<S>& total) const {
    total_of(segment, columns) = total;
  }
};

template <class W>
struct LogSum {
  using Fold = scalar::quick::Fold<Reduce::Mode::log_sum_exp, W>;
  Fold fold = Fold::of_nothing();

  __device__ void merge(const LogSum& other) { fold.merge(other.fold); }
};

template <class W>
struct EdgeSoftmax : TwoStepJob<W, LogSum<W>> {
  ConstArray src;

  __device__ Quad<LogSum<W>> of_row(int64_t row, Slot columns) const {
    const Quad<W> x = this->load(src, row, columns);
    return quad_of([&](int i) { return LogSum<W>{{x[i], 1}}; });
  }
  __device__ Quad<W> spread(int64_t segment, int64_t row, Slot columns) const {
    const Quad<W> x = this->load(src, row, columns);
    const Quad<LogSum<W>> all = this->total_of(segment, columns);
    // As in Softmax, an infinite maximum makes the whole column NaN.
    return quad_of([&](int i) {
      return scalar::quick::decay(x[i] - all[i].fold.value) /
             (all[i].fold.scale + all[i].fold.value * 0);
    });
  }
};

template <class W>
struct EdgeSoftmaxGradient : TwoStepJob<W, Sums<W, 1>> {
  ConstArray grad_dst, dst;

  __device__ Quad<Sums<W, 1>> of_row(int64_t row, Slot columns) const {
    const Quad<W> grad = this->load(grad_dst, row, columns);
    const Quad<W> y = this->load(dst, row, columns);
    return quad_of([&](int i) { return Sums<W, 1>{{grad[i] * y[i]}}; });
  }
  __device__ Quad<W> spread(int64_t segment, int64_t row, Slot columns) const {
    const Quad<W> grad = this->load(grad_dst, row, columns);
    const Quad<W> y = this->load(dst, row, columns);
    const Quad<Sums<W, 1>> shift = this->total_of(segment, columns);
    return quad_of([&](int i) { return y[i] * (grad[i] - shift[i].of[0]); });
  }
};

template <class Job>
__global__ void __launch_bounds__(kThreads)
    spread_kernel(const __grid_constant__ Job job, const QuadTasks tasks, Array dst) {
  tasks.for_each([&](int64_t row, Slot columns) {
    const int64_t segment = job.segments.holding(row);
    using Values = decltype(job.spread(segment, row, columns));
    job.store(dst, row, columns,
              job.segments.is_margin(segment) ? Values{} : job.spread(segment, row, columns));
  });
}

template <class Job>
void spread(const CudaDevice& gpu, const Job& job, const TensorND& dst) {
  const QuadTasks tasks(job.segments.rows, job.width);
  launch(gpu, spread_kernel<Job>, tasks.grid(gpu), job, tasks, dst);
}

struct RaggedScratch {
  FailureScratch failures;
  SpanSummaries spans;
  void* totals;

  template <class Op>
  RaggedScratch(const Problem<Op>& problem, const Device& device, Arena& arena)
      : failures(problem, device, arena),
        spans(std::is_same_v<Op, SegmentReduceBackward> ? 0 : problem.segments.rows, problem.width,
              sizeof(SegmentMaxima<double>::Summary), arena),
        totals(arena.take<std::array<std::byte, 2 * kQuad>>(
            is_one_of<Op, SegmentSoftmax, SegmentSoftmaxBackward> ? problem.segments.count : 0,
            ceil_div(problem.width, kQuad) * size_of(wide_dtype(problem.dtype)))) {}
};

template <class W>
void run_on(const Call<SegmentReduce>& call, const RaggedJob<W>& job,
            const RaggedScratch& scratch) {
  using enum SegmentReduce::Mode;
  const CudaDevice& gpu = gpu_of(call.device);
  const SegmentReduce::Mode mode = call.param.mode;
  if (!picks_a_row(mode))
    return summarize_segments(gpu, scratch.spans,
                              SegmentSums<W>{job, call.in.src, call.out.dst, mode == mean});
  summarize_segments(
      gpu, scratch.spans,
      SegmentMaxima<W>{job, call.in.src, call.out.dst, data_of<int64_t>(call.out.index),
                       mode == max ? W{1} : W{-1}});
}

template <class W>
void run_on(const Call<SegmentReduceBackward>& call, const RaggedJob<W>& job,
            const RaggedScratch& /*scratch*/) {
  spread(gpu_of(call.device),
         ReductionGradient<W>{job, call.in.grad_dst, data_of<int64_t>(call.in.index),
                              call.param.mode == SegmentReduce::Mode::mean},
         call.out.grad_src);
}

template <class W>
void run_on(const Call<SegmentSoftmax>& call, const RaggedJob<W>& job,
            const RaggedScratch& scratch) {
  const EdgeSoftmax<W> softmax{{job, scratch.totals}, call.in.src};
  summarize_segments(gpu_of(call.device), scratch.spans, softmax);
  spread(gpu_of(call.device), softmax, call.out.dst);
}

template <class W>
void run_on(const Call<SegmentSoftmaxBackward>& call, const RaggedJob<W>& job,
            const RaggedScratch& scratch) {
  const EdgeSoftmaxGradient<W> gradient{{job, scratch.totals}, call.in.grad_dst, call.in.dst};
  summarize_segments(gpu_of(call.device), scratch.spans, gradient);
  spread(gpu_of(call.device), gradient, call.out.grad_src);
}

template <class Op>
void run_ragged(const Call<Op>& call) {
  const CudaDevice& gpu = gpu_of(call.device);
  const Ragged& problem = call.problem;
  const auto scratch = call.template scratch<RaggedScratch>();
  const Segments segments = checked_on_device(gpu, problem.segments, problem.rule,
                                              &scratch.failures.cleared(gpu)->indptr);
  visit_wide(problem.dtype, [&]<class W>(W) {
    run_on(call, RaggedJob<W>{segments, problem.width}, scratch);
  });
}

template <class Op>
constexpr Kernel<Op> kRaggedKernels[] = {
    {"cuda.spans", kRaggedPacking, nullptr, reserve<RaggedScratch>, run_ragged<Op>}};

}  // namespace
}  // namespace cuda

template <>
KernelTable<SegmentReduce> kernel_table<SegmentReduce, Backend::cuda>() {
  return cuda::kRaggedKernels<SegmentReduce>;
}

template <>
KernelTable<SegmentReduceBackward> kernel_table<SegmentReduceBackward, Backend::cuda>() {
  return cuda::kRaggedKernels<SegmentReduceBackward>;
}

template <>
KernelTable<SegmentSoftmax> kernel_table<SegmentSoftmax, Backend::cuda>() {
  return cuda::kRaggedKernels<SegmentSoftmax>;
}

template <>
KernelTable<SegmentSoftmaxBackward> kernel_table<SegmentSoftmaxBackward, Backend::cuda>() {
  return cuda::kRaggedKernels<SegmentSoftmaxBackward>;
}

}  // namespace tenon::detail
