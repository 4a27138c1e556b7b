#include "x86/engines/reducer/reducer.h"

#include "x86/engines/map/map.h"
#include "x86/engines/reducer/fold_cut.h"
#include "x86/engines/reducer/fold_loops.h"
#include "x86/simd/casts.h"

HWY_BEFORE_NAMESPACE();
namespace tenon::detail::x86::HWY_NAMESPACE {
namespace {

/// The mode that reduces the partial results of another.
Reduce::Mode of_partials(Reduce::Mode mode) {
  return mode == Reduce::Mode::sum_of_squares ? Reduce::Mode::sum : mode;
}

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
    const int64_t bytes = cut_.task_size() * size_of(job_.src_dtype);
    cut_.for_each_task(device, bytes, [&](const FoldTask& task) {
      W* const dst = results_ + task.part * job_.outputs + task.dst;
      if (cut_.by_rows) {
        *dst = fold_rows(src_.at(task.src), task.part);
      } else {
        fold_tile(src_.at(task.src), task.part, task.lanes, dst);
      }
    });
  }

 private:
  using Staged = std::array<W, FoldCut::kStaged>;

  W fold_rows(const ConstRun& src, int64_t part) const {
    alignas(kLine) Staged staged;
    std::array<W, 2 * FoldCut::kDeepest> partials;
    int64_t count = 0;
    const int64_t most = src.as<W>() != nullptr ? FoldCut::kStretch : FoldCut::kStaged;
    cut_.for_each_run(part, most, [&](int64_t offset, int64_t n) {
      partials[count++] = loops_.row(view_run(src.at(offset), n, staged.data()), n);
    });
    return count == 1 ? partials[0] : merging_.row(partials.data(), count);
  }

  void fold_tile(const ConstRun& src, int64_t part, int64_t lanes, W* dst) const {
    alignas(kLine) std::array<W, FoldCut::kWidest> results;
    const int64_t width = lanes * cut_.repeat;
    std::fill_n(results.begin(), width, loops_.of_nothing);
    cut_.for_each_run(part, INT64_MAX, [&](int64_t offset, int64_t steps) {
      const ConstRun run = src.at(offset);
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
    const int64_t pitch = job_.lanes.src_stride;
    if (lanes > 1 && pitch != steps) {
      if (src.as<W>() != nullptr) return loops_.rows(src.as<W>(), pitch, lanes, steps, results);
      for (int64_t i = 0; i < lanes; ++i) load_run(src.at(i * pitch), steps, &staged[i * steps]);
      return loops_.rows(staged.data(), steps, lanes, steps, results);
    }
    const W* const rows = view_run(src, lanes * steps, staged.data());
    if (steps >= FoldCut::kTinyRow) return loops_.rows(rows, steps, lanes, steps, results);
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
      band = std::min(FoldCut::kStaged / width, rows - r);
      for (int64_t i = 0; i < band; ++i)
        load_run(src.at((r + i) * pitch), width, &staged[i * width]);
      loops_.columns(staged.data(), width, band, width, results);
    }
  }

  const Reducing& job_;
  FoldCut cut_;
  FoldLoops<W> loops_, merging_;
  ConstRun src_;
  W* results_;
};

/// The pass over the partial results of `pass`.
Reducing next_pass(const Reducing& pass) {
  return {of_partials(pass.mode), TensorLayout({FoldCut(pass).parts, pass.outputs}, pass.compute),
          AxisSet(1), TensorLayout({pass.outputs}, pass.compute)};
}

}  // namespace

bool Reducer::takes_gaps_of(const Reducing& reducing) {
  const Folding::Axis& inner = reducing.along_rows ? reducing.steps : reducing.lanes;
  return inner.src_stride == 1 && inner.extent >= 2 * FoldCut::kTinyRow;
}

Reducer::Reducer(const Reducing& reducing, const Device& device, Arena& arena)
    : first_(reducing), device_(device) {
  const int64_t size = size_of(reducing.compute);
  const bool as_it_is = reducing.dst_dtype == reducing.compute && !reducing.has_addend;
  results_ = as_it_is ? nullptr : arena.take<std::byte>(reducing.outputs, size);
  // Each pass leaves fewer partial results than the one before.
  Reducing pass = reducing;
  for (size_t i = 0; i < partials_.size() && FoldCut(pass).parts > 1; ++i, pass = next_pass(pass)) {
    partials_[i] = arena.take<std::byte>(FoldCut(pass).parts * pass.outputs, size);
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
      void* const into = FoldCut(pass).parts > 1 ? partials_[turn] : results;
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
