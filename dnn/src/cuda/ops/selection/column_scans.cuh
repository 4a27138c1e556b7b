#pragma once

#include "common/dispatch/arena.h"
#include "cuda/engines/rows/columns.cuh"
#include "cuda/ops/selection/scan_jobs.cuh"

// The scan of lines that lie side by side in memory, which blocks share as engines/rows/columns.cuh
// says. A block goes down its columns in steps. In each, a thread takes a run: a few consecutive
// rows of one column, which it scans in registers. So only one total for each run passes between
// threads. Elements are read once, or twice where the columns are so few that they are cut into
// parts.

namespace tenon::detail::cuda {

inline constexpr int kLongestRun = 16;

/// A run that has been loaded and scanned by itself.
template <class AnyJob>
struct ScannedRun {
  using Job = AnyJob;
  using Summary = typename Job::Summary;
  static constexpr int kCount = sizeof(Summary) == 4 ? kLongestRun : kLongestRun / 2;

  Summary values[kCount], total{};

  __device__ ScannedRun(const Job& job, const ScanPlaces& at) {
    job.load(at, values);
#pragma unroll
    for (Summary& value : values) {
      const Summary before = total;
      total = followed_by(total, value);
      value = job.order.exclusive ? before : total;
    }
  }

  /// `base` stands for all that comes before the run.
  __device__ void store(const Job& job, const ScanPlaces& at, Summary base) {
#pragma unroll
    for (Summary& value : values) value = followed_by(base, value);
    job.store(at, values);
  }
};

/// The same for a product of floats of up to 32 bits. Four of those cannot leave the range of f64,
/// so the costly RunningProduct is needed only once for each group of four.
struct NarrowProductRun {
  using Job = TensorScan<float>;
  using Summary = RunningProduct<double>;
  static constexpr int kCount = kLongestRun, kGroup = 4;

  float values[kCount];
  Summary total{};

  __device__ NarrowProductRun(const Job& job, const ScanPlaces& at) {
    job.load(at, values);
#pragma unroll
    for (int first = 0; first < kCount; first += kGroup)
      total = followed_by(total, of_group(first));
  }

  __device__ void store(const Job& job, const ScanPlaces& at, Summary base) const {
    float results[kCount];
#pragma unroll
    for (int first = 0; first < kCount; first += kGroup) {
      // From 2^1000 or 2^-1000, no group brings a result back into the range of f32.
      const int64_t exponent = static_cast<int>(std::clamp(base.exponent, -1000.0, 1000.0));
      const double scale = base.fraction * same_bits<double>((exponent + 1023) << 52);
      double product = 1;
#pragma unroll
      for (int k = first; k < first + kGroup; ++k) {
        const double before = product;
        product *= values[k];
        results[k] = static_cast<float>(scale * (job.order.exclusive ? before : product));
      }
      base = followed_by(base, of_group(first));
    }
    job.store(at, results);
  }

 private:
  __device__ Summary of_group(int first) const {
    double product = 1;
#pragma unroll
    for (int k = first; k < first + kGroup; ++k) product *= values[k];
    return Summary(product);
  }
};

/// A scan of one value from each of the threads that share a column. The whole block calls it. The
/// first of those threads does the work, in shared memory with room for two values from each.
template <class S>
__device__ Scan<S> scan_down(const ColumnPlan& plan, S value) {
  if (plan.down == 1) return {S{}, value};
  S* const given = dynamic_shared<S>() + plan.place();
  S* const scanned = given + block_threads();
  const int own = plan.member() * plan.across;
  given[own] = value;
  __syncthreads();
  if (own == 0) {
    S total{};
#pragma unroll 4
    for (int i = 0; i < block_threads(); i += plan.across)
      scanned[i] = total = followed_by(total, given[i]);
  }
  __syncthreads();
  Scan<S> scan{S{}, scanned[block_threads() - plan.across]};
  if (own > 0) scan.before = scanned[own - plan.across];
  return scan;
}

/// `of_parts` is [parts, lines], and holds the total of each part.
template <class Run, class S = typename Run::Summary>
__global__ void __launch_bounds__(kMostColumnThreads, sizeof(S) == 4 ? 2 : 1)
    scan_columns_kernel(const __grid_constant__ typename Run::Job job,
                        const __grid_constant__ ColumnPlan plan, ColumnPhase phase, S* of_parts) {
  constexpr int kCount = Run::kCount;
  const ColumnShare share = plan.share();
  Total<S> total{};
  if (phase == ColumnPhase::rewrite) {
    const int each = (share.part + plan.down - 1) / plan.down;
    const int end = std::min((plan.member() + 1) * each, share.part);
    S earlier{};
    for (int part = plan.member() * each; part < end; ++part)
      earlier = followed_by(earlier, of_parts[part * plan.columns + share.column]);
    total = scan_down(plan, earlier).total;
  }
  const int step = plan.down * kCount;
  const int64_t own = share.first_row + plan.member() * kCount;
  ScanPlaces at = job.order.template places<kCount>(share.column, own, 1);
  for (int first = 0; first < share.rows; first += step) {
    at.count = share.exists ? std::min(share.rows - first - plan.member() * kCount, kCount) : 0;
    Run run(job, at);
    const Scan<S> scan = scan_down(plan, run.total);
    if (phase != ColumnPhase::summarize)
      run.store(job, at, followed_by(static_cast<S>(total), scan.before));
    total = followed_by(total, static_cast<Total<S>>(scan.total));
    at.offset += step * at.stride;
    at.starts_line = false;
  }
  if (phase == ColumnPhase::summarize && share.exists && plan.member() == 0)
    of_parts[share.part * plan.columns + share.column] = static_cast<S>(total);
}

/// The plan of `scan_columns`, and its workspace.
template <class S>
struct ScanColumns {
  ColumnPlan plan;
  S* of_parts;

  ScanColumns(const Scanning& problem, const Device& device, Arena& arena)
      : plan(problem.lines.count(), problem.lines.length, kWarp, kLongestRun, gpu_of(device)),
        of_parts(arena.take<S>(plan.parts > 1 ? plan.parts : 0, plan.columns)) {}
};

inline const char* unsuited_to_columns(const Scanning& problem) {
  return ColumnPlan::declines(problem.lines, 8);
}

template <class Run, class S>
void scan_columns(const CudaDevice& gpu, const typename Run::Job& job,
                  const ScanColumns<S>& columns) {
  columns.plan.for_each_phase([&](ColumnPhase phase) {
    launch(gpu, scan_columns_kernel<Run>, columns.plan.grid(2 * sizeof(S)), job, columns.plan,
           phase, columns.of_parts);
  });
}

}  // namespace tenon::detail::cuda
