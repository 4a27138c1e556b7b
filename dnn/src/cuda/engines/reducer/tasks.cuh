#pragma once

#include "common/plans/folding.h"
#include "cuda/device/divider.cuh"

// Cuts a reduction into tasks, which are pieces of work that need nothing from one another.
//
// The elements that fold into one output are its terms. A Folding names two inner axes: `lanes`,
// along which outputs are neighbours, and `steps`, along which terms are. The outputs are cut along
// `lanes` into tiles, whose size the kernel chooses and may be one. The terms are cut into parts of
// equal length, but for the last. A task is one part of the terms of one tile. Having several parts
// gives the GPU enough tasks when outputs are few, but their results must then be combined.

namespace tenon::detail::cuda {

/// The numbered tasks of one reduction. Call `cut` on the host before using it.
struct Tasks {
  OffsetMap<uint64_t> kept_src, kept_dst, reduced;
  Folding::Axis lanes, steps;
  int64_t terms, part = 0, count = 0;  ///< Terms for each output, terms in a part, and tasks.
  Divider<uint64_t> parts{}, tiles{}, step_count;

  explicit Tasks(const Folding& folding)
      : kept_src(folding.kept.src),
        kept_dst(folding.kept.dst),
        reduced(folding.reduced),
        lanes(folding.lanes),
        steps(folding.steps),
        terms(folding.terms()),
        step_count(steps.extent) {}

  /// Chooses the length of a part, a multiple of `smallest`, so that there are about `wanted`
  /// tasks. There are `tiles_each` tiles at each of the `outers` positions on the other kept axes.
  void cut(int64_t outers, int64_t tiles_each, int64_t wanted, int64_t smallest) {
    part = ceil_div(ceil_div(terms, ceil_div(wanted, outers * tiles_each)), smallest) * smallest;
    parts = Divider<uint64_t>(ceil_div(terms, part));
    tiles = Divider<uint64_t>(tiles_each);
    count = outers * tiles_each * ceil_div(terms, part);
  }

  TENON_HOST_DEVICE bool is_parted() const { return part < terms; }

  /// `src` and `dst` are the offsets of the task's position on the outer kept axes, and do not
  /// include its tile. `tile` and `part` are numbers from 0.
  struct Task {
    int64_t src, dst, tile, part, first_term, end_term;
  };

  __device__ Task operator[](uint64_t i) const {
    const auto which = static_cast<int64_t>(parts.split(i));
    const auto tile = static_cast<int64_t>(tiles.split(i));
    const int64_t first_term = which * part;
    return {kept_src(i), kept_dst(i), tile, which, first_term, std::min(first_term + part, terms)};
  }

  /// Calls `f(offset, steps)` for each run of a task's terms. A run is a stretch along the `steps`
  /// axis, so its terms are evenly spaced, and only its start needs index arithmetic.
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
