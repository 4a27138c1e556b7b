#pragma once

#include "common/math/numbers.h"
#include "cuda/device/primitives.cuh"

// Reductions across threads. What is reduced is a summary: a small plain struct S that stands for
// some elements, such as their sum, or their count, mean and variance. Its `void merge(const S&)`
// makes it stand for another summary's elements too.
//
// Each thread first summarises its own elements in registers. The threads that share a result, a
// team, then merge their summaries as a tree: by shuffles within a warp, and through shared memory
// between warps. The shape of the tree depends only on the team's size, so floats round the same
// way on every run, which they would not with atomics. Where several blocks contribute to a result,
// they store their summaries, and `merge_terms` joins those in another launch.

namespace tenon::detail::cuda {

/// A group of adjacent threads of a block that work on one result. Its size is a power of two. A
/// thread's place in it is its `member()` number, and member 0 leads.
struct Team {
  int size;

  __device__ int member() const { return thread_in_block() & (size - 1); }
  __device__ bool leads() const { return member() == 0; }
  /// Which of its block's teams this is, and how many there are.
  __device__ int index() const { return thread_in_block() >> (__ffs(size) - 1); }
  __device__ int per_block() const { return block_threads() >> (__ffs(size) - 1); }
};

/// Merges the summaries of each aligned group of `width` lanes. Every lane of the warp calls it.
/// Both lanes of a pair merge the higher one's summary into the lower one's, so the whole group
/// ends with the same bits even if `merge` is not commutative.
template <class S>
__device__ S warp_merge(S own, int width) {
  using Word = std::conditional_t<sizeof(S) % 8 == 0, uint64_t, uint32_t>;
#pragma unroll 1
  for (int step = 1; step < width; step *= 2) {
    auto words = same_bits<std::array<Word, sizeof(S) / sizeof(Word)>>(own);
#pragma unroll
    for (Word& word : words) word = __shfl_xor_sync(kAllLanes, word, step);
    S other = same_bits<S>(words);
    if ((lane() & step) != 0) std::swap(own, other);
    own.merge(other);
  }
  return own;
}

/// Merges the summaries of a team, and returns the result to all its members. The team must be at
/// most a warp, or else the whole block. Every thread of the block calls it. `of_warps` is shared
/// memory with room for an S from each warp.
template <class S>
__device__ S team_merge(S own, Team team, S* of_warps) {
  own = warp_merge(own, team.size < kWarp ? team.size : kWarp);
  if (team.size <= kWarp) return own;
  const int warps = team.size / kWarp;
  __syncthreads();  // The previous call has read its summaries.
  if (lane() == 0) of_warps[thread_in_block() / kWarp] = own;
  __syncthreads();
  return warp_merge(of_warps[lane() & (warps - 1)], warps);
}

template <class Job>
__global__ void __launch_bounds__(kThreads, 2)
    merge_kernel(const __grid_constant__ Job job, int64_t results, int64_t terms, Team team) {
  using S = decltype(job.nothing());
  auto& of_warps = shared<S[kThreads / kWarp], Job>();
  const int64_t teams = team.per_block();
  for (int64_t first = blockIdx.x * teams; first < results; first += gridDim.x * teams) {
    const int64_t i = first + team.index();
    S total = job.nothing();
    if (i < results) {
#pragma unroll 4
      for (int64_t t = team.member(); t < terms; t += team.size) total.merge(job.term(i, t));
    }
    total = team_merge(total, team, of_warps);
    if (i < results) job.finish(i, total, team);
  }
}

/// Enqueues `results` small reductions of `terms` summaries each, typically to join the partial
/// results of a larger kernel. A team takes each result. The job is a struct that says what to do:
///
///   S nothing() const;                     the summary of no elements
///   S term(int64_t i, int64_t t) const;    summary t of result i
///   void finish(int64_t i, const S& total, Team) const;
///
/// Every member of the team calls `finish`. If that has many values to write, the members can share
/// them out, and passing their number as `writes` makes the team large enough.
template <class Job>
void merge_terms(const CudaDevice& gpu, const Job& job, int64_t results, int64_t terms,
                 int64_t writes = 1) {
  const int wanted = power_of_two_for(ceil_div(std::max(terms, writes), kInFlight), kThreads);
  const Team team{wanted == kThreads ? kThreads : std::min(wanted, kWarp)};
  launch(gpu, merge_kernel<Job>, grid_for(gpu, results, kThreads / team.size), job, results, terms,
         team);
}

/// Summaries in memory, as [terms, results]. A job for `merge_terms` can derive from this, and add
/// only `finish`.
template <class S>
struct StoredTerms {
  S* data;
  int64_t results;

  __device__ S nothing() const { return {}; }
  __device__ S& term(int64_t i, int64_t t) const { return data[t * results + i]; }
};

/// The simplest summary: kCount independent sums.
template <class W, int kCount>
struct Sums {
  W of[kCount] = {};

  __device__ void merge(const Sums& other) {
#pragma unroll
    for (int i = 0; i < kCount; ++i) of[i] += other.of[i];
  }
};

}  // namespace tenon::detail::cuda
