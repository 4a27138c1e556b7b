#pragma once

#include "cuda/device/vectors.cuh"
#include "cuda/engines/segments/segments.cuh"

// The method of segments.cuh, for folds that are more than a sum of rows. What is folded is a
// summary, as in device/teams.cuh, and a thread keeps one for each of four adjacent columns. The
// work is described by a job, which is a struct with these members:
//
//   using Summary = ...;    a default one stands for nothing
//   auto segments;          has `count`, `operator[]` and `is_within_one`, as Segments does
//   Quad<Summary> of_row(int64_t row, Slot columns) const;
//   void finish(int64_t segment, RowRange rows, Slot columns, const Quad<Summary>&) const;

namespace tenon::detail::cuda {

inline constexpr int kQuad = 4;

/// A value for each of a thread's columns.
template <class T>
using Quad = Pack<T, kQuad>;

/// For `load_either` and `store_either`, which then take any dtype that is computed as W.
template <class W>
using QuadFormat = Format<W, kQuad>;

/// The same columns, in one row of a row-major matrix.
__device__ inline Slot in_row(Slot columns, int64_t row, int64_t width) {
  return {row * width + columns.at, columns.lanes};
}

/// Gives each thread one quad of columns of one row, with neighbours taking neighbouring quads.
class QuadTasks {
 public:
  QuadTasks(int64_t rows, int64_t width)
      : width_(width),
        count_(rows * ceil_div(width, kQuad)),
        quads_(std::max<int64_t>(ceil_div(width, kQuad), 1)) {}

  Grid grid(const CudaDevice& gpu) const { return grid_for(gpu, count_); }

  /// Calls `f(row, columns)` for this thread's tasks.
  template <class F>
  __device__ void for_each(const F& f) const {
    for (int64_t task = thread_in_grid(); task < count_; task += grid_threads()) {
      auto row = static_cast<uint64_t>(task);
      const auto column = static_cast<int64_t>(quads_.split(row)) * kQuad;
      f(static_cast<int64_t>(row), Slot{column, lanes_within<kQuad>(column, width_)});
    }
  }

 private:
  int64_t width_, count_;
  Divider<uint64_t> quads_;
};

/// The summaries of the spans of a sequence.
struct SpanSummaries {
  int64_t places, width;
  Partials partials;

  SpanSummaries(int64_t its_places, int64_t its_width, int64_t summary_bytes, Arena& arena)
      : places(its_places),
        width(its_width),
        partials(places, ceil_div(width, kQuad), kQuad * summary_bytes, arena) {}

  template <class Summary>
  __device__ Quad<Summary>& at(int level, int64_t span, Slot columns) const {
    return static_cast<Quad<Summary>*>(
        partials.levels[level - 1])[span * ceil_div(width, kQuad) + columns.at / kQuad];
  }

  /// Merges pieces first..stop-1 of one level into `total`. Those of level 0 are rows.
  template <class Job, class Summary>
  __device__ void merge(const Job& job, int level, int64_t first, int64_t stop, Slot columns,
                        Quad<Summary>& total) const {
#pragma unroll 2
    for (int64_t i = first; i < stop; ++i) {
      const Quad<Summary> next =
          level == 0 ? job.of_row(i, columns) : at<Summary>(level, i, columns);
#pragma unroll
      for (int j = 0; j < kQuad; ++j) total[j].merge(next[j]);
    }
  }
};

template <class Job>
__global__ void __launch_bounds__(kThreads)
    span_kernel(const __grid_constant__ Job job, const __grid_constant__ SpanSummaries spans,
                int level, const QuadTasks tasks) {
  using Summary = typename Job::Summary;
  const int shift = Partials::kBits * level;
  tasks.for_each([&](int64_t span, Slot columns) {
    if (!job.segments.is_within_one(span << shift, ((span + 1) << shift) - 1)) return;
    Quad<Summary> total{};
    spans.merge(job, level - 1, span << Partials::kBits, (span + 1) << Partials::kBits, columns,
                total);
    spans.at<Summary>(level, span, columns) = total;
  });
}

template <class Job>
__global__ void __launch_bounds__(kThreads)
    segment_kernel(const __grid_constant__ Job job, const __grid_constant__ SpanSummaries spans,
                   const QuadTasks tasks) {
  tasks.for_each([&](int64_t segment, Slot columns) {
    const RowRange rows = job.segments[segment];
    Quad<typename Job::Summary> total{};
    for_each_piece_run(rows.begin, rows.end, [&](int level, int64_t first, int64_t stop) {
      spans.merge(job, level, first, stop, columns, total);
    });
    job.finish(segment, rows, columns, total);
  });
}

/// Enqueues summarising every segment.
template <class Job>
void summarize_segments(const CudaDevice& gpu, const SpanSummaries& spans, const Job& job) {
  for (int level = 1; level <= Partials::kLevels; ++level) {
    const QuadTasks tasks(spans.places >> Partials::kBits * level, spans.width);
    launch(gpu, span_kernel<Job>, tasks.grid(gpu), job, spans, level, tasks);
  }
  const QuadTasks tasks(job.segments.count, spans.width);
  launch(gpu, segment_kernel<Job>, tasks.grid(gpu), job, spans, tasks);
}

}  // namespace tenon::detail::cuda
