#pragma once

#include "common/plans/folding.h"
#include "cuda/device/divider.cuh"

namespace tenon::detail::cuda {

/// A reduction, cut into tasks. A task is one output, or one tile of them, over one part of the
/// terms.
struct Tasks {
  OffsetMap<uint64_t> kept_src, kept_dst, reduced;
  Folding::Axis lanes, steps;
  int64_t terms, part = 0, count = 0;
  Divider<uint64_t> parts{}, tiles{}, step_count;

  explicit Tasks(const Folding& folding)
      : kept_src(folding.kept.src),
        kept_dst(folding.kept.dst),
        reduced(folding.reduced),
        lanes(folding.lanes),
        steps(folding.steps),
        terms(folding.terms()),
        step_count(steps.extent) {}

  /// Parts the terms, down to `smallest` each, until there are about `wanted` tasks.
  void cut(int64_t outers, int64_t tiles_each, int64_t wanted, int64_t smallest) {
    part = ceil_div(ceil_div(terms, ceil_div(wanted, outers * tiles_each)), smallest) * smallest;
    parts = Divider<uint64_t>(ceil_div(terms, part));
    tiles = Divider<uint64_t>(tiles_each);
    count = outers * tiles_each * ceil_div(terms, part);
  }

  TENON_HOST_DEVICE bool is_parted() const { return part < terms; }

  struct Task {
    int64_t src, dst, tile, part, first_term, end_term;
  };

  __device__ Task operator[](uint64_t i) const {
    const auto which = static_cast<int64_t>(parts.split(i));
    const auto tile = static_cast<int64_t>(tiles.split(i));
    const int64_t first_term = which * part;
    return {kept_src(i), kept_dst(i), tile, which, first_term, std::min(first_term + part, terms)};
  }

  /// Calls `f(offset of the first step, steps)` for each run of a task's terms.
  template <class F>
  __device__ void for_each_run(const Task& task, const F& f) const {
    auto outer = static_cast<uint64_t>(task.first_term);
    auto step = static_cast<int64_t>(step_count.split(outer));
    for (int64_t left = task.end_term - task.first_term; left > 0; step = 0, ++outer) {
      const int64_t n = std::min(left, steps.extent - step);
      f(task.src + reduced(outer) + step * steps.src_stride, n);
      left -= n;
    }
  }
};

}  // namespace tenon::detail::cuda
