#pragma once

#include "common/dispatch/arena.h"
#include "common/plans/segments.h"
#include "cuda/device/indices.cuh"
#include "cuda/runtime/fault_slot.h"

// How kernels check indices. Each thread only remembers whether it has met a bad one, and its warp
// votes on that when it ends. If there was one, the warp tries to claim the stream's FaultSlot. The
// one warp that succeeds searches the index for the first bad position, so the position that is
// reported does not depend on which warp that was. The search is slow, but a good call pays only
// for the vote: it needs no atomic, and no block waits for another.
//
// A gather checks as it copies, with no extra launch. An operator that must write nothing if any
// index is bad, such as a scatter, checks in an earlier launch, which leaves a flag for the rest.

namespace tenon::detail::cuda {

/// An index tensor, its rule, and where to report a value that breaks it.
struct IndexCheck {
  IndexRule rule;
  IndexArray values;
  FaultSink sink;

  __device__ bool allows(int64_t position) const {
    return rule.allows(position, values[position], rule.previous(values, position));
  }

  /// Whether the rule allows kCount values, `step` apart, as far as they lie before `end`. All are
  /// loaded before any is tested.
  template <int kCount>
  __device__ bool allows_all(int64_t first, int64_t step, int64_t end) const {
    const auto position = [&](int k) { return first + k * step; };
    const auto exists = [&](int k) { return position(k) < end; };
    const auto loaded = load_indices<kCount>(values, position, exists);
    bool all = true;
#pragma unroll
    for (int k = 0; k < kCount; ++k) {
      if (exists(k)) all &= rule.allows(position(k), loaded[k], rule.previous(values, position(k)));
    }
    return all;
  }

  /// Every lane of a warp calls this at the end of the kernel, with whether it met a bad value.
  /// Positions begin..end-1 are all that the whole kernel checks, not only this warp's share.
  __device__ void report(bool met_bad, int64_t begin, int64_t end) const {
    if (__any_sync(kAllLanes, met_bad)) report_first(begin, end);
  }

 private:
  /// Tries to claim the slot and, if this warp gets it, publishes the first bad position.
  [[gnu::noinline]] __device__ void report_first(int64_t begin, int64_t end) const {
    const bool won = lane() == 0 && atomicCAS(sink.claimed, 0U, 1U) == 0;
    if (!__any_sync(kAllLanes, won)) return;
    // Skip good values with many loads in flight, since each round trip costs a memory latency.
    constexpr int kLoads = 8;
    int64_t first = begin;
    for (; end - first > kLoads * kWarp; first += kLoads * kWarp) {
      if (__any_sync(kAllLanes, !allows_all<kLoads>(first + lane(), kWarp, end))) break;
    }
    for (; first < end; first += kWarp) {
      const int64_t position = first + lane();
      const unsigned bad = __ballot_sync(kAllLanes, position < end && !allows(position));
      if (bad == 0) continue;
      if (lane() == __ffs(static_cast<int>(bad)) - 1) publish(position);
      return;
    }
  }

  __device__ void publish(int64_t position) const {
    // Byte by byte: as one assignment, the copy would raise every caller's register count.
    const auto* from = reinterpret_cast<const unsigned char*>(&rule);
    auto* to = reinterpret_cast<unsigned char*>(&sink.record->fault.rule);
#pragma unroll 1
    for (size_t i = 0; i < sizeof(rule); ++i) to[i] = from[i];
    sink.record->fault.position = position;
    sink.record->fault.value = values[position];
    sink.record->fault.previous = rule.previous(values, position);
    __threadfence_system();
    *static_cast<volatile unsigned*>(&sink.record->published) = 1;
  }
};

/// The scratch memory of a kernel that needs only Failures.
class FailureScratch {
 public:
  template <class AnyProblem>
  FailureScratch(const AnyProblem& /*problem*/, const Device& /*device*/, Arena& arena)
      : failures_(arena.take<Failures>(1)) {}

  Failures* cleared(const CudaDevice& gpu) const {
    gpu.clear(failures_, sizeof(Failures));
    return failures_;
  }

 private:
  Failures* failures_;
};

/// Enqueues a check of contiguous offsets. It returns the segments for later kernels, which find
/// them all empty if the check has set `*failed`. That flag must have been cleared.
Segments checked_on_device(const CudaDevice& gpu, Segments segments, const IndexRule& rule,
                           unsigned* failed);

/// Enqueues a check of the first `size` values. If one is bad, it is reported, and `*failed`, if
/// that is not null, is set for later kernels to see.
void check_on_device(const CudaDevice& gpu, const IndexCheck& check, int64_t size,
                     unsigned* failed);

}  // namespace tenon::detail::cuda
