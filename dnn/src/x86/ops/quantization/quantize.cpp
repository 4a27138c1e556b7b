#include "common/ops/quantization/quantize.h"

#include "common/math/float_array.h"
#include "common/math/formulas.h"
#include "x86/simd/casts.h"

// Quantize, Dequantize, FakeQuantize and its gradient, each in one pass over memory.
//
// A thread takes a patch (see patches.h), and spreads its scales and zero points into arrays with
// an entry for each column. Its steps are then plain loops over whole vectors, however short the
// runs are. 16-bit floats pass through a buffer in the cache. The gradient adds its terms by
// column, folds the columns of each group when the patch ends, and last adds up the patches in
// their order. Patches do not depend on the threads, so neither do those sums.

HWY_BEFORE_NAMESPACE();
namespace tenon::detail::x86::HWY_NAMESPACE {
namespace {

template <class W>
HWY_INLINE Lanes<W> nearest_level(Lanes<W> x) {
  return hn::Round(x.v);
}

#include "common/ops/quantization/quantizer-inl.h"

constexpr int64_t kPatchSteps = 16;

/// A number for each column of a patch, with room for the rest of the last vectors.
template <class W>
struct alignas(kLine) ColumnBuffer : std::array<W, ScalePatches::kColumns + 4 * kLanes<W>> {};

/// The scales and zero points of a patch's columns.
template <class W>
class ColumnScales {
 public:
  /// If a patch is all of one group, only this many entries are kept, and used over and over.
  static constexpr int64_t kFewEntries = 4 * kLanes<W>;

  ColumnScales(const Levels& levels, const ConstTensorND& scale,
               const std::optional<ConstTensorND>& zero_point)
      : levels_(levels), scale_(run_of(scale)) {
    if (zero_point) {
      zero_point_ = run_of(*zero_point);
    } else {
      zeros_.fill(std::clamp<W>(0, levels.lowest, levels.highest));
    }
  }

  HWY_NOINLINE void open(const ScalePatch& patch) {
    const int64_t groups = patch.groups();
    const int64_t entries = groups == 1 ? kFewEntries + kLanes<W> : patch.columns;
    // Neighbouring patches often have the same groups.
    if (patch.group == group_ && entries == entries_) return;
    group_ = patch.group;
    entries_ = entries;
    mask_ = groups == 1 ? kFewEntries - 1 : -1;
    const int64_t run = groups == 1 ? entries : patch.run;
    const int64_t period = groups == 1 ? entries : patch.period;

    ColumnBuffer<W> own;
    spread(view_run(scale_.at(group_), groups, own.data()), run, period, scales_.data());
    if (!zero_point_) return;
    const W* const zeros = view_run(zero_point_->at(group_), groups, own.data());
    for_lanes<W>(groups, [&, levels = levels_](auto at) {
      store(own.data(), Whole{at.i}, Quantizer<Lanes<W>>::settled_zero(levels, load(zeros, at)));
    });
    spread(own.data(), run, period, zeros_.data());
  }

  /// What a loop needs, by value, so that it stays in registers.
  struct View {
    Levels levels;
    const W *scales, *zeros;
    int64_t mask;

    /// The entry of the column at which a vector starts.
    HWY_INLINE Whole entry(int64_t column) const { return {column & mask}; }
    HWY_INLINE Quantizer<Lanes<W>> operator[](int64_t column) const {
      return {levels, load(scales, entry(column)), load(zeros, entry(column))};
    }
  };

  View view() const { return {levels_, scales_.data(), zeros_.data(), mask_}; }

 private:
  /// Repeats each value for its run, and then that period until all entries are filled.
  HWY_NOINLINE void spread(const W* values, int64_t run, int64_t period, W* columns) const {
    // A run's last vectors reach into the next run, which then overwrites that. For short runs,
    // their number is a constant, which spares an inner loop.
    const auto fill_runs = [=](auto vectors) {
      const W* value = values;
      for (int64_t first = 0; first < period; first += run) {
        const Lanes<W> all = *value++;
        for (int64_t k = 0; k < vectors(first); ++k)
          store(columns, Whole{first + k * kLanes<W>}, all);
      }
    };
    if (run == 1) {
      std::copy_n(values, period, columns);
    } else if (run <= kLanes<W>) {
      fill_runs([](int64_t) { return 1; });
    } else if (run <= 2 * kLanes<W>) {
      fill_runs([](int64_t) { return 2; });
    } else if (run <= 4 * kLanes<W>) {
      fill_runs([](int64_t) { return 4; });
    } else {
      fill_runs([=](int64_t first) { return ceil_div(std::min(run, period - first), kLanes<W>); });
    }
    for (int64_t done = period; done < entries_; done *= 2)
      std::copy_n(columns, std::min(done, entries_ - done), columns + done);
    store(columns, Whole{entries_}, Lanes<W>(1));
  }

  Levels levels_;
  ConstRun scale_;
  std::optional<ConstRun> zero_point_;
  int64_t group_ = -1, entries_ = 0, mask_ = 0;
  ColumnBuffer<W> scales_, zeros_;
};

/// Calls `f(patch, view of its scales)` for every patch, on all threads.
template <class W, class Op, class F>
void for_each_scale_patch(const Call<Op>& call, int64_t bytes_for_element, const F& f) {
  const ScalePatches patches(call.problem.groups, kPatchSteps);
  const int64_t count = patches.count();
  if (count == 0) return;
  const int64_t chunk =
      even_chunk(call.device, count, ceil_div(call.problem.size, count) * bytes_for_element);
  parallel_for(call.device, count, chunk, [&](int64_t begin, int64_t end) {
    ColumnScales<W> scales(call.problem.levels, call.in.scale, call.in.zero_point);
    for (int64_t number = begin; number < end; ++number) {
      const ScalePatch patch = patches[number];
      scales.open(patch);
      f(patch, scales.view());
    }
    hwy::FlushStream();
  });
}

/// One step of a patch.
struct PatchStep {
  int64_t first, count;
  int64_t next;  ///< Where the next step starts, or probably the next patch.
};

template <class F>
HWY_INLINE void for_each_patch_step(const ScalePatch& patch, const F& f) {
  for (int64_t at = patch.first; at < patch.end; at += patch.pitch) {
    const int64_t count = std::min<int64_t>(patch.columns, patch.end - at);
    const int64_t after = patch.pitch == patch.columns ? patch.end : patch.first + count;
    f(PatchStep{at, count, at + patch.pitch < patch.end ? at + patch.pitch : after});
  }
}

/// A step of an input, as W. Loading from it also prefetches the next step, which may be far away.
template <class W>
class StepReader {
 public:
  HWY_INLINE StepReader(const ConstRun& all, const PatchStep& step, ColumnBuffer<W>& buffer)
      : values_(view_run(all.at(step.first), step.count, buffer.data())),
        all_(all.data),
        size_(size_of(all.dtype)),
        next_(step.next * size_) {}

  template <class At>
  HWY_INLINE Lanes<W> operator[](At at) const {
    prefetch(all_, next_ + at.i * size_);
    return load(values_, at);
  }

 private:
  const W* values_;
  const void* all_;
  int64_t size_, next_;
};

/// Has `write(sink)` produce `count` floats of a run: in their place if they are W, or else in a
/// buffer from which they are rounded.
template <class W, class Write>
HWY_INLINE void write_floats(const Run& dst, int64_t count, bool stream, const Write& write) {
  ColumnBuffer<W> buffer;
  W* const direct = dst.as<W>();
  write(direct != nullptr ? Sink<W>{direct, stream} : Sink<W>{buffer.data()});
  if (direct == nullptr) store_run(buffer.data(), count, dst, stream);
}

/// The tag of as many T as a vector has lanes of W.
template <class T, class W>
using AsManyAs = hn::Rebind<T, Tag<W>>;

/// Stores the low bytes of small whole numbers, which serves i8 and u8 alike.
template <class W, class At>
HWY_INLINE void store_level_bytes(uint8_t* dst, At at, Lanes<W> x) {
  // Adding this leaves the number in the low bits.
  constexpr W kRounder = uint64_t{3} << (std::numeric_limits<W>::digits - 2);
  const AsManyAs<uint8_t, W> d;
  const auto bytes = hn::TruncateTo(d, (x + kRounder).template as<hwy::MakeUnsigned<W>>().v);
  if constexpr (std::is_same_v<At, Whole>) {
    hn::StoreU(bytes, d, dst + at.i);
  } else {
    store_first(bytes, d, dst + at.i, at.count);
  }
}

/// The distance of each level from the lowest. `flip` is the sign bit for i8, and 0 for u8.
template <class W, class At>
HWY_INLINE Lanes<W> load_level_bytes(const uint8_t* src, At at, uint8_t flip) {
  const AsManyAs<uint8_t, W> d;
  std::array<uint8_t, kLanes<W>> few{};
  src += at.i;
  if constexpr (std::is_same_v<At, Part>) {
    std::copy_n(src, at.count, few.data());
    src = few.data();
  }
  const auto whole =
      hn::PromoteTo(AsManyAs<int32_t, W>(), hn::Xor(hn::LoadU(d, src), hn::Set(d, flip)));
  if constexpr (std::is_same_v<W, float>) {
    return hn::ConvertTo(Tag<W>(), whole);
  } else {
    return hn::PromoteTo(Tag<W>(), whole);
  }
}

template <class W>
using ScalesView = typename ColumnScales<W>::View;

template <class W>
HWY_FLATTEN void quantize_patch(const ScalePatch& patch, ScalesView<W> scales, const ConstRun& src,
                                uint8_t* dst) {
  scales.levels.by_reciprocal = false;  // Now the compiler knows it too.
  ColumnBuffer<W> buffer;
  for_each_patch_step(patch, [&](const PatchStep step) {
    const StepReader<W> x(src, step, buffer);
    for_lanes<W>(step.count, [=](auto at) {
      store_level_bytes(dst + step.first, at, scales[at.i].quantize(x[at]));
    });
  });
}

template <class W>
HWY_FLATTEN void dequantize_patch(const ScalePatch& patch, const ScalesView<W> scales,
                                  const uint8_t* src, const Run& dst, bool stream) {
  const uint8_t flip = scales.levels.lowest < 0 ? 0x80 : 0;
  for_each_patch_step(patch, [&](const PatchStep step) {
    write_floats<W>(dst.at(step.first), step.count, stream, [&](const Sink<W> sink) {
      sink.for_lanes(step.count, [=](auto at) {
        prefetch(src, step.next + at.i);
        const Lanes<W> above = load_level_bytes<W>(src + step.first, at, flip);
        sink.put(at, scales[at.i].dequantize(above + scales.levels.lowest));
      });
    });
  });
}

template <class W>
HWY_FLATTEN void fake_quantize_patch(const ScalePatch& patch, const ScalesView<W> scales,
                                     const ConstRun& src, const Run& dst, bool stream,
                                     uint8_t* in_range) {
  ColumnBuffer<W> buffer;
  for_each_patch_step(patch, [&](const PatchStep step) {
    const StepReader<W> x(src, step, buffer);
    write_floats<W>(dst.at(step.first), step.count, stream, [&](const Sink<W> sink) {
      sink.for_lanes(step.count, [=](auto at) {
        const Quantizer<Lanes<W>> quantizer = scales[at.i];
        const Lanes<W> level = quantizer.unclamped(x[at]);
        sink.put(at, quantizer.dequantize(quantizer.clamped(level)));
        if (in_range == nullptr) return;
        store_level_bytes(in_range + step.first, at,
                          select(quantizer.is_in_range(level), Lanes<W>(1), Lanes<W>(0)));
      });
    });
  });
}

void quantize(const Call<Quantize>& call) {
  visit_wide(call.problem.dtype, [&]<class W>(W) {
    for_each_scale_patch<W>(call, 2 * sizeof(W), [&](const ScalePatch& patch, auto scales) {
      quantize_patch<W>(patch, scales, run_of(call.in.src), call.out.dst.as<uint8_t>());
    });
  });
}

void dequantize(const Call<Dequantize>& call) {
  const bool stream = should_stream(call.out.dst);
  visit_wide(call.problem.dtype, [&]<class W>(W) {
    for_each_scale_patch<W>(call, sizeof(W) + 1, [&](const ScalePatch& patch, auto scales) {
      dequantize_patch<W>(patch, scales, call.in.src.as<uint8_t>(), run_of(call.out.dst), stream);
    });
  });
}

void fake_quantize(const Call<FakeQuantize>& call) {
  const bool stream = should_stream(call.out.dst, call.in.src.data);
  visit_wide(call.problem.dtype, [&]<class W>(W) {
    for_each_scale_patch<W>(call, 2 * sizeof(W), [&](const ScalePatch& patch, auto scales) {
      fake_quantize_patch<W>(patch, scales, run_of(call.in.src), run_of(call.out.dst), stream,
                             data_of<uint8_t>(call.out.in_range));
    });
  });
}

/// Adds up the columns of each group of a patch. It overwrites `columns`.
template <class W>
HWY_NOINLINE void fold_columns(const ScalePatch& patch, int64_t entries, W* columns,
                               const Run& sums) {
  const bool is_one_group = patch.groups() == 1;
  const int64_t period = is_one_group ? entries : patch.period;
  const int64_t run = is_one_group ? entries : patch.run;
  // The later half of the periods is added to the earlier, until one is left.
  for (int64_t periods = entries / period; periods > 1; periods -= periods / 2) {
    const W* const later = columns + (periods - periods / 2) * period;
    for_lanes<W>(periods / 2 * period,
                 [=](auto at) { store(columns, at, load(columns, at) + load(later, at)); });
  }
  for (int64_t first = 0, group = 0; run > 1 && first < period; first += run, ++group) {
    Lanes<W> sum = 0;
    for_lanes<W>(std::min(run, period - first),
                 [&](auto at) { sum = sum + load(columns + first, at); });
    columns[group] = sum_of_lanes(sum);
  }
  store_run(columns, patch.groups(), sums, /*stream=*/false);
}

/// Where the sums of the scale and of the zero point go, if they are wanted.
using GradientRuns = std::array<std::optional<Run>, 2>;

template <class W>
HWY_FLATTEN void differentiate_patch(const ScalePatch& patch, const ScalesView<W> scales,
                                     const Call<FakeQuantizeBackward>& call, bool stream,
                                     const GradientRuns& sums) {
  const int64_t entries = patch.groups() == 1 ? ColumnScales<W>::kFewEntries : patch.columns;
  std::array<ColumnBuffer<W>, 2> totals;
  for (auto& each : totals) std::fill_n(each.data(), entries + kLanes<W>, 0);
  std::array<ColumnBuffer<W>, 3> buffers;
  for_each_patch_step(patch, [&](const PatchStep step) {
    const StepReader<W> x(run_of(call.in.src), step, buffers[0]);
    const StepReader<W> grad(run_of(call.in.grad_dst), step, buffers[1]);
    // Streaming from this loop would move its vectors with the address, and regroup the sums.
    const Run dst = run_of(call.out.grad_src).at(step.first);
    W* const direct = stream ? nullptr : dst.as<W>();
    W* const grad_src = direct != nullptr ? direct : buffers[2].data();
    for_lanes<W>(step.count, [=, &totals](auto at) {
      const auto terms = scales[at.i].gradients(grad[at], x[at]);
      store(grad_src, at, terms.src);
      const Whole entry = scales.entry(at.i);
      store(totals[0].data(), entry, load(totals[0].data(), entry) + within(at, terms.scale));
      store(totals[1].data(), entry, load(totals[1].data(), entry) + within(at, terms.zero_point));
    });
    if (direct == nullptr) store_run(grad_src, step.count, dst, stream);
  });
  for (int i = 0; i < 2; ++i) {
    if (const std::optional<Run>& to = sums[i]) fold_columns(patch, entries, totals[i].data(), *to);
  }
}

/// For each part, the sums of all groups. With one part, those go straight to the gradients.
template <class W>
struct ScaleSumsScratch {
  int64_t parts;
  std::array<W*, 2> sums{};

  ScaleSumsScratch(const Quantizing& problem, const Device& /*device*/, Arena& arena)
      : parts(ScalePatches(problem.groups, kPatchSteps).parts()) {
    for (W*& each : sums) each = arena.take<W>(parts > 1 ? parts : 0, problem.scale_size);
  }
};

template <class W>
void add_up_scale_parts(const Device& device, const W* sums, int64_t parts, const TensorND& dst) {
  constexpr int64_t kAtOnce = 256;
  const int64_t groups = dst.layout.numel();
  const int64_t chunk = even_chunk(device, groups, parts * sizeof(W), kLanes<W>);
  parallel_for(device, groups, chunk, [&](int64_t begin, int64_t end) {
    for (int64_t first = begin; first < end; first += kAtOnce) {
      const int64_t count = std::min(kAtOnce, end - first);
      std::array<double, kAtOnce> totals{};
      for (int64_t part = 0; part < parts; ++part) {
        for (int64_t i = 0; i < count; ++i) totals[i] += sums[part * groups + first + i];
      }
      store_run(totals.data(), count, run_of(dst).at(first), /*stream=*/false);
    }
  });
}

void fake_quantize_backward(const Call<FakeQuantizeBackward>& call) {
  const bool stream = should_stream(call.out.grad_src, call.in.grad_dst.data);
  const std::array gradients = {call.out.grad_scale, call.out.grad_zero_point};
  visit_wide(call.problem.dtype, [&]<class W>(W) {
    const auto scratch = call.scratch<ScaleSumsScratch<W>>();
    for_each_scale_patch<W>(call, 3 * sizeof(W), [&](const ScalePatch& patch, auto scales) {
      GradientRuns sums;
      for (int i = 0; i < 2; ++i) {
        const std::optional<TensorND>& gradient = gradients[i];
        if (!gradient) continue;
        const Run all = scratch.parts == 1 ? run_of(*gradient) : Run{scratch.sums[i], dtype_of<W>};
        sums[i] = all.at(patch.part * call.problem.scale_size + patch.group);
      }
      differentiate_patch<W>(patch, scales, call, stream, sums);
    });
    for (int i = 0; i < 2 && scratch.parts != 1; ++i) {
      if (const std::optional<TensorND>& gradient = gradients[i])
        add_up_scale_parts(call.device, scratch.sums[i], scratch.parts, *gradient);
    }
  });
}

}  // namespace
}  // namespace tenon::detail::x86::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

namespace tenon::detail {
namespace {

template <class Op, void (*kRun)(const Call<Op>&),
          decltype(Kernel<Op>::workspace) kReserve = nullptr>
constexpr Kernel<Op> kScalePatchKernels[] = {{.name = "x86.patches",
                                              .packing = kDenseLevels,
                                              .declines = decline_if<Op, needs_row_major>,
                                              .workspace = kReserve,
                                              .run = kRun},
                                             {.name = "x86.row_major_patches",
                                              .packing = kRowMajorLevels,
                                              .workspace = kReserve,
                                              .run = kRun}};

}  // namespace

template <>
KernelTable<Quantize> kernel_table<Quantize, Backend::x86, x86::simd::kIsa>() {
  return kScalePatchKernels<Quantize, x86::simd::quantize>;
}

template <>
KernelTable<Dequantize> kernel_table<Dequantize, Backend::x86, x86::simd::kIsa>() {
  return kScalePatchKernels<Dequantize, x86::simd::dequantize>;
}

template <>
KernelTable<FakeQuantize> kernel_table<FakeQuantize, Backend::x86, x86::simd::kIsa>() {
  return kScalePatchKernels<FakeQuantize, x86::simd::fake_quantize>;
}

template <>
KernelTable<FakeQuantizeBackward>
kernel_table<FakeQuantizeBackward, Backend::x86, x86::simd::kIsa>() {
  return kScalePatchKernels<FakeQuantizeBackward, x86::simd::fake_quantize_backward,
                            reserve_wide<x86::simd::ScaleSumsScratch, FakeQuantizeBackward>>;
}

}  // namespace tenon::detail
