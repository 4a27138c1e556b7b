#include "x86/engines/map/map.h"

#include "x86/engines/boxes/boxes.h"
#include "x86/engines/map/mode_loops.h"
#include "x86/runtime/streaming.h"
#include "x86/simd/casts.h"

// map.h explains the method. A Mapper computes contiguous runs of any dtypes, and `map_boxes` makes
// such runs out of any layouts.

HWY_BEFORE_NAMESPACE();
namespace tenon::detail::x86::HWY_NAMESPACE {
namespace {

/// The operands of one stretch of dst. A stride is 1, or 0 for a single value.
using OperandRuns = std::array<ConstRun, 3>;

/// What is known about a job before its type of computation is.
struct MapPlan {
  explicit MapPlan(const Mapping& job)
      : mapping(job), arity(arity_of(job.mode)), streams(should_stream(job.dst)) {
    layouts[0] = &job.dst.layout;
    for (int i = 0; i < arity; ++i) {
      const std::optional<ConstTensorND>& tensor = job.operands[i].tensor;
      if (!tensor) continue;
      layouts[1 + i] = &tensor->layout;
      streams = streams && tensor->data != job.dst.data;
    }
  }

  /// Whether all tensors are row-major or single elements, so that they need no boxes.
  bool is_flat() const {
    return std::all_of(layouts.begin(), layouts.end(), [&](const TensorLayout* layout) {
      return layout == nullptr || layout->numel() == 1 ||
             (layout->is_contiguous() && layout->numel() == layouts[0]->numel());
    });
  }

  /// The time that an element takes, as bytes of traffic.
  int64_t cost(int64_t lane_bytes) const {
    return lane_bytes * (traits_of(mapping.mode).is_costly ? 8 : 1 + arity);
  }

  /// The run of an operand that starts at `offset`. That of a constant has no data.
  ConstRun run(int i, int64_t offset, int64_t stride) const {
    if (layouts[1 + i] == nullptr) return {nullptr, mapping.compute, 0};
    return run_of(*mapping.operands[i].tensor, stride).at(offset);
  }

  const Mapping& mapping;
  int arity;
  bool streams;
  /// Whether the tensors are unlikely to be in any cache. Reading ahead and in several places then
  /// hides the latency of memory. From a cache, both only slow the loop down.
  bool is_large = mapping.dst.layout.span_bytes() >= most_cached_output();
  std::array<const TensorLayout*, 4> layouts{};  // dst, and then the operands that are tensors.
};

template <class W>
class Mapper {
 public:
  explicit Mapper(const MapPlan& plan) : plan_(plan), loop_(loop_of<W>(plan.mapping)) {}

  void operator()(const OperandRuns& operands, int64_t count, const Run& dst, bool stream) {
    bool casts = !is_direct(dst.dtype, /*is_read=*/false);
    for (int i = 0; i < plan_.arity; ++i) {
      if (operands[i].stride == 0) {
        repeat(i, operands[i]);
      } else {
        casts |= !is_direct(operands[i].dtype, /*is_read=*/true);
      }
    }
    // Only whole cache lines are streamed. The last is not, and so must be read.
    const int64_t size = size_of(dst.dtype);
    int64_t done = stream ? std::min(bytes_to_alignment(dst.data, kLine) / size, count) : 0;
    if (done > 0) compute(operands, {0, done}, dst, /*stream=*/false);
    if (stream && (count - done) * size % kLine != 0) prefetch(dst.at(count - 1).data);

    const int64_t share =
        casts || !plan_.is_large ? 0 : share_of_stream((count - done) * sizeof(W)) / sizeof(W);
    if (share > 0) compute(operands, {done, kStreams * share, share}, dst, stream);
    for (done += kStreams * share; done < count;) {
      const int64_t whole = (count - done) / kMapStep<W> * kMapStep<W>;
      const int64_t n = whole == 0 ? count - done : casts ? std::min(whole, kBlock) : whole;
      compute(operands, {std::exchange(done, done + n), n}, dst, stream);
    }
  }

  /// Whether the boxes are rows on which the loops can work where they lie, with no staging. A row
  /// that is not whole steps ends with a step that goes over some elements again, which would be
  /// wrong in place.
  bool takes_rows(const Boxes& boxes) const {
    const int64_t length = boxes.row_length();
    const TensorND& dst = plan_.mapping.dst;
    if (!boxes.are_matrices() || length < kMapStep<W> || boxes.step(0) != 1) return false;
    const bool overlaps = length % kMapStep<W> != 0;
    if (plan_.streams &&
        (overlaps || (address_of(dst.data) | boxes.pitch(0) * sizeof(W)) % kLine != 0))
      return false;
    for (int i = 0; i < plan_.arity; ++i) {
      const std::optional<ConstTensorND>& tensor = plan_.mapping.operands[i].tensor;
      if (!tensor) continue;
      if (!is_direct(tensor->layout.dtype(), /*is_read=*/true)) return false;
      if (overlaps && tensor->data == dst.data) return false;
    }
    return is_direct(dst.layout.dtype(), /*is_read=*/false);
  }

  /// Computes boxes begin..end-1, of which `takes_rows` holds.
  void map_rows(const Boxes& boxes, int64_t begin, int64_t end) {
    LoopJob<W> job{{}, {}, {}, nullptr, 0, plan_.streams, plan_.is_large};
    job.dst_pitch = boxes.pitch(0);
    for (int i = 0; i < plan_.arity; ++i) {
      job.steps[i] = boxes.step(1 + i);
      job.pitches[i] = boxes.pitch(1 + i);
      if (plan_.layouts[1 + i] != nullptr) continue;
      repeat(i, plan_.run(i, 0, 0));
      job.operands[i] = buffers_[i].data();
    }
    job.low_bits = low_bits_;
    for (Boxes::Box box(boxes, begin); begin < end;) {
      for (int64_t row = 0; row < box.rows(); row += kRowsAtOnce) {
        job.rows = std::min(kRowsAtOnce, box.rows() - row);
        job.dst = plan_.mapping.dst.as<W>() + box.offset(0) + row * job.dst_pitch;
        for (int i = 0; i < plan_.arity; ++i) {
          if (plan_.layouts[1 + i] != nullptr)
            point_at(job, i, box.offset(1 + i) + row * boxes.pitch(1 + i), boxes.pitch(1 + i));
        }
        cover(job, boxes.row_length());
      }
      if (++begin < end) box.advance();
    }
  }

 private:
  static constexpr int64_t kBlock = 2048 / sizeof(W);
  static constexpr int64_t kRowsAtOnce = kBlock / kPair<W>;

  struct Stretch {
    int64_t first, count, share = 0;
  };

  /// Whether the loops can use elements of a dtype where they lie. Booleans are computed as u8, in
  /// which a result is 0 or 1. An operand may be any byte, which only the logical modes can take.
  bool is_direct(DType dtype, bool is_read) const {
    using enum Elemwise::Mode;
    if (dtype != DType::boolean || sizeof(W) > 1) return dtype == dtype_of<W>;
    const Elemwise::Mode mode = plan_.mapping.mode;
    return !is_read || mode == logical_not || mode == logical_and || mode == logical_or ||
           mode == logical_xor;
  }

  /// W is narrow only if no tensor needs a cast: see `visit_lanes`.
  static void widen_run(const ConstRun& src, int64_t count, W* HWY_RESTRICT dst,
                        bool stream = false) {
    if constexpr (sizeof(W) >= 4) {
      load_run(src, count, dst, stream);
    } else if (!kIsHalf<W> && src.dtype == DType::boolean) {
      const auto* const bytes = static_cast<const uint8_t*>(src.data);
      for (int64_t i = 0; i < count; ++i) dst[i] = cast<W>(std::min<uint8_t>(bytes[i], 1));
    } else {
      std::memcpy(dst, src.data, count * sizeof(W));
    }
  }

  static void narrow_run(const W* src, int64_t count, const Run& dst, bool stream) {
    if constexpr (sizeof(W) >= 4) {
      store_run(src, count, dst, stream);
    } else {
      std::memcpy(dst.data, src, count * sizeof(W));
    }
  }

  /// Fills the first pair of an operand's buffer with its one value.
  void repeat(int i, const ConstRun& operand) {
    Wide<W> value{};
    if (operand.data == nullptr) {
      value = cast<Wide<W>>(plan_.mapping.operands[i].constant);
    } else if (operand.dtype == dtype_of<W>) {
      value = widen(*static_cast<const W*>(operand.data));
    } else if constexpr (!kIsHalf<W>) {
      widen_run({operand.data, operand.dtype}, 1, &value);
    }
    if constexpr (kIsHalf<W>) {
      const auto bits = std::bit_cast<uint32_t>(
          std::isnan(value) ? std::numeric_limits<float>::quiet_NaN() : value);
      std::fill_n(as_bits(buffers_[i].data()), kPair<W>, bits >> 16);
      low_bits_[i] = bits & 0xffff;
    } else {
      std::fill_n(buffers_[i].data(), kPair<W>, value);
    }
  }

  /// Points a job at the rows of a tensor. If that has one value for each row, the job gets a pair
  /// of each in the buffer.
  void point_at(LoopJob<W>& job, int i, int64_t offset, int64_t pitch) {
    const W* const first = static_cast<const W*>(plan_.mapping.operands[i].tensor->data) + offset;
    job.operands[i] = job.steps[i] == 1 ? first : buffers_[i].data();
    if (job.steps[i] == 1) return;
    job.pitches[i] = kPair<W>;
    using Bits = hwy::UnsignedFromSize<sizeof(W)>;
    for (int64_t row = 0; row < job.rows; ++row) {
      const Vec<Bits> value = hn::Set(Tag<Bits>(), std::bit_cast<Bits>(first[row * pitch]));
      for (int64_t j = 0; j < kPair<W>; j += kLanes<Bits>)
        hn::StoreU(hn::BitCast(Tag<uint8_t>(), value), Tag<uint8_t>(),
                   reinterpret_cast<uint8_t*>(&buffers_[i][row * kPair<W> + j]));
    }
  }

  /// Runs a job on rows of any length from one step on.
  void cover(LoopJob<W> job, int64_t length) const {
    job.count = length / kMapStep<W> * kMapStep<W>;
    loop_(job);
    if (job.count == length) return;
    job.count = kMapStep<W>;
    job.dst += length - job.count;
    for (int i = 0; i < plan_.arity; ++i) job.operands[i] += job.steps[i] * (length - job.count);
    loop_(job);
  }

  static void cut_into_streams(LoopJob<W>& job, int64_t share) {
    job.rows = job.count / share;
    job.count = job.dst_pitch = share;
    for (int i = 0; i < 3; ++i) job.pitches[i] = job.steps[i] * share;
    job.interleaves = true;
  }

  /// A stretch that is not whole steps must be shorter than a block. It passes through the buffers.
  void compute(const OperandRuns& operands, Stretch stretch, const Run& whole, bool stream) {
    const auto [first, count, share] = stretch;
    const int64_t padded = (count + kMapStep<W> - 1) / kMapStep<W> * kMapStep<W>;
    const Run dst = whole.at(first);
    const bool writes_directly = padded == count && is_direct(dst.dtype, /*is_read=*/false);
    const bool only_casts =
        plan_.mapping.mode == Elemwise::Mode::identity && operands[0].stride != 0;
    if (only_casts && writes_directly && operands[0].dtype != dtype_of<W>)
      return widen_run(operands[0].at(first), count, static_cast<W*>(dst.data), stream);

    LoopJob<W> job{{},
                   {},
                   low_bits_,
                   writes_directly ? static_cast<W*>(dst.data) : results_.data(),
                   padded,
                   stream && writes_directly,
                   plan_.is_large};
    for (int i = 0; i < plan_.arity; ++i) {
      job.operands[i] = buffers_[i].data();
      if (operands[i].stride == 0) continue;
      job.steps[i] = 1;
      const ConstRun run = operands[i].at(first);
      if (padded == count && is_direct(run.dtype, /*is_read=*/true)) {
        job.operands[i] = static_cast<const W*>(run.data);
        continue;
      }
      // Stale values in the padding could be denormals, which are slow.
      if (padded > count)
        std::fill_n(buffers_[i].data() + std::min(padded, kBlock) - kMapStep<W>, kMapStep<W>,
                    cast<W>(1));
      widen_run(run, count, buffers_[i].data());
    }
    if (share > 0) cut_into_streams(job, share);
    if (writes_directly || !only_casts) loop_(job);
    if (!writes_directly) narrow_run(only_casts ? job.operands[0] : job.dst, count, dst, stream);
  }

  const MapPlan& plan_;
  ModeLoop<W> loop_;
  std::array<uint32_t, 3> low_bits_{};
  alignas(kLine) std::array<std::array<W, kBlock>, 3> buffers_;
  alignas(kLine) std::array<W, kBlock> results_;
};

using MapRuns = FunctionRef<void(const OperandRuns&, int64_t count, const Run& dst, bool stream)>;

void map_flat(const MapPlan& plan, int64_t begin, int64_t end, MapRuns compute) {
  OperandRuns operands{};
  for (int i = 0; i < plan.arity; ++i) {
    const int64_t stride =
        plan.layouts[1 + i] != nullptr && plan.layouts[1 + i]->numel() > 1 ? 1 : 0;
    operands[i] = plan.run(i, begin * stride, stride);
  }
  compute(operands, end - begin, run_of(plan.mapping.dst).at(begin), plan.streams);
}

/// Computes boxes begin..end-1.
void map_boxes(const MapPlan& plan, const Boxes& boxes, int64_t begin, int64_t end,
               MapRuns compute) {
  // What a stage holds is often wanted again, as a bias is for every box of rows.
  struct Staged {
    bool is_needed = false, is_whole = false;
    int64_t offset = 0;
  };
  std::array<Boxes::Stage, Boxes::kMostTensors> stages;
  std::array<Staged, Boxes::kMostTensors> staged;
  std::array<int64_t, Boxes::kMostTensors> strides{};
  for (int tensor = 0; tensor <= plan.arity; ++tensor) {
    strides[tensor] = tensor > 0 && boxes.is_uniform(tensor) ? 0 : 1;
    staged[tensor].is_needed = strides[tensor] != 0 && !boxes.is_contiguous(tensor);
  }

  OperandRuns operands{};
  for (Boxes::Box box(boxes, begin); begin < end;) {
    const bool is_whole = box.size() == boxes.box_size();
    for (int tensor = 1; tensor <= plan.arity; ++tensor) {
      ConstRun& run = operands[tensor - 1] =
          plan.run(tensor - 1, box.offset(tensor), strides[tensor]);
      Staged& held = staged[tensor];
      if (!held.is_needed) continue;
      if (!held.is_whole || !is_whole || held.offset != box.offset(tensor))
        box.copy(tensor, run.data, Boxes::kStage, stages[tensor].data(), /*stream=*/false);
      held = {true, is_whole, box.offset(tensor)};
      run.data = stages[tensor].data();
    }
    const Run dst = run_of(plan.mapping.dst).at(box.offset(0));
    if (staged[0].is_needed) {
      compute(operands, box.size(), {stages[0].data(), dst.dtype}, /*stream=*/false);
      box.copy(Boxes::kStage, stages[0].data(), 0, dst.data, plan.streams);
    } else {
      compute(operands, box.size(), dst, plan.streams);
    }
    if (++begin < end) box.advance();
  }
}

/// Calls `f(W{})` with the type of the lanes. Integers wrap, so narrow ones can be computed as they
/// are, with more of them in a vector, provided that nothing is cast. So can bf16, in some modes.
template <class F>
void visit_lanes(const MapPlan& plan, const F& f) {
  const Mapping& job = plan.mapping;
  const auto dtype_in = [&](int i) { return plan.layouts[i]->dtype(); };
  const auto is_bfloat16 = [](const TensorLayout* layout) {
    return layout == nullptr || layout->dtype() == DType::bf16;
  };
  if (job.compute == DType::f32 && has_bfloat16_loop(job.mode) &&
      std::ranges::all_of(plan.layouts, is_bfloat16))
    return f(bfloat16{});
  const int main = job.mode == Elemwise::Mode::where ? 0 : 1;
  bool is_narrow =
      job.compute == DType::i32 && has_narrow_loop(job.mode) && plan.layouts[main] != nullptr;
  for (int i = 0; i <= plan.arity && is_narrow; ++i) {
    if (plan.layouts[i] == nullptr || dtype_in(i) == dtype_in(main)) continue;
    const bool is_truth = i == 0 ? gives_boolean(job.mode) : i == 1 && main == 0;
    is_narrow =
        dtype_in(i) == DType::boolean && is_truth && (i > 0 || size_of(dtype_in(main)) == 1);
  }
  if (is_narrow && (dtype_in(main) == DType::u8 || dtype_in(main) == DType::boolean))
    return f(uint8_t{});
  if (is_narrow && dtype_in(main) == DType::i8) return f(int8_t{});
  if (is_narrow && dtype_in(main) == DType::i16) return f(int16_t{});
  visit_compute(job.compute, f);
}

}  // namespace

void map(const Device& device, const Mapping& mapping) {
  const int64_t size = mapping.dst.layout.numel();
  if (size == 0) return;
  const MapPlan plan(mapping);
  visit_lanes(plan, [&]<class W>(W) {
    const auto in_parallel = [&](int64_t count, int64_t chunk, const auto& walk) {
      parallel_for(device, count, chunk, [&](int64_t begin, int64_t end) {
        Mapper<W> mapper(plan);
        walk(begin, end, mapper);
        if (plan.streams) hwy::FlushStream();
      });
    };
    const auto runs_of = [](Mapper<W>& mapper) {
      return [&mapper](auto... arguments) { mapper(arguments...); };
    };
    if (plan.is_flat()) {
      return in_parallel(size, even_chunk(device, size, plan.cost(sizeof(W)), 4 * kLine),
                         [&](int64_t begin, int64_t end, Mapper<W>& mapper) {
                           map_flat(plan, begin, end, runs_of(mapper));
                         });
    }
    const Boxes boxes({plan.layouts.data(), static_cast<size_t>(1 + plan.arity)});
    const int64_t cost = boxes.box_size() * plan.cost(sizeof(W));
    in_parallel(boxes.count(), even_chunk(device, boxes.count(), cost),
                [&](int64_t begin, int64_t end, Mapper<W>& mapper) {
                  if (mapper.takes_rows(boxes)) return mapper.map_rows(boxes, begin, end);
                  map_boxes(plan, boxes, begin, end, runs_of(mapper));
                });
  });
}

}  // namespace tenon::detail::x86::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
