#pragma once

#include "cuda/ops/attention/flash/share.cuh"
#include "cuda/ops/attention/flash/warp_tile.cuh"
#include "cuda/ops/attention/frame.h"

namespace tenon::detail::cuda::flash {

/// Up to kStep rows of the other axis, and their place in shared memory.
struct Step {
  int first;
  int head;   ///< Of q. A block of keys takes the heads of its group in turn.
  int stage;  ///< In bytes.
};

/// Calls `f(M{})` with the type of a mask for elements of T.
template <class T, class F>
__device__ void visit_mask(DType dtype, const F& f) {
  if constexpr (kIsHalf<T>) {
    if (dtype != DType::f32) return f(T{});
  }
  f(float{});
}

/// A block's way through one pass: its share, its shared memory, and the loop over its steps. Every
/// thread of the block calls each function that copies or stores.
template <class T, int kWidth, Pass kPass>
class Walk {
 public:
  using Element = T;
  static constexpr bool kOfKeys = kPass == Pass::of_keys;
  static constexpr int kStrips = strips_of_warp(kPass, sizeof(T));
  static constexpr int kOwn = own_rows(kPass, sizeof(T));

  using Tile = WarpTile<kStrips, kStep>;
  using Sums = WarpTile<kStrips, kWidth>;
  using OwnPanel = Panel<T, kOwn, kWidth>;
  using StepPanel = Panel<T, kStep, kWidth>;
  /// Its rows are the queries in every pass.
  template <class M>
  using MaskPanel = Panel<M, kOfKeys ? kStep : kOwn, kOfKeys ? kOwn : kStep>;

  __device__ Walk(const Scoring<float>& its_problem, const Plan& its_plan)
      : problem(its_problem), plan(its_plan), share(problem, plan, dynamic_shared<Line>()) {}

  __device__ static const Line& line(int i) { return dynamic_shared<Line>()[Tile::row(i)]; }
  __device__ OwnPanel* own_scored() const { return at<OwnPanel>(plan.offsets.own_scored); }
  __device__ OwnPanel* own_weighted() const { return at<OwnPanel>(plan.offsets.own_weighted); }

  __device__ static StepPanel* scored(const Step& step) { return at<StepPanel>(step.stage); }
  __device__ StepPanel* weighted(const Step& step) const {
    return at<StepPanel>(step.stage + plan.offsets.weighted);
  }
  template <class M>
  __device__ MaskPanel<M>& mask(const Step& step) const {
    return *at<MaskPanel<M>>(step.stage + plan.offsets.mask);
  }
  __device__ QueryTerms<float>* terms(const Step& step) const {
    return at<QueryTerms<float>>(step.stage + plan.offsets.terms);
  }

  /// Starts to copy the own rows of a tensor that has `width` columns.
  __device__ void copy_own(OwnPanel* to, const ConstHeads& tensor, int64_t width) const {
    copy_panels(to, tensor, share.corner(0), share.real, static_cast<int>(width));
  }

  /// The same for the rows of a step.
  __device__ void copy_step(StepPanel* to, const ConstHeads& tensor, const Step& step,
                            int64_t width) const {
    copy_panels(to, tensor, corner_of(step, 0), rows_of(step), static_cast<int>(width));
  }

  /// The same for only the columns of the block's own panel.
  __device__ void copy_panel(StepPanel& to, const ConstHeads& tensor, const Step& step,
                             int64_t width) const {
    to.start_copy(
        {tensor, corner_of(step, share.panel * kWidth), rows_of(step), static_cast<int>(width)});
  }

  /// Calls `copy(step)` for each step, to start the copies of all but its mask. Once they have
  /// arrived, and with them the own rows, each warp that meets the step calls `use(step)`. It ends
  /// with a barrier, after which the own panels are free.
  template <class Copy, class Use>
  __device__ void run(const Copy& copy, const Use& use) const {
    const int end_of_heads = share.head + (kOfKeys ? static_cast<int>(problem.group) : 1);
    const auto exists = [&](const Step& step) {
      return step.first < share.others.end && (!kOfKeys || step.head < end_of_heads);
    };
    const bool overlaps = plan.stages == 2;
    Step coming{share.others.begin, share.head, plan.offsets.stages};
    Step current{};
    int to_other_stage = overlaps ? plan.offsets.stage_bytes : 0;
    // With two stages, the first round only copies and the last one only computes.
    for (bool has_current = false, has_coming = exists(coming); has_current || has_coming;) {
      if (has_coming) {
        copy(coming);
        copy_mask(coming);
      }
      if (!overlaps) {
        arrive();
        current = coming;
      }
      if ((has_current || !overlaps) && meets(current)) use(current);
      arrive();
      current = coming;
      has_current = has_coming && overlaps;
      advance(coming, std::exchange(to_other_stage, -to_other_stage));
      has_coming = has_coming && exists(coming);
    }
    arrive();
  }

  /// The dot products of the own rows with those of a step.
  __device__ static Tile dot_products(const OwnPanel* own, const StepPanel* other, int panels) {
    Tile tile;
    int i = 0;
#pragma unroll 1
    do {
      tile.add_dot_products(own[i], other[i]);
    } while (++i < panels);
    return tile;
  }

  /// Writes the block's panel of a result that has `width` columns. It goes by way of shared
  /// memory, so that whole rows are written at once.
  __device__ void store(const Sums& sums, OwnPanel& by_way_of, const Heads& result,
                        int64_t width) const {
    sums.write_to(by_way_of);
    __syncthreads();
    by_way_of.store(
        {result, share.corner(share.panel * kWidth), share.all, static_cast<int>(width)});
  }

  const Scoring<float>& problem;
  const Plan& plan;
  const Share<kOfKeys, kOwn> share;

 private:
  template <class U>
  __device__ static U* at(int offset) {
    return reinterpret_cast<U*>(dynamic_shared<std::byte>() + offset);
  }

  /// Waits until the copies of all threads are done, and all have stopped reading.
  __device__ static void arrive() {
    commit_copies();
    wait_for_copies<0>();
    __syncthreads();
  }

  __device__ void advance(Step& step, int to_other_stage) const {
    step.stage += to_other_stage;
    step.first += kStep;
    if (kOfKeys && step.first >= share.others.end) {
      step.first = share.others.begin;
      ++step.head;
    }
  }

  __device__ Corner corner_of(const Step& step, int column) const {
    return {share.sample, kOfKeys ? step.head : share.kv_head, step.first, column};
  }
  __device__ Stack rows_of(const Step& step) const { return {share.others.end - step.first}; }

  __device__ bool meets(const Step& step) const {
    return step.first < share.by_any.end && step.first + kStep > share.by_any.begin;
  }

  template <class AnyPanel>
  __device__ static void copy_panels(AnyPanel* to, const ConstHeads& tensor, Corner from,
                                     Stack stack, int end) {
#pragma unroll 1
    do {
      (to++)->start_copy({tensor, from, stack, end});
    } while ((from.column += kWidth) < end);
  }

  __device__ void copy_mask(const Step& step) const {
    if (!problem.has_mask) return;
    visit_mask<T>(problem.mask.first.array.dtype, [&]<class M>(M) {
      if constexpr (kOfKeys) {
        mask<M>(step).start_copy({problem.mask, corner_of(step, share.first), rows_of(step),
                                  share.first + share.real.rows});
      } else {
        mask<M>(step).start_copy(
            {problem.mask, share.corner(step.first), share.real, share.others.end});
      }
    });
  }
};

}  // namespace tenon::detail::cuda::flash
