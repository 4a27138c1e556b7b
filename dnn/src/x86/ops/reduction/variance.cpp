#include "common/ops/reduction/variance.h"

#include "x86/engines/map/map.h"
#include "x86/engines/reducer/fold_cut.h"
#include "x86/ops/reduction/deviations.h"

// Variance and its gradient, by the method of common/ops/reduction/variance.h, on the tasks of the
// reducer (see engines/reducer/reducer.h). As there, vectors run along the contiguous axis, and
// tiny rows are turned into columns.
//
// Where a task has all the terms of its outputs, it also finishes them, and writes the gradient
// while the terms are still in the cache. Memory is then read once, and no workspace is needed.
// Otherwise each part leaves its Deviations in the workspace, a small second step merges them, and
// the gradient reads src again.

HWY_BEFORE_NAMESPACE();
namespace tenon::detail::x86::HWY_NAMESPACE {
namespace {

/// The Deviations of each part of each output, as [parts, outputs], if there are several parts.
struct PartDeviations {
  Triples all{};

  PartDeviations(const Dispersion& problem, const Device& /*device*/, Arena& arena) {
    const int64_t parts = FoldCut(problem).parts;
    if (parts > 1) all = {arena.take<double>(3 * parts, problem.outputs), parts * problem.outputs};
  }
};

/// The passes over src, whose elements are read as W.
template <class W>
class DispersionPasses {
 public:
  /// It gets the Estimates of a task's outputs.
  using Finish = FunctionRef<void(const FoldTask&, Triples)>;

  template <class Op>
  explicit DispersionPasses(const Call<Op>& call)
      : device_(call.device),
        job_(call.problem),
        cut_(call.problem),
        src_(run_of(call.in.src)),
        partials_(call.template scratch<PartDeviations>().all) {}

  void estimate(Finish finish) const {
    cut_.for_each_task(device_, task_bytes(), [&](const FoldTask& task) {
      Room room;
      const Triples tile = triples_in(room);
      sum_part(task, tile);
      if (cut_.parts == 1) return finish(task, estimates_of(task, tile));
      tile.copy_to(partials_ + task.part * job_.outputs + task.output, task.lanes);
    });
    if (cut_.parts == 1) return;
    const FoldCut merging = cut_.whole(kMergedAtOnce);
    merging.for_each_task(device_, merging.tile * cut_.parts * kLine, [&](const FoldTask& task) {
      Room room;
      const Triples tile = triples_in(room);
      const auto terms_in = [&](int64_t part) { return cut_.terms_in(part); };
      merge_deviations(partials_ + task.output, cut_.parts, job_.outputs, task.lanes,
                       job_.estimator.per_term, terms_in, tile);
      finish(task, estimates_of(task, tile));
    });
  }

  /// `to_slopes` turns Estimates into Slopes.
  void differentiate(Finish to_slopes, const TensorND& grad_src) const {
    const bool streams = should_stream(grad_src);
    const auto write = [&](const FoldTask& task) {
      Room room;
      const Triples tile = triples_in(room);
      if (cut_.parts == 1) {
        sum_part(task, tile);
        to_slopes(task, estimates_of(task, tile));
      } else {
        (partials_ + task.output).copy_to(tile, task.lanes);
      }
      write_gradient(task, tile, run_of(grad_src), streams);
    };
    if (cut_.parts > 1) {
      estimate([&](const FoldTask& task, Triples tile) {
        to_slopes(task, tile);
        tile.copy_to(partials_ + task.output, task.lanes);
      });
    }
    cut_.for_each_task(device_, 2 * task_bytes(), write, streams);
  }

 private:
  static constexpr int64_t kMergedAtOnce = 64;
  // Shorter rows are turned. Writing has to turn them back, and needs no sum across lanes.
  static constexpr int64_t kTinyToSum = 16, kTinyToWrite = 8;
  // The gap keeps the three arrays in different sets of the cache.
  static constexpr int64_t kPitch = FoldCut::kWidest + 3 * kLine / sizeof(double);

  struct alignas(kLine) Room : std::array<double, 3 * kPitch> {};
  struct alignas(kLine) Staged : std::array<W, FoldCut::kStaged> {};

  /// Where a TermBlock lies in src.
  struct Place {
    int64_t offset, rows, width, pitch;
  };

  static Triples triples_in(Room& room) { return {room.data(), kPitch}; }
  int64_t task_bytes() const { return cut_.task_size() * 2 * int64_t{sizeof(W)}; }
  bool has_rows_below(int64_t length) const {
    return job_.along_rows && job_.steps.extent < length;
  }

  /// Calls `f(place)` for the terms of a task, in blocks that fit Staged if they are `staged`.
  template <class F>
  HWY_INLINE void for_each_place(const FoldTask& task, bool staged, const F& f) const {
    const int64_t most = cut_.by_rows && staged ? FoldCut::kStaged : INT64_MAX;
    const int64_t width = task.lanes * cut_.repeat;
    const int64_t pitch = job_.steps.src_stride * cut_.repeat;
    const int64_t band = std::min(2 * kStreams, staged ? FoldCut::kStaged / width : INT64_MAX);
    cut_.for_each_run(task.part, most, [&](int64_t offset, int64_t steps) {
      // It is one loop so that `f` is inlined once.
      for (int64_t done = 0; done < steps;) {
        const int64_t left = steps - done;
        Place place{task.src + offset + done * job_.steps.src_stride, task.lanes, steps, steps};
        if (job_.along_rows) {
          done = steps;
        } else if (left >= cut_.repeat) {
          place = {place.offset, std::min(band, left / cut_.repeat), width, pitch};
          done += place.rows * cut_.repeat;
        } else {
          place = {place.offset, 1, left * task.lanes, left * task.lanes};
          done = steps;
        }
        f(place);
      }
    });
  }

  /// Calls `f(offset in src, offset in a contiguous block, count)` for each run of a place.
  template <class F>
  HWY_INLINE static void for_each_row(const Place& place, const F& f) {
    if (place.pitch == place.width) return f(place.offset, 0, place.rows * place.width);
    for (int64_t r = 0; r < place.rows; ++r)
      f(place.offset + r * place.pitch, r * place.width, place.width);
  }

  HWY_INLINE TermBlock<W> read(const Place& place, bool turns, Staged& staged,
                               Staged& turned) const {
    TermBlock<W> block{src_.at(place.offset).template as<W>(), place.rows, place.width, place.pitch,
                       job_.along_rows};
    if (block.data == nullptr) {
      for_each_row(place, [&](int64_t offset, int64_t i, int64_t count) {
        load_run(src_.at(offset), count, &staged[i]);
      });
      block.data = staged.data();
      block.pitch = place.width;
    }
    if (!turns) return block;
    const int64_t bytes = place.rows * place.width * size_of(src_.dtype);
    for (int64_t byte = bytes; byte < 2 * bytes; byte += kLine)
      prefetch(src_.at(place.offset).data, byte);
    transpose_words(block.data, place.width, place.rows, place.width, turned.data(), place.rows);
    return {turned.data(), place.width, place.rows, place.rows, false};
  }

  /// Fills in the copies of each output that `repeat` asks for.
  void repeat(double* values, int64_t lanes) const {
    for (int64_t done = lanes; done < lanes * cut_.repeat; done *= 2)
      std::copy_n(values, std::min(done, lanes * cut_.repeat - done), values + done);
  }

  /// Finds the Deviations of a task's terms, about the first term of each output.
  void sum_part(const FoldTask& task, Triples tile) const {
    sum_about_centers(task, tile, /*has_centers=*/false);
    if constexpr (std::is_same_v<W, double>) {
      if (move_far_centers(task, tile)) sum_about_centers(task, tile, /*has_centers=*/true);
    }
  }

  void sum_about_centers(const FoldTask& task, Triples tile, bool has_centers) const {
    Staged staged, turned;
    const std::array<double*, 3> arrays = tile.arrays();
    const int64_t lanes = task.lanes;
    for (double* const sums : {arrays[1], arrays[2]}) std::fill_n(sums, lanes * cut_.repeat, 0);
    bool is_first = true;
    for_each_place(task, src_.template as<W>() == nullptr, [&](const Place& place) {
      const TermBlock<W> block = read(place, has_rows_below(kTinyToSum), staged, turned);
      if (std::exchange(is_first, false)) {
        const int64_t apart = block.has_output_for_each_row ? block.pitch : 1;
        for (int64_t i = 0; !has_centers && i < lanes; ++i) arrays[0][i] = block.data[i * apart];
        repeat(arrays[0], lanes);
      }
      block.add_to(tile);
    });
    for (double* const sums : {arrays[1], arrays[2]}) {
      for (int64_t copies = cut_.repeat; copies > 1; copies -= copies / 2) {
        const double* const others = sums + (copies - copies / 2) * lanes;
        for (int64_t i = 0; i < copies / 2 * lanes; ++i) sums[i] += others[i];
      }
    }
  }

  /// If a center is so far from its mean that seven bits would cancel, moves all to their means.
  bool move_far_centers(const FoldTask& task, Triples tile) const {
    constexpr double kMostLoss = 128;
    const auto count = static_cast<double>(cut_.terms_in(task.part));
    if (count <= kMostLoss) return false;
    const auto [centers, sums, squares] = tile.arrays();
    bool is_far = false;
    for (int64_t i = 0; i < task.lanes; ++i)
      is_far |= sums[i] * sums[i] > (1 - 1 / kMostLoss) * count * squares[i];
    for (int64_t i = 0; is_far && i < task.lanes; ++i) centers[i] += sums[i] / count;
    return is_far;
  }

  /// Turns the Deviations of whole outputs into their Estimates.
  Triples estimates_of(const FoldTask& task, Triples tile) const {
    const bool are_finite = deviations_to_estimates(job_.estimator, tile, task.lanes);
    if constexpr (std::is_same_v<W, double>) {
      const auto [dst, means, rests] = tile.arrays();
      for (int64_t i = 0; !are_finite && i < task.lanes; ++i) {
        if (!std::isnan(means[i])) continue;
        const Estimate found = estimate_shrunk(src_.as<W>() + task.src + i * job_.lanes.src_stride);
        std::tie(dst[i], means[i], rests[i]) = std::tie(found.dst, found.mean, found.rest);
      }
    }
    return tile;
  }

  /// The slow way, for one output whose sums overflowed or met a NaN.
  Estimate estimate_shrunk(const W* terms) const {
    constexpr int64_t kRun = 256;
    Deviations<double> all;
    for (int64_t part = 0; part < cut_.parts && !std::isnan(all.sum); ++part) {
      cut_.for_each_run(part, kRun, [&](int64_t offset, int64_t steps) {
        Deviations<double> run;
        for (int64_t i = 0; i < steps; ++i)
          run.add(terms[offset + i * job_.steps.src_stride] * Estimator::kShrink);
        all.merge(run);
      });
    }
    return job_.estimator.estimate(all, 1 / Estimator::kShrink);
  }

  void write_gradient(const FoldTask& task, Triples slopes, const Run& grad_src,
                      bool streams) const {
    Staged staged, turned;
    for (double* const values : slopes.arrays()) repeat(values, task.lanes);
    const bool turns = has_rows_below(kTinyToWrite);
    W* const direct = streams || turns ? nullptr : grad_src.as<W>();
    for_each_place(task, /*staged=*/direct == nullptr, [&](const Place& place) {
      const TermBlock<W> block = read(place, turns, staged, turned);
      W* const buffer = turns ? turned.data() : staged.data();
      block.differentiate(slopes, direct != nullptr ? direct + place.offset : buffer,
                          direct != nullptr ? block.pitch : block.width);
      if (direct != nullptr) return;
      if (turns)
        transpose_words(turned.data(), place.rows, place.width, place.rows, staged.data(),
                        place.width);
      for_each_row(place, [&](int64_t offset, int64_t i, int64_t count) {
        store_run(&staged[i], count, grad_src.at(offset), streams);
      });
    });
  }

  const Device& device_;
  const Dispersion& job_;
  FoldCut cut_;
  ConstRun src_;
  Triples partials_;
};

static_assert(FoldCut::kWidest <= kMostRunDoubles);

/// A task's outputs in a result of the forward, or in its gradient.
template <class Void>
BasicRun<Void> outputs_of(const FoldTask& task, const Folding& job,
                          const BasicTensor<Void>& tensor) {
  return run_of(tensor, std::max<int64_t>(job.lanes.dst_stride, 1)).at(task.dst);
}

void variance(const Call<Variance>& call) {
  const Dispersion& job = call.problem;
  if (job.is_empty) {
    for (const TensorND& result : {call.out.dst, call.out.mean})
      map(call.device, {Elemwise::Mode::identity, DType::f32, {Scalar(Estimator::kNaN)}, result});
    return;
  }
  const auto write = [&](const FoldTask& task, Triples estimates) {
    const auto [dst, means, rests] = estimates.arrays();
    store_run_of_doubles(dst, task.lanes, outputs_of(task, job, call.out.dst));
    store_run_of_doubles(means, task.lanes, outputs_of(task, job, call.out.mean));
  };
  visit_wide(job.dtype, [&]<class W>(W) { DispersionPasses<W>(call).estimate(write); });
}

void variance_backward(const Call<VarianceBackward>& call) {
  const Dispersion& job = call.problem;
  if (job.is_empty) return;
  const auto to_slopes = [&](const FoldTask& task, Triples estimates) {
    alignas(kLine) std::array<double, FoldCut::kWidest> grad_dst, grad_mean;
    load_run_as_doubles(outputs_of(task, job, call.in.grad_dst), task.lanes, grad_dst.data());
    if (call.in.grad_mean)
      load_run_as_doubles(outputs_of(task, job, *call.in.grad_mean), task.lanes, grad_mean.data());
    estimates_to_slopes(job.estimator, estimates, task.lanes, grad_dst.data(),
                        call.in.grad_mean ? grad_mean.data() : nullptr);
  };
  visit_wide(job.dtype, [&]<class W>(W) {
    DispersionPasses<W>(call).differentiate(to_slopes, call.out.grad_src);
  });
}

}  // namespace
}  // namespace tenon::detail::x86::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

namespace tenon::detail {

template <>
KernelTable<Variance> kernel_table<Variance, Backend::x86, x86::simd::kIsa>() {
  static constexpr Kernel<Variance> kTable[] = {{.name = "x86.deviations",
                                                 .packing = kVariancePacking,
                                                 .workspace = reserve<x86::simd::PartDeviations>,
                                                 .run = x86::simd::variance}};
  return kTable;
}

template <>
KernelTable<VarianceBackward> kernel_table<VarianceBackward, Backend::x86, x86::simd::kIsa>() {
  static constexpr Kernel<VarianceBackward> kTable[] = {
      {.name = "x86.deviations",
       .packing = kVarianceBackwardPacking,
       .workspace = reserve<x86::simd::PartDeviations>,
       .run = x86::simd::variance_backward}};
  return kTable;
}

}  // namespace tenon::detail
