#pragma once

#include "cuda/ops/attention/flash/panel.cuh"
#include "cuda/ops/attention/scoring.cuh"

namespace tenon::detail::cuda::flash {

/// One block's share of a pass. All that the loop over the steps needs to know of sequences,
/// lengths and windows is worked out here once, by the rules of Sequence, and kept in a few ints.
template <bool kOfKeys, int kOwn>
struct Share {
  /// Every thread of the block calls it. It writes the Lines, which a barrier must follow.
  __device__ Share(const Scoring<float>& problem, const Plan& plan, Line* lines) {
    unsigned rest = blockIdx.x;
    const auto next = [&](int extent) {
      return static_cast<int>(std::exchange(rest, rest / extent) % extent);
    };
    panel = next(plan.across);
    part = next(plan.parts);
    const int down = next(plan.down);
    const int span_bits = kOfKeys ? std::countr_zero(unsigned{kOwn}) : plan.span_bits;
    const int room = kOwn >> span_bits;
    const int member = next(plan.stacks) * room;
    const auto group = static_cast<int>(problem.group);
    kv_head = static_cast<int>(rest);
    head = kv_head * group + member;

    // Under `causal`, the first keys and the last queries have the most work, so they start first.
    const auto [sequence, rows] =
        kOfKeys ? problem.block(problem.keys, down, kOwn)
                : problem.block(problem.queries, plan.down - 1 - down, 1 << span_bits);
    const RowRange unpadded = rows.within(kOfKeys ? sequence.keys : sequence.queries);
    sample = static_cast<int>(sequence.sample);
    first = static_cast<int>(rows.begin);
    all = {static_cast<int>(rows.size()), kOfKeys ? 1 : std::min(room, group - member), span_bits};
    real = {static_cast<int>(unpadded.size()), all.heads, span_bits};
    others = part_of(walked(sequence), plan.parts);
    find_spans_of_warp(sequence);
    if (thread_in_block() < kOwn) lines[thread_in_block()] = line_of(problem, sequence);
  }

  /// Where own row i is in lse, if it is a query.
  __device__ int64_t place_of(const Attending& problem, int i) const {
    return problem.place_of(sample, head + all.head_of(i), first + all.row_of(i));
  }

  __device__ Corner corner(int column) const {
    return {sample, kOfKeys ? kv_head : head, first, column};
  }

  int sample, kv_head;
  int head;  ///< The first head of q that it has, or that its keys serve.
  int panel, part;
  int first;     ///< Its first own row.
  Stack all;     ///< The rows that it must write.
  Stack real;    ///< Those that are not padding.
  Span others;   ///< The rows of the other axis that it walks along.
  Span by_any;   ///< Those that any real row of this warp meets.
  Span by_each;  ///< Those that they all meet.

 private:
  /// The rows of the other axis that meet any of own rows begin..end-1 of a head.
  __device__ Span met_by(const Sequence& sequence, int begin, int end) const {
    const RowRange rows{first + begin, first + end};
    const RowRange met = kOfKeys ? sequence.queries_of(rows) : sequence.keys_of(rows);
    return {static_cast<int>(met.begin), static_cast<int>(met.end)};
  }

  /// It starts at a multiple of 8 where the sequence allows, so that a mask is read in chunks.
  __device__ Span walked(const Sequence& sequence) const {
    const Span met = met_by(sequence, 0, real.rows);
    if (kOfKeys || met.begin == met.end) return met;
    return {std::max(met.begin / 8 * 8, static_cast<int>(sequence.keys.begin)), met.end};
  }

  __device__ Span part_of(Span whole, int parts) const {
    if (parts == 1) return whole;
    const int each = ((whole.end - whole.begin) / parts + kStep) / kStep * kStep;
    const int begin = std::min(whole.begin + part * each, whole.end);
    return {begin, std::min(begin + each, whole.end)};
  }

  __device__ void find_spans_of_warp(const Sequence& sequence) {
    constexpr int kRows = kOwn / kWarps;
    const int top = thread_in_block() / kWarp * kRows;
    by_any = by_each = {};
    if (!real.has(top)) return;
    const int begin = real.row_of(top);
    const int end = std::min(begin + kRows, real.rows);
    by_any = met_by(sequence, begin, end);
    // Both ends of what a row meets only rise from one row to the next.
    by_each = {met_by(sequence, end - 1, end).begin, met_by(sequence, begin, begin + 1).end};
  }

  __device__ Line line_of(const Scoring<float>& problem, const Sequence& sequence) const {
    const int i = thread_in_block();
    if (!real.has(i)) return {};
    const int row = real.row_of(i);
    const auto diagonal = static_cast<int>(sequence.diagonal);
    return {met_by(sequence, row, row + 1), first + row + (kOfKeys ? -diagonal : diagonal),
            kOfKeys ? 0 : problem.slope_of(sample, head + real.head_of(i))};
  }
};

}  // namespace tenon::detail::cuda::flash
