#pragma once

#include "common/plans/folding.h"
#include "x86/simd/simd.h"

// The tasks of one pass of a reduction (see reducer.h). Their sizes depend on the shape alone, so
// results do not depend on the number of threads.

HWY_BEFORE_NAMESPACE();
namespace tenon::detail::x86::HWY_NAMESPACE {

/// One part of the terms of some neighbouring outputs.
struct FoldTask {
  int64_t src, dst;  ///< The offsets of the first output's first term, and of that output.
  int64_t output;    ///< Its number, counting in the order in which the terms lie in memory.
  int64_t lanes, part;
};

/// How one pass divides its work. The lanes are the outputs along the innermost kept axis, and the
/// steps are the terms along the innermost reduced one (see Folding). A task folds one part of the
/// terms for a tile, which is some neighbouring lanes. With `by_rows`, the terms lie in long
/// contiguous rows, and a tile is a single output.
struct FoldCut {
  static constexpr int64_t kStaged = 4096;    ///< Elements that are cast at a time.
  static constexpr int64_t kWidest = 2048;    ///< Lanes in a tile.
  static constexpr int64_t kTinyRow = 24;     ///< Shorter rows are turned into columns.
  static constexpr int64_t kShortRow = 1024;  ///< Shorter rows are taken a tile at a time.
  static constexpr int64_t kDeepest = 128;    ///< Terms that a lane of a vector folds in a part.
  static constexpr int64_t kStretch = 16384;  ///< Elements of a row that are folded in one go.

  explicit FoldCut(const Folding& folding)
      : job(folding), by_rows(folding.along_rows && folding.steps.extent >= kShortRow) {
    const int64_t lanes = folding.lanes.extent;
    const int64_t steps = folding.steps.extent;
    if (by_rows) {
      part = std::min(steps, 4 * kStretch / kDeepest) * kDeepest;
    } else if (folding.along_rows) {
      tile = std::min({lanes, kStaged / steps, kWidest / 16});
      part = steps * ceil_div(kDeepest, steps);
    } else {
      tile = ceil_div(ceil_div(lanes, ceil_div(lanes, kWidest)), 16) * 16;
      tile = std::min(tile, lanes);
      // Narrow rows lie end to end, so `repeat` of them are folded as one wide row. The copies of
      // each output that this makes are merged at the end.
      if (folding.steps.src_stride == lanes)
        repeat = std::max<int64_t>(std::min(kWidest / 4 / lanes, steps / 4), 1);
      part = kDeepest * repeat;
    }
    tiles = ceil_div(lanes, tile);
    parts = ceil_div(folding.terms(), part);
  }

  /// The same outputs in tiles of at most `lanes`, with all their terms in one part.
  FoldCut whole(int64_t lanes) const {
    FoldCut cut = *this;
    cut.tile = std::min(lanes, job.lanes.extent);
    cut.tiles = ceil_div(job.lanes.extent, cut.tile);
    cut.part = job.terms();
    cut.parts = 1;
    return cut;
  }

  /// Calls `f(task)` for each task, on the device's threads. Each costs as much as `bytes` of
  /// memory traffic. `streams` says whether they use streaming stores.
  template <class F>
  HWY_INLINE void for_each_task(const Device& device, int64_t bytes, const F& f,
                                bool streams = false) const {
    const int64_t tasks = job.kept.src.size * tiles * parts;
    parallel_for(
        device, tasks, even_chunk(device, tasks, bytes + kLine), [&](int64_t begin, int64_t end) {
          int64_t which_tile = begin % tiles;
          int64_t which_part = begin / tiles % parts;
          int64_t outer = begin / tiles / parts;
          Cursor from(job.kept.src, outer);
          Cursor to(job.kept.dst, outer);
          for (int64_t task = begin; task < end; ++task) {
            const int64_t lane = which_tile * tile;
            f(FoldTask{from.offset() + lane * job.lanes.src_stride,
                       to.offset() + lane * job.lanes.dst_stride, outer * job.lanes.extent + lane,
                       std::min(tile, job.lanes.extent - lane), which_part});
            if (++which_tile < tiles) continue;
            which_tile = 0;
            if (++which_part < parts) continue;
            which_part = 0;
            ++outer;
            from.advance();
            to.advance();
          }
          if (streams) hwy::FlushStream();
        });
  }

  /// The elements that a task reads, at most.
  int64_t task_size() const { return tile * std::min(part, job.terms()); }
  int64_t terms_in(int64_t which_part) const {
    return std::min(part, job.terms() - which_part * part);
  }

  /// Calls `f(offset, count)` for the terms of a part, in runs of at most `most` consecutive steps.
  /// The offsets are from the first term of an output.
  template <class F>
  HWY_INLINE void for_each_run(int64_t which_part, int64_t most, const F& f) const {
    const int64_t first = which_part * part;
    const int64_t steps = job.steps.extent;
    Cursor outer(job.reduced, which_part == 0 ? 0 : first / steps);
    int64_t step = which_part == 0 ? 0 : first % steps;
    for (int64_t left = terms_in(which_part), n = 0; left > 0; left -= n) {
      n = std::min({left, steps - step, most});
      f(outer.offset() + step * job.steps.src_stride, n);
      if ((step += n) < steps) continue;
      step = 0;
      outer.advance();
    }
  }

  const Folding& job;
  bool by_rows;
  int64_t tile = 1, tiles, part, parts, repeat = 1;
};

}  // namespace tenon::detail::x86::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
