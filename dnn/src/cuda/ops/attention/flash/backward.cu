#include "cuda/device/quick_math.cuh"
#include "cuda/ops/attention/flash/attention.h"
#include "cuda/ops/attention/flash/dropout.cuh"
#include "cuda/ops/attention/flash/scores.cuh"

namespace tenon::detail::cuda::flash {
namespace {

using Terms = QueryTerms<float>;

/// What the backward passes take besides the problem.
struct Gradients {
  ConstHeads of_dst;
  const Terms* terms;
  Heads of_q, of_k, of_v;
  Heads of_mask;  ///< For dS, if it is wanted.
};

/// A warp's tiles of P and dS for one step.
template <class AnyWalk>
struct StepGradients {
  using Tile = typename AnyWalk::Tile;

  Tile weights;    ///< P. Dropout has zeroed some, but has not scaled the others.
  Tile of_scores;  ///< dS.
  Tile slopes;     ///< Those of the cap, if there is one.

  /// `terms_of(i, j)` gives the terms of the query of an element.
  template <class TermsOf>
  __device__ StepGradients(const AnyWalk& walk, const Step& step, const TermsOf& terms_of) {
    const Scoring<float>& problem = walk.problem;
    weights = scores_of(walk, step, [&](int i, int j, float slope) { slopes.at(i, j) = slope; });
    of_scores = walk.dot_products(walk.own_weighted(), walk.weighted(step), walk.plan.value_panels);
    KeptWeights<AnyWalk> kept;
    if (problem.drops) {
      kept = {walk, step};
      kept.apply(of_scores, problem.kept_factor);
    }
    weights.for_each([&](int i, int j, float& weight) {
      const Terms terms = terms_of(i, j);
      weight = scalar::quick::decay(weight - terms.base) * terms.share;
      of_scores.at(i, j) = weight * (of_scores.at(i, j) - terms.expected);
    });
    if (problem.drops) kept.apply(weights);
  }

  /// Makes `of_scores` the gradient of the scaled dot products. The scale is left to the end, where
  /// it cannot push an f16 out of its range.
  __device__ void pass_through_cap(const Scoring<float>& problem) {
    if (!problem.has_cap) return;
    of_scores.for_each([&](int i, int j, float& gradient) { gradient *= slopes.at(i, j); });
  }
};

template <class AnyWalk>
__device__ void write_mask_terms(const AnyWalk& walk, const Step& step,
                                 typename AnyWalk::Tile& of_scores, const Heads& of_mask) {
  const int64_t keys = walk.problem.keys.extent;
  visit_mask<typename AnyWalk::Element>(of_mask.first.array.dtype, [&]<class M>(M) {
    M* const all = static_cast<M*>(of_mask.first.array.data);
    for_each_with_sight(walk, step, of_scores, [&](int i, int j, float term, bool is_seen) {
      if (!is_seen) return;
      M* const row = all + walk.share.place_of(walk.problem, of_scores.row(i)) * keys + step.first;
      row[of_scores.column(j)] = narrow<M>(term);
    });
  });
}

template <class T, int kWidth>
__global__ void __launch_bounds__(kBlockThreads, resident_blocks(Pass::of_queries, kWidth))
    query_gradient_kernel(const __grid_constant__ Scoring<float> problem,
                          const __grid_constant__ Plan plan,
                          const __grid_constant__ Gradients gradients) {
  if constexpr (kCompilesMatrixInstructions) {
    using OfQueries = Walk<T, kWidth, Pass::of_queries>;
    const OfQueries walk(problem, plan);
    const auto& share = walk.share;
    if (share.all.rows == 0) return;
    walk.copy_own(walk.own_scored(), problem.q, problem.width);
    walk.copy_own(walk.own_weighted(), gradients.of_dst, problem.value_width);
    typename OfQueries::Sums sums;
    Terms terms[OfQueries::Tile::kOwnRows];
    sums.for_each_row([&](int i) {
      const int row = sums.row(i);
      terms[i] =
          share.real.has(row) ? gradients.terms[share.place_of(problem, row)] : Terms::none();
    });
    walk.run(
        [&](const Step& step) {
          walk.copy_step(walk.scored(step), problem.k, step, problem.width);
          walk.copy_step(walk.weighted(step), problem.v, step, problem.value_width);
        },
        [&](const Step& step) {
          StepGradients<OfQueries> tiles(walk, step, [&](int i, int /*j*/) { return terms[i]; });
          if (gradients.of_mask.first.array && share.panel == 0)
            write_mask_terms(walk, step, tiles.of_scores, gradients.of_mask);
          tiles.pass_through_cap(problem);
          sums.add_weighted(tiles.of_scores, walk.scored(step)[share.panel]);
        });
    sums.for_each_row([&](int i) { sums.finish_row(i, terms[i].has_keys() ? problem.factor : 0); });
    walk.store(sums, *walk.own_scored(), gradients.of_q, problem.width);
  }
}

/// Starts to copy the terms of a step's queries. Past the last one, they are zeros.
template <class AnyWalk>
__device__ void copy_terms(const AnyWalk& walk, const Step& step, const Terms* all) {
  static_assert(sizeof(Terms) == kChunkBytes);
  const int i = thread_in_block();
  if (i >= kStep) return;
  const bool exists = step.first + i < walk.share.others.end;
  const Terms* const first = all + walk.problem.place_of(walk.share.sample, step.head, step.first);
  copy_async(walk.terms(step) + i, first + (exists ? i : 0), exists);
}

template <class T, int kWidth>
__global__ void __launch_bounds__(kBlockThreads, resident_blocks(Pass::of_keys, kWidth))
    key_gradient_kernel(const __grid_constant__ Scoring<float> problem,
                        const __grid_constant__ Plan plan,
                        const __grid_constant__ Gradients gradients) {
  if constexpr (kCompilesMatrixInstructions) {
    using OfKeys = Walk<T, kWidth, Pass::of_keys>;
    using Tile = typename OfKeys::Tile;
    const OfKeys walk(problem, plan);
    const auto& share = walk.share;
    if (share.all.rows == 0) return;
    walk.copy_own(walk.own_scored(), problem.k, problem.width);
    walk.copy_own(walk.own_weighted(), problem.v, problem.value_width);
    // Where k and v differ in panels, the one that has run out sums its last again, in vain.
    const int key_panel = std::min(share.panel, plan.key_panels - 1);
    const int value_panel = std::min(share.panel, plan.value_panels - 1);
    typename OfKeys::Sums of_k, of_v;
    walk.run(
        [&](const Step& step) {
          walk.copy_step(walk.scored(step), problem.q, step, problem.width);
          walk.copy_step(walk.weighted(step), gradients.of_dst, step, problem.value_width);
          copy_terms(walk, step, gradients.terms);
        },
        [&](const Step& step) {
          StepGradients<OfKeys> tiles(
              walk, step, [&](int /*i*/, int j) { return walk.terms(step)[Tile::column(j)]; });
          tiles.pass_through_cap(problem);
          of_v.add_weighted(tiles.weights, walk.weighted(step)[value_panel]);
          of_k.add_weighted(tiles.of_scores, walk.scored(step)[key_panel]);
        });
    Tile::for_each_row([&](int i) {
      const bool is_real = share.real.has(Tile::row(i));
      of_k.finish_row(i, is_real ? problem.factor : 0);
      of_v.finish_row(i, is_real ? problem.kept_factor : 0);
    });
    if (share.panel == key_panel)
      walk.store(of_k, *walk.own_scored(), gradients.of_k, problem.width);
    if (share.panel == value_panel)
      walk.store(of_v, *walk.own_weighted(), gradients.of_v, problem.value_width);
  }
}

}  // namespace

void Kernels::run(const Call<AttentionBackward>& call) const {
  const CudaDevice& gpu = gpu_of(call.device);
  const Scoring<float> problem(frame_.start(call));
  renormalize(gpu, problem);
  const Gradients gradients{call.in.grad_dst, frame_.terms<float>(), call.out.grad_q,
                            call.out.grad_k,  call.out.grad_v,       frame_.of_mask()};
  for (const Pass pass : {Pass::of_queries, Pass::of_keys}) {
    const Plan plan(problem, pass, gpu.limits());
    visit_panels(problem.dtype, plan, [&]<class T, class Width>(T, Width) {
      launch(gpu,
             pass == Pass::of_keys ? key_gradient_kernel<T, Width::value>
                                   : query_gradient_kernel<T, Width::value>,
             {plan.blocks(), kBlockThreads, plan.shared_bytes()}, problem, plan, gradients);
    });
  }
  frame_.finish(gpu, problem);
}

}  // namespace tenon::detail::cuda::flash
