#include "x86/engines/reducer/reducer.h"

#include "x86/engines/map/map.h"
#include "x86/engines/reducer/fold_loops.h"
#include "x86/simd/casts.h"

HWY_BEFORE_NAMESPACE();
namespace tenon::detail::x86::HWY_NAMESPACE {
namespace {

/// The mode that reduces the partial results of another.
Reduce::Mode of_partials(Reduce::Mode mode) {
  return mode == Reduce::Mode::sum_of_squares ? Reduce::Mode::sum : mode;
}

/// How one pass divides its work. The lanes are the outputs along the innermost kept axis, and the
/// steps are the terms along the innermost reduced one (see Folding). A task folds one part of the
/// terms for a tile, which is some neighbouring lanes. With `by_rows`, the terms lie in long
/// contiguous rows, and a tile is a single output.
struct Cut {
  static constexpr int64_t kStaged = 4096;    ///< Elements that are cast at a time.
  static constexpr int64_t kWidest = 2048;    ///< Lanes in a tile.
  static constexpr int64_t kTinyRow = 24;     ///< Shorter rows are turned into columns.
  static constexpr int64_t kShortRow = 1024;  ///< Shorter rows are taken a tile at a time.
  static constexpr int64_t kDeepest = 128;    ///< Terms that a lane of a vector folds in a part.
  static constexpr int64_t kStretch = 16384;  ///< Elements of a row that are folded in one go.

  explicit Cut(const Reducing& reducing)
      : by_rows(reducing.along_rows && reducing.steps.extent >= kShortRow) {
    const int64_t lanes = reducing.lanes.extent;
    const int64_t steps = reducing.steps.extent;
    if (by_rows) {
      part = std::min(steps, 4 * kStretch / kDeepest) * kDeepest;
    } else if (reducing.along_rows) {
      tile = std::min({lanes, kStaged / steps, kWidest / 16});
      part = steps * ceil_div(kDeepest, steps);
    } else {
      tile = ceil_div(ceil_div(lanes, ceil_div(lanes, kWidest)), 16) * 16;
      tile = std::min(tile, lanes);
      // Narrow rows lie end to end, so `repeat` of them are folded as one wide row. The copies of
      // each output that this makes are merged at the end.
      repeat = std::max<int64_t>(std::min(kWidest / 4 / lanes, steps / 4), 1);
      part = kDeepest * repeat;
    }
    tiles = ceil_div(lanes, tile);
    parts = ceil_div(reducing.terms(), part);
  }

  bool by_rows;
  int64_t tile = 1, tiles, part, parts, repeat = 1;
};

template <class W>
class Pass {
 public:
  /// Part p of the output at an offset in dst goes to `results[p * outputs + offset]`.
  Pass(const Reducing& reducing, const void* src, W* results)
      : job_(reducing),
        cut_(reducing),
        loops_(FoldLoops<W>::of(reducing.mode)),
        merging_(FoldLoops<W>::of(of_partials(reducing.mode))),
        src_{src, reducing.src_dtype},
        results_(results) {}

  void run(const Device& device) const {
    const int64_t each = cut_.tile * std::min(cut_.part, job_.terms()) * size_of(job_.src_dtype);
    const int64_t tasks = job_.kept.src.size * cut_.tiles * cut_.parts;
    parallel_for(
        device, tasks, even_chunk(device, tasks, each + kLine), [&](int64_t begin, int64_t end) {
          int64_t tile = begin % cut_.tiles;
          int64_t part = begin / cut_.tiles % cut_.parts;
          Cursor from(job_.kept.src, begin / cut_.tiles / cut_.parts);
          Cursor to(job_.kept.dst, begin / cut_.tiles / cut_.parts);
          for (int64_t task = begin; task < end; ++task) {
            const int64_t lane = tile * cut_.tile;
            const ConstRun src = src_.at(from.offset() + lane * job_.lanes.src_stride);
            W* const dst =
                results_ + part * job_.outputs + to.offset() + lane * job_.lanes.dst_stride;
            if (cut_.by_rows) {
              *dst = fold_rows(src, part);
            } else {
              fold_tile(src, part, std::min(cut_.tile, job_.lanes.extent - lane), dst);
            }
            if (++tile < cut_.tiles) continue;
            tile = 0;
            if (++part < cut_.parts) continue;
            part = 0;
            from.advance();
            to.advance();
          }
        });
  }

 private:
  using Staged = std::array<W, Cut::kStaged>;

  /// Calls `f(run, count)` for the terms of a part, in runs of at most `most` consecutive steps.
  template <class F>
  HWY_INLINE void for_each_run(const ConstRun& src, int64_t part, int64_t most, const F& f) const {
    const int64_t first = part * cut_.part;
    const int64_t steps = job_.steps.extent;
    Cursor outer(job_.reduced, part == 0 ? 0 : first / steps);
    int64_t step = part == 0 ? 0 : first % steps;
    for (int64_t left = std::min(cut_.part, job_.terms() - first), n = 0; left > 0; left -= n) {
      n = std::min({left, steps - step, most});
      f(src.at(outer.offset() + step * job_.steps.src_stride), n);
      if ((step += n) < steps) continue;
      step = 0;
      outer.advance();
    }
  }

  W fold_rows(const ConstRun& src, int64_t part) const {
    alignas(kLine) Staged staged;
    std::array<W, 2 * Cut::kDeepest> partials;
    int64_t count = 0;
    const int64_t most = src.as<W>() != nullptr ? Cut::kStretch : Cut::kStaged;
    for_each_run(src, part, most, [&](const ConstRun& run, int64_t n) {
      partials[count++] = loops_.row(view_run(run, n, staged.data()), n);
    });
    return count == 1 ? partials[0] : merging_.row(partials.data(), count);
  }

  void fold_tile(const ConstRun& src, int64_t part, int64_t lanes, W* dst) const {
    alignas(kLine) std::array<W, Cut::kWidest> results;
    const int64_t width = lanes * cut_.repeat;
    std::fill_n(results.begin(), width, loops_.of_nothing);
    for_each_run(src, part, INT64_MAX, [&](const ConstRun& run, int64_t steps) {
      if (job_.along_rows) return fold_short_rows(run, lanes, steps, results.data());
      const int64_t pitch = job_.steps.src_stride * cut_.repeat;
      const int64_t rows = steps / cut_.repeat;
      fold_matrix(run, pitch, rows, width, results.data());
      const int64_t rest = steps % cut_.repeat * lanes;
      if (rest > 0) fold_matrix(run.at(rows * pitch), 0, 1, rest, results.data());
    });
    if (cut_.repeat > 1) {
      merging_.columns(results.data() + lanes, lanes, cut_.repeat - 1, lanes, results.data());
    }
    store_run(results.data(), lanes,
              {dst, dtype_of<W>, std::max<int64_t>(job_.lanes.dst_stride, 1)}, false);
  }

  void fold_short_rows(const ConstRun& src, int64_t lanes, int64_t steps, W* results) const {
    alignas(kLine) Staged staged;
    alignas(kLine) Staged turned;
    const W* const rows = view_run(src, lanes * steps, staged.data());
    if (steps >= Cut::kTinyRow) return loops_.rows(rows, lanes, steps, results);
    const int64_t bytes = lanes * steps * size_of(src.dtype);
    for (int64_t byte = bytes; byte < 2 * bytes; byte += kLine) prefetch(src.data, byte);
    transpose_words(rows, steps, lanes, steps, turned.data(), lanes);
    loops_.columns(turned.data(), lanes, steps, lanes, results);
  }

  void fold_matrix(const ConstRun& src, int64_t pitch, int64_t rows, int64_t width,
                   W* results) const {
    if (const W* const direct = src.as<W>()) {
      for (int64_t r = 0; r < rows; r += 2 * kStreams) {
        loops_.columns(direct + r * pitch, pitch, std::min(2 * kStreams, rows - r), width, results);
      }
      return;
    }
    alignas(kLine) Staged staged;
    for (int64_t r = 0, band = 0; r < rows; r += band) {
      band = std::min(Cut::kStaged / width, rows - r);
      for (int64_t i = 0; i < band; ++i)
        load_run(src.at((r + i) * pitch), width, &staged[i * width]);
      loops_.columns(staged.data(), width, band, width, results);
    }
  }

  const Reducing& job_;
  Cut cut_;
  FoldLoops<W> loops_, merging_;
  ConstRun src_;
  W* results_;
};

/// The pass over the partial results of `pass`.
Reducing next_pass(const Reducing& pass) {
  return {of_partials(pass.mode), TensorLayout({Cut(pass).parts, pass.outputs}, pass.compute),
          AxisSet(1), TensorLayout({pass.outputs}, pass.compute)};
}

}  // namespace

Reducer::Reducer(const Reducing& reducing, const Device& device, Arena& arena)
    : first_(reducing), device_(device) {
  const int64_t size = size_of(reducing.compute);
  const bool as_it_is = reducing.dst_dtype == reducing.compute && !reducing.has_addend;
  results_ = as_it_is ? nullptr : arena.take<std::byte>(reducing.outputs, size);
  // Each pass leaves fewer partial results than the one before.
  Reducing pass = reducing;
  for (size_t i = 0; i < partials_.size() && Cut(pass).parts > 1; ++i, pass = next_pass(pass)) {
    partials_[i] = arena.take<std::byte>(Cut(pass).parts * pass.outputs, size);
  }
}

void Reducer::run(const void* src, const void* addend, void* dst) const {
  if (first_.outputs == 0) return;
  void* const results = results_ != nullptr ? results_ : dst;
  visit_compute(first_.compute, [&]<class W>(W) {
    if (first_.is_empty) {
      std::fill_n(static_cast<W*>(results), first_.outputs,
                  FoldLoops<W>::of(first_.mode).of_nothing);
      return;
    }
    Reducing pass = first_;
    for (int turn = 0;; turn = 1 - turn, pass = next_pass(pass)) {
      void* const into = Cut(pass).parts > 1 ? partials_[turn] : results;
      Pass<W>(pass, std::exchange(src, into), static_cast<W*>(into)).run(device_);
      if (into == results) return;
    }
  });

  using Mode = Elemwise::Mode;
  const TensorND folded(results, {{first_.outputs}, first_.compute});
  const TensorND finished(dst, {{first_.outputs}, first_.dst_dtype});
  const DType compute = first_.compute;
  if (first_.mode == Reduce::Mode::mean) {
    map(device_, {Mode::div, compute, {folded, Scalar(first_.divisor())}, folded});
  }
  if (addend != nullptr) {
    map(device_, {Mode::add, compute, {folded, ConstTensorND(addend, finished.layout)}, finished});
  } else if (results != dst) {
    map(device_, {Mode::identity, compute, {folded}, finished});
  }
}

}  // namespace tenon::detail::x86::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
