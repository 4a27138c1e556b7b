#include "cuda/device/quick_math.cuh"
#include "cuda/device/teams.cuh"
#include "cuda/ops/attention/flash/attention.h"
#include "cuda/ops/attention/flash/dropout.cuh"
#include "cuda/ops/attention/flash/scores.cuh"

namespace tenon::detail::cuda::flash {
namespace {

/// A summary (see teams.cuh) of some keys of a query: their norm, and one sum that it scales.
struct Weighted {
  Norm norm{std::numeric_limits<float>::lowest(), 0};
  float sum = 0;

  /// A sink of -inf is none.
  __device__ static Weighted of_sink(float sink) {
    const float base = std::fmax(sink, std::numeric_limits<float>::lowest());
    return {{base, scalar::quick::decay(sink - base)}, 0};
  }

  __device__ void merge(const Weighted& other) {
    const float base = std::fmax(norm.base, other.norm.base);
    const float fall = scalar::quick::decay(norm.base - base);
    const float other_fall = scalar::quick::decay(other.norm.base - base);
    norm = {base, norm.total * fall + other.norm.total * other_fall};
    sum = sum * fall + other.sum * other_fall;
  }

  __device__ float mean() const { return norm.total == 0 ? 0 : sum / norm.total; }
  /// It is -inf without keys, as the logarithm is.
  __device__ float lse() const { return norm.base + std::log(norm.total); }
};

/// The norm so far of each of a thread's rows. The totals are only this thread's part.
template <class AnyWalk>
struct RunningNorms {
  using Tile = typename AnyWalk::Tile;

  /// A base rises only once a score exceeds it by this much, so most steps rescale nothing. The
  /// weights then reach 245, which costs a float no precision.
  static constexpr float kSlack = 5.5F;

  Norm rows[Tile::kOwnRows];

  __device__ RunningNorms() {
    Tile::for_each_row([&](int i) { rows[i] = Weighted().norm; });
  }

  /// Raises the bases as far as the next scores need, and rescales the sums to match.
  __device__ void make_room(const Tile& scores, typename AnyWalk::Sums& sums) {
    float tops[Tile::kOwnRows];
    bool any_rises = false;
    Tile::for_each_row([&](int i) {
      // A NaN is passed over by the maximum, and ends up in the total.
      tops[i] = scores.at(i, 0);
#pragma unroll
      for (int j = 1; j < Tile::kOwnColumns; ++j) tops[i] = std::fmax(tops[i], scores.at(i, j));
      any_rises |= tops[i] - rows[i].base > kSlack;
    });
    if (__any_sync(kAllLanes, any_rises))
      Tile::for_each_row([&](int i) { raise(i, tops[i], sums); });
  }

  /// Replaces those scores with their weights.
  __device__ void exponentiate(Tile& scores) {
    scores.for_each([&](int i, int /*j*/, float& score) {
      score = scalar::quick::decay(score - rows[i].base);
      rows[i].total += score;
    });
  }

 private:
  /// A row decides for itself, so its bits do not depend on the other queries.
  __device__ void raise(int i, float top, typename AnyWalk::Sums& sums) {
#pragma unroll
    for (int step = 1; step < Tile::kLanesOfRow; step *= 2)
      top = std::fmax(top, __shfl_xor_sync(kAllLanes, top, step));
    const float base = top - rows[i].base > kSlack ? top : rows[i].base;
    const float fall = scalar::quick::decay(rows[i].base - base);
    rows[i] = {base, rows[i].total * fall};
    sums.for_each_in_row(i, [&](int /*j*/, float& sum) { sum *= fall; });
  }
};

/// What the kernel writes: `terms` if it is given, else `parts` if there are several, else the
/// rest.
struct Results {
  Heads dst;
  float* lse;
  Parts parts;
  QueryTerms<float>* terms;
};

/// Row i over all the block's keys. Its `sum` is the factor that the row's sums still lack.
template <class AnyWalk>
__device__ Weighted whole_row(const AnyWalk& walk, int i, Norm running) {
  using Tile = typename AnyWalk::Tile;
  const auto& share = walk.share;
  Weighted row{{running.base, warp_sum(running.total, Tile::kLanesOfRow)},
               walk.problem.kept_factor};
  if (!share.real.has(Tile::row(i))) return {};
  if (walk.problem.sinks.array && share.part == 0) {
    const int head = share.head + share.real.head_of(Tile::row(i));
    row.merge(Weighted::of_sink(walk.problem.template sink_of<float>(head)));
  }
  return row;
}

template <class AnyWalk>
__device__ void write_results(const AnyWalk& walk, const RunningNorms<AnyWalk>& norms,
                              typename AnyWalk::Sums& sums, const Results& results) {
  const auto& share = walk.share;
  const Parts& parts = results.parts;
  const bool is_whole = walk.plan.parts == 1;
  sums.for_each_row([&](int i) {
    const Weighted row = whole_row(walk, i, norms.rows[i]);
    sums.finish_row(i, is_whole ? row.mean() : row.sum);
    if (!share.all.has(sums.row(i))) return;
    const int64_t place = share.part * parts.queries + share.place_of(walk.problem, sums.row(i));
    if (!is_whole) {
      float* const to = parts.sums + place * parts.columns + share.panel * walk.plan.width;
      sums.for_each_in_row(i, [&](int j, float sum) {
        if (j % 2 == 0) store_pack<2>(to + sums.column(j), {{sum, sums.at(i, j + 1)}});
      });
    }
    if (share.panel > 0 || sums.column(0) > 0) return;
    if (results.terms != nullptr) {
      QueryTerms<float>& terms = results.terms[place];
      if (is_coarse(terms.base)) terms = terms.renormalized(row.norm.base, row.norm.total);
    } else if (is_whole) {
      results.lse[place] = row.lse();
    } else {
      parts.norms[place] = row.norm;
    }
  });
  if (is_whole && results.terms == nullptr)
    walk.store(sums, *walk.own_scored(), results.dst, walk.problem.value_width);
}

/// Every thread of the block calls it.
template <class AnyWalk>
__device__ bool has_coarse_lse(const AnyWalk& walk, const QueryTerms<float>* terms) {
  const int i = thread_in_block();
  const bool is_real = i < AnyWalk::kOwn && walk.share.real.has(i);
  const bool found = is_real && is_coarse(terms[walk.share.place_of(walk.problem, i)].base);
  return __syncthreads_or(found ? 1 : 0) != 0;
}

template <class T, int kWidth>
__global__ void __launch_bounds__(kBlockThreads, resident_blocks(Pass::forward, kWidth))
    forward_kernel(const __grid_constant__ Scoring<float> problem,
                   const __grid_constant__ Plan plan, const __grid_constant__ Results results) {
  if constexpr (kCompilesMatrixInstructions) {
    using Forward = Walk<T, kWidth, Pass::forward>;
    const Forward walk(problem, plan);
    if (walk.share.all.rows == 0) return;
    if (results.terms != nullptr && !has_coarse_lse(walk, results.terms)) return;
    walk.copy_own(walk.own_scored(), problem.q, problem.width);
    RunningNorms<Forward> norms;
    typename Forward::Sums sums;
    walk.run(
        [&](const Step& step) {
          walk.copy_step(walk.scored(step), problem.k, step, problem.width);
          walk.copy_panel(*walk.weighted(step), problem.v, step, problem.value_width);
        },
        [&](const Step& step) {
          auto weights = scores_of(walk, step, [](int /*i*/, int /*j*/, float /*slope*/) {});
          norms.make_room(weights, sums);
          // With no branch between them, the exponentials and the multiplications overlap.
          const auto weigh = [&](const auto& kept) {
            norms.exponentiate(weights);
            kept.apply(weights);
            sums.add_weighted(weights, *walk.weighted(step));
          };
          problem.drops ? weigh(KeptWeights<Forward>(walk, step)) : weigh(AllWeights());
        });
    write_results(walk, norms, sums, results);
  }
}

/// The job for `merge_terms` that joins the parts of each element of dst.
struct JoinParts {
  Results results;
  int64_t heads, queries, columns;

  __device__ Weighted nothing() const { return {}; }
  __device__ Weighted term(int64_t i, int64_t part) const {
    const Parts& parts = results.parts;
    const int64_t place = part * parts.queries + i / columns;
    return {parts.norms[place], parts.sums[place * parts.columns + i % columns]};
  }
  __device__ void finish(int64_t i, const Weighted& all, Team team) const {
    if (!team.leads()) return;
    const int64_t place = i / columns;
    const int64_t matrix = place / queries;
    results.dst.of(matrix / heads, matrix % heads).set(place % queries, i % columns, all.mean());
    if (i % columns == 0) results.lse[place] = all.lse();
  }
};

void launch_forward(const CudaDevice& gpu, const Attending& problem, const Plan& plan,
                    const Results& results) {
  visit_panels(problem.dtype, plan, [&]<class T, class Width>(T, Width) {
    launch(gpu, forward_kernel<T, Width::value>,
           {plan.blocks(), kBlockThreads, plan.shared_bytes()}, Scoring<float>(problem), plan,
           results);
  });
}

}  // namespace

Kernels::Kernels(const Problem<Attention>& problem, const Device& device, Arena& arena)
    : frame_(problem, device, arena) {
  const Plan plan(problem, Pass::forward, gpu_of(device).limits());
  if (plan.parts == 1) return;
  const int64_t queries = problem.batch * problem.heads * problem.queries.extent;
  const int64_t columns = plan.across * plan.width;
  parts_ = {arena.take<Norm>(plan.parts, queries), arena.take<float>(plan.parts * queries, columns),
            queries, columns};
}

void Kernels::run(const Call<Attention>& call) const {
  const CudaDevice& gpu = gpu_of(call.device);
  const Attending problem = frame_.start(call);
  const Plan plan(problem, Pass::forward, gpu.limits());
  const Results results{call.out.dst, call.out.lse.as<float>(), parts_, nullptr};
  launch_forward(gpu, problem, plan, results);
  if (plan.parts == 1) return;
  merge_terms(gpu, JoinParts{results, problem.heads, problem.queries.extent, problem.value_width},
              call.out.dst.layout.numel(), plan.parts);
}

void Kernels::renormalize(const CudaDevice& gpu, const Attending& problem) const {
  launch_forward(gpu, problem, Plan(problem, Pass::renormalizing, gpu.limits()),
                 {{}, nullptr, {}, frame_.terms<float>()});
}

}  // namespace tenon::detail::cuda::flash
