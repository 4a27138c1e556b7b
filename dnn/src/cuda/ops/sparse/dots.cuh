#pragma once

#include "cuda/device/teams.cuh"
#include "cuda/device/vectors.cuh"

// Many dot products of short rows. A team of up to a warp takes each, so that its loads coalesce
// and its sum needs only shuffles. A job says where the rows are, with these members:
//
//   ConstArray a, b;
//   int64_t length;
//   DotRows rows_of(int64_t i) const;

namespace tenon::detail::cuda {

/// The offsets of the rows of one product. If they do not exist, it is 0.
struct DotRows {
  bool exist = false;
  int64_t of_a = 0, of_b = 0;
};

template <class T, class Job>
__global__ void __launch_bounds__(kThreads)
    dots_kernel(const __grid_constant__ Job job, int64_t count, Team team, Array dst) {
  using F = Format<T>;
  const int64_t teams = team.per_block();
  for (int64_t first = blockIdx.x * teams; first < count; first += gridDim.x * teams) {
    const int64_t i = first + team.index();
    const DotRows rows = i < count ? job.rows_of(i) : DotRows();
    typename F::W sum = 0;
    for (int64_t at = team.member() * F::kLanes; rows.exist && at < job.length;
         at += team.size * F::kLanes) {
      const unsigned lanes = lanes_within<F::kLanes>(at, job.length);
      const typename F::Raw raw = F::fetch(job.a, {rows.of_a + at, lanes});
      const typename F::Values y = F::load(job.b, {rows.of_b + at, lanes});
      const typename F::Values x = F::unpack(raw, job.a.dtype);
#pragma unroll
      for (int j = 0; j < F::kLanes; ++j) sum += x[j] * y[j];
    }
    sum = warp_sum(sum, team.size);
    if (i < count && team.leads()) dst.set(i, sum);
  }
}

/// Enqueues a product for each element of a contiguous `dst`.
template <class Job>
void run_dots(const CudaDevice& gpu, const Job& job, const TensorND& dst) {
  visit_stored(job.a.dtype, [&]<class T>(T) {
    const Team team{power_of_two_for(ceil_div(job.length, 2 * Format<T>::kLanes), kWarp)};
    const int64_t count = dst.layout.numel();
    launch(gpu, dots_kernel<T, Job>, grid_for(gpu, count, kThreads / team.size), job, count, team,
           dst);
  });
}

}  // namespace tenon::detail::cuda
