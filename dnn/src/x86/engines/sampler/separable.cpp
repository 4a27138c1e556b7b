#include "x86/engines/sampler/separable.h"

#include <algorithm>
#include <span>

#include "x86/engines/sampler/nearest.h"
#include "x86/engines/sampler/row_passes.h"

HWY_BEFORE_NAMESPACE();
namespace tenon::detail::x86::HWY_NAMESPACE {
namespace {

/// Whether a pixel's channels use vectors well enough without turning.
template <class W>
bool has_wide_pixels(const Resampling& plan) {
  return plan.channels % kLanes<W> == 0 || plan.channels >= 4 * kLanes<W>;
}

template <class W>
RowTasks blending_tasks(const Resampling& plan) {
  constexpr int64_t kPieceElements = 2048;
  constexpr int64_t kBandElements = 4096;
  RowTasks tasks(plan, has_wide_pixels<W>(plan) ? kBandElements : kPieceElements);
  const int64_t longest = std::max(tasks.piece, plan.width.most_inputs(tasks.piece));
  const bool grows = plan.channels == 1 && plan.width.inputs() <= plan.width.outputs();
  const int64_t unit = has_wide_pixels<W>(plan) ? 1 : grows ? 4 : kLanes<W>;
  const int64_t fitting = kBandElements / room_for(longest * plan.channels);
  tasks.band = std::clamp<int64_t>(tasks.rows, 1, std::max<int64_t>(fitting / unit, 1) * unit);
  return tasks;
}

/// `AxisMap::tabulate`, compiled once with this instruction set's rounding and fused operations.
template <class W>
HWY_NOINLINE HWY_FLATTEN void tabulate_run(const AxisMap map, AxisSpan run,
                                           const ListedTaps<W> taps) {
  map.tabulate(run, taps, run.first);
}

/// The taps of the first two axes, which say what rows a row of outputs is blended from.
template <class W>
struct RowSources {
  ListedTaps<W> depth, height;
  int64_t pitch, slice, plane;  ///< The elements in a row, a slice and a plane of the input.

  RowSources(const Resampling& plan, Arena& arena)
      : depth(plan.depth.outputs(), plan.depth.most_taps(), arena),
        height(plan.height.outputs(), plan.height.most_taps(), arena),
        pitch(plan.width.inputs() * plan.channels),
        slice(plan.height.inputs() * pitch),
        plane(plan.depth.inputs() * slice) {}

  /// Lists them in `room`.
  HWY_INLINE std::span<const RowTap<W>> of(const OutputRow& row, RowTap<W>* room) const {
    RowTap<W>* end = room;
    for (int64_t i = 0, slices = depth.counts[row.z]; i < slices; ++i) {
      const int64_t first = (depth.firsts[row.z] + i) * slice + height.firsts[row.y] * pitch;
      const W factor = depth.weight(row.z, i);
      for (int64_t j = 0, rows = height.counts[row.y]; j < rows; ++j) {
        const W weight = factor * height.weight(row.y, j);
        if (weight != 0) *end++ = {first + j * pitch, weight};
      }
    }
    return {room, end};
  }
};

/// The taps of a piece on the last axis. Its inputs are counted from the first that it reads.
template <class W>
class PieceTaps {
 public:
  PieceTaps(const RowTasks& tasks, Arena& arena)
      : map_(tasks.plan.width),
        taps_(room_for(tasks.piece), in_fours(map_.most_taps()), arena),
        pixels_(arena.take<int32_t>(in_fours(map_.most_taps()), taps_.pitch)) {}

  void prepare(AxisSpan columns) {
    points_ = columns.size();
    tabulate_run(map_, columns, taps_);
    inputs_ = {taps_.firsts[0], taps_.firsts[0] + 1};
    most_ = 1;
    for (int64_t i = 0; i < points_; ++i) {
      inputs_.end = std::max<int64_t>(inputs_.end, taps_.firsts[i] + taps_.counts[i]);
      most_ = std::max<int64_t>(most_, taps_.counts[i]);
      taps_.firsts[i] -= static_cast<int32_t>(inputs_.first);
    }
    fill_up();
    are_close_ = true;
    for (int64_t i = 0; i < points_; i += kLanes<W>)
      are_close_ = are_close_ && taps_.firsts[i + kLanes<W> - 1] - taps_.firsts[i] < kLanes<W>;
  }

  AxisSpan inputs() const { return inputs_; }
  /// Whether there are more taps than inputs, so that blending the rows first saves work.
  bool overlap() const { return most_ * points_ > inputs_.size(); }
  /// Whether they suit `blend_by_permuting`.
  bool are_close() const { return are_close_; }
  const int32_t* firsts() const { return taps_.firsts; }
  TapTable<W> table() const { return {pixels_, taps_.weights, points_, most_, taps_.pitch}; }

  /// The same, as `blend_taps` is fastest with.
  TapTable<W> padded_table() const {
    return {pixels_, taps_.weights, points_, most_ == 1 ? 1 : in_fours(most_), taps_.pitch};
  }

 private:
  static int64_t in_fours(int64_t taps) { return ceil_div(taps, 4) * 4; }

  /// Gives all points the same number of taps, and adds points up to a whole vector.
  void fill_up() {
    const int64_t points = room_for(points_);
    std::fill(taps_.firsts + points_, taps_.firsts + points, taps_.firsts[points_ - 1]);
    std::fill(taps_.counts + points_, taps_.counts + points, 0);
    const int32_t* HWY_RESTRICT const firsts = taps_.firsts;
    const int32_t* HWY_RESTRICT const counts = taps_.counts;
    for (int32_t k = 0; k < in_fours(most_); ++k) {
      W* HWY_RESTRICT const weights = &taps_.weight(0, k);
      int32_t* HWY_RESTRICT const pixels = pixels_ + k * taps_.pitch;
      for (int64_t i = 0; i < points; ++i) {
        weights[i] = k < counts[i] ? weights[i] : 0;
        pixels[i] = weights[i] != 0 ? firsts[i] + k : kNoPixel;
      }
    }
  }

  const AxisMap& map_;
  ListedTaps<W> taps_;
  int32_t* pixels_;
  AxisSpan inputs_{};
  int64_t points_ = 0, most_ = 0;
  bool are_close_ = false;
};

/// It fetches the rows for a few KiB of outputs ahead, or for a band if that has several planes.
Lookahead lookahead_for(const RowTasks& tasks) {
  const Resampling& plan = tasks.plan;
  const int64_t step = ceil_div(plan.height.inputs(), plan.height.outputs());
  const int64_t rows_in_plane = plan.depth.outputs() * plan.height.outputs();
  const int64_t length = plan.width.most_inputs(tasks.piece) * plan.channels;
  const int64_t rows = tasks.band > rows_in_plane ? ceil_div(tasks.band, rows_in_plane) *
                                                        plan.depth.inputs() * plan.height.inputs()
                                                  : std::max(step, ceil_div(2048, length));
  return {.fresh = step * ceil_div(plan.depth.inputs(), plan.depth.outputs()),
          .bytes = rows * plan.width.inputs() * plan.channels * size_of(plan.dtype)};
}

/// One worker's two passes, and the buffers between them.
template <class W>
class BandPasses {
 public:
  BandPasses(const RowTasks& tasks, Arena& arena)
      : plan_(tasks.plan),
        ahead_(lookahead_for(tasks)),
        piece_(tasks, arena),
        row_taps_(arena.take<RowTap<W>>(plan_.depth.most_taps(), plan_.height.most_taps())) {
    const int64_t inputs = plan_.width.most_inputs(tasks.piece) * plan_.channels;
    const int64_t outputs = tasks.piece * plan_.channels;
    const int64_t turned_rows = has_wide_pixels<W>(plan_) ? 0 : tasks.band;
    // An odd number of cache lines keeps the rows of a band in different sets of the cache.
    blended_.pitch = room_for(inputs) | room_for(1);
    blended_.data = arena.take<W>(tasks.band, blended_.pitch);
    arena.take<W>(plan_.width.most_taps() + kLanes<W>);  // For what is read past the last row.
    sums_ = arena.take<W>(tasks.band, outputs);
    turned_inputs_ = arena.take<W>(turned_rows, inputs);
    turned_outputs_ = arena.take<W>(turned_rows, outputs);
  }

  void prepare(AxisSpan columns) { piece_.prepare(columns); }

  /// Makes one task, whose first output is at `dst`.
  template <class T>
  void run(const T* src, const RowSources<W>& sources, AxisSpan rows, Sink<T> dst) const {
    src += piece_.inputs().first * plan_.channels;
    if constexpr (!std::is_same_v<T, uint8_t>) {
      if (plan_.channels % kLanes<W> == 0) {
        if (!piece_.overlap()) return blend_in_one_pass(src, sources, rows, dst);
        blend_down(src, sources, rows);
        return blend_whole_vectors(rows.size(), dst);
      }
    }
    blend_down(src, sources, rows);
    blend_across(rows.size(), {dst.data, plan_.dtype}, dst.streams);
  }

 private:
  int64_t dst_pitch() const { return plan_.width.outputs() * plan_.channels; }

  /// The first pass. Rows that differ only in their plane share their taps, and go together.
  template <class T>
  HWY_NOINLINE HWY_FLATTEN void blend_down(const T* src, const RowSources<W> sources,
                                           AxisSpan rows) const {
    const int64_t rows_in_plane = plan_.depth.outputs() * plan_.height.outputs();
    const int64_t length = piece_.inputs().size() * plan_.channels;
    const int64_t planes = rows.size() / rows_in_plane;
    const int64_t rest = rows.size() % rows_in_plane;
    const Lookahead ahead = ahead_;
    const ChannelRows<W> blended = blended_;
    OutputRow row(plan_, rows.first);
    for (int64_t i = 0; i < std::min(rows.size(), rows_in_plane); ++i, row.advance()) {
      blend_rows<T, W>(sources.of(row, row_taps_), length, planes + (i < rest ? 1 : 0),
                       {src + row.plane * sources.plane, sources.plane},
                       {blended.row(i), rows_in_plane * blended.pitch}, ahead);
    }
  }

  /// The second pass, for pixels of whole vectors.
  template <class T>
  HWY_NOINLINE HWY_FLATTEN void blend_whole_vectors(int64_t rows, Sink<T> dst) const {
    for (int64_t i = 0; i < rows; ++i) {
      const W* const row = blended_.row(i);
      blend_to_sink(
          piece_.table(), plan_.channels, dst + i * dst_pitch(),
          [=](int64_t offset, int64_t /*count*/, const auto& add) { add(row + offset, 1); });
    }
  }

  /// Both passes at once, for the same.
  template <class T>
  HWY_NOINLINE HWY_FLATTEN void blend_in_one_pass(const T* src, const RowSources<W> sources,
                                                  AxisSpan rows, Sink<T> dst) const {
    const Lookahead ahead = ahead_;
    OutputRow row(plan_, rows.first);
    for (int64_t i = 0; i < rows.size(); ++i, row.advance()) {
      const std::span<const RowTap<W>> taps = sources.of(row, row_taps_);
      const T* const plane = src + row.plane * sources.plane;
      blend_to_sink(piece_.table(), plan_.channels, dst + i * dst_pitch(),
                    [=](int64_t offset, int64_t count, const auto& add) {
                      for (const RowTap<W>& tap : taps) {
                        ahead.fetch(plane + tap.offset + offset, count);
                        add(plane + tap.offset + offset, tap.weight);
                      }
                    });
    }
  }

  /// The second pass, for any pixels.
  void blend_across(int64_t rows, const Run& dst, bool stream) const {
    const int64_t length = piece_.table().points * plan_.channels;
    const int64_t pitch = dst_pitch();
    if (W* const direct = stream ? nullptr : dst.as<W>()) return blend_into(rows, {direct, pitch});
    blend_into(rows, {sums_, length});
    if (length == pitch) return store_sums(sums_, rows * length, dst, stream);
    for (int64_t i = 0; i < rows; ++i)
      store_sums(sums_ + i * length, length, dst.at(i * pitch), stream);
  }

  void blend_into(int64_t rows, ChannelRows<W> dst) const {
    const int64_t channels = plan_.channels;
    if (has_wide_pixels<W>(plan_)) {
      for (int64_t i = 0; i < rows; ++i) blend_pixels(blended_.row(i), channels, dst.row(i));
    } else if (channels == 1 && piece_.are_close()) {
      blend_by_permuting<W>(piece_.table(), piece_.firsts(), rows, {blended_.data, blended_.pitch},
                            dst);
    } else {
      transpose_words(blended_.data, blended_.pitch, rows, piece_.inputs().size() * channels,
                      turned_inputs_, rows);
      blend_pixels(turned_inputs_, channels * rows, turned_outputs_);
      transpose_words(turned_outputs_, rows, piece_.table().points * channels, rows, dst.data,
                      dst.pitch);
    }
  }

  void blend_pixels(const W* src, int64_t channels, W* dst) const {
    blend_taps<W>(piece_.padded_table(), {{src, dtype_of<W>}, channels}, channels, {dst, channels});
  }

  const Resampling& plan_;
  Lookahead ahead_;
  PieceTaps<W> piece_;
  RowTap<W>* row_taps_;
  ChannelRows<W> blended_;  // What the first pass gives.
  W *sums_, *turned_inputs_, *turned_outputs_;
};

/// A Resampling whose sums are taken in W.
template <class W>
class SeparableBlender {
 public:
  SeparableBlender(const Resampling& plan, const Device& device, Arena& arena)
      : device_(device),
        tasks_(blending_tasks<W>(plan)),
        chunk_(tasks_.chunk(device, 2 * sizeof(W))),
        sources_(plan, arena),
        passes_(tasks_, workers_for(device, tasks_.count(), chunk_), arena) {}

  void run(const ConstTensorND& src, const TensorND& dst) const {
    const Resampling& plan = tasks_.plan;
    tabulate_run(plan.depth, {0, plan.depth.outputs()}, sources_.depth);
    tabulate_run(plan.height, {0, plan.height.outputs()}, sources_.height);
    const bool stream = should_stream(dst);
    parallel_work(device_, tasks_.count(), chunk_, [&](int worker, int64_t begin, int64_t end) {
      BandPasses<W> passes = passes_.of(worker, tasks_);
      const auto prepare = [&](AxisSpan columns) { passes.prepare(columns); };
      tasks_.for_each(begin, end, prepare, [&](AxisSpan columns, AxisSpan rows) {
        const int64_t first = (rows.first * plan.width.outputs() + columns.first) * plan.channels;
        visit_summed(plan.dtype, [&]<class T>(T) {
          passes.run(src.as<T>(), sources_, rows, Sink<T>{dst.as<T>() + first, stream});
        });
      });
      hwy::FlushStream();
    });
  }

 private:
  /// Calls `f(T{})` for a dtype that is summed in W.
  template <class F>
  static void visit_summed(DType dtype, const F& f) {
    if constexpr (std::is_same_v<W, double>) {
      if (dtype == DType::u8) return f(uint8_t{});
    }
    visit_float_computed_as<W>(dtype, f);
  }

  const Device& device_;
  RowTasks tasks_;
  int64_t chunk_;
  RowSources<W> sources_;
  WorkerScratch<BandPasses<W>> passes_;
};

/// Calls `f` with whatever runs this plan, which takes its memory from the arena.
template <class F>
void visit_resampler(const Resampling& plan, const Device& device, Arena& arena, const F& f) {
  if (plan.only_copies) return f(NearestCopier(plan, device, arena));
  visit_wide(plan.sum_dtype(), [&]<class W>(W) { f(SeparableBlender<W>(plan, device, arena)); });
}

}  // namespace

Resampler::Resampler(const Resampling& plan, const Device& device, Arena& arena)
    : plan_(plan), device_(device), arena_(arena) {
  visit_resampler(plan, device, arena, [](const auto& /*only measured*/) {});
}

void Resampler::run(const ConstTensorND& inputs, const TensorND& outputs) const {
  Arena arena = arena_;
  visit_resampler(plan_, device_, arena, [&](const auto& method) { method.run(inputs, outputs); });
}

}  // namespace tenon::detail::x86::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
