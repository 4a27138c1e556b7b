#include "common/ops/sparse/segment.h"
#include "common/math/float_array.h"
#include "x86/engines/repeats/repeats.h"
#include "x86/engines/strips/strip.h"

// The operators on segments, each as a few passes over a strip: see engines/strips/strip.h. The
// gradient of a sum or a mean only copies rows, which engines/repeats/repeats.h does.

HWY_BEFORE_NAMESPACE();
namespace tenon::detail::x86::HWY_NAMESPACE {
namespace {

struct RaggedScratch : SegmentStrips {
  RaggedScratch(const Ragged& problem, const Device& device, Arena& arena)
      : SegmentStrips(problem.segments.rows, problem.width, device, arena) {}

  RaggedScratch(const Problem<SegmentReduceBackward>& problem, const Device& device, Arena& arena)
      : RaggedScratch(static_cast<const Ragged&>(problem), device, arena) {
    if (problem.is_mean)
      shares = arena.take({{problem.segments.count, problem.width}, problem.dtype}).data;
  }

  void* shares = nullptr;  ///< For the gradient of a mean: what each row of a segment gets.
};

template <class T, class W = Wide<T>>
void run_on(const Call<SegmentReduce>& call, const Segments& segments,
            const SegmentStrips& strips) {
  using Int = hwy::MakeSigned<W>;
  const T* const src = call.in.src.as<T>();
  T* const dst = call.out.dst.as<T>();
  int64_t* const index = data_of<int64_t>(call.out.index);
  const int64_t width = call.problem.width;
  const SegmentReduce::Mode mode = call.param.mode;
  if (!picks_a_row(mode)) {
    return strips.for_each<W>(
        segments, [=](int64_t segment, RowRange rows, int64_t column, const Strip<W>& strip) {
          Lanes<W> sum = strip.template fold<Reduction::add>([=](auto at, int64_t step) {
            strip.fetch_ahead(src, step);
            return load(src, at);
          });
          if (mode == SegmentReduce::Mode::mean) sum = sum / static_cast<W>(rows.size());
          strip.store_columns(dst + segment * width + column, rows.empty() ? Lanes<W>() : sum);
        });
  }
  const W sign = mode == SegmentReduce::Mode::max ? 1 : -1;
  strips.for_each<W>(
      segments, [=](int64_t segment, RowRange rows, int64_t column, const Strip<W>& strip) {
        const Lanes<W> best = strip.template fold<Reduction::max>([=](auto at, int64_t step) {
          strip.fetch_ahead(src, step);
          return load(src, at) * sign;
        }) * sign;
        const int64_t to = segment * width + column;
        strip.store_columns(dst + to, rows.empty() ? Lanes<W>() : best);
        if (index == nullptr) return;
        const auto first =
            strip
                .template fold<Reduction::min>([=](auto at, int64_t step) {
                  const Lanes<W> x = load(src, at);
                  return select((x == best || is_nan(x)).template as<Int>(), strip.rows_at(step),
                                IntsLike<W>(neutral<Int>(Reduction::min)));
                })
                .unpack();
        for (int64_t i = 0; i < strip.columns(); ++i)
          index[to + i] = rows.empty() ? -1 : rows.begin + first[i];
      });
}

/// Zeroes the rows of a tensor that are in no segment.
void clear_margins(const Device& device, const Segments& segments, int64_t width,
                   const TensorND& tensor) {
  const int64_t bytes = width * tensor.layout.element_size();
  for (const RowRange rows : {segments[-1], segments[segments.count]})
    parallel_fill<uint8_t>(device, tensor.as<uint8_t>() + rows.begin * bytes, rows.size() * bytes,
                           0);
}

/// Gives each row of a segment that segment's row of `src`. A row has `bytes`.
void spread(const Device& device, const Segments& segments, const void* src, int64_t bytes,
            const TensorND& dst) {
  const RowRange rows{segments.start(0), segments.start(segments.count)};
  if (rows.empty() || bytes == 0) return;
  segments.offsets.visit([&](const auto* offsets) {
    const auto ends = [offsets, stride = segments.stride](int64_t segment) -> int64_t {
      return offsets[(segment + 1) * stride];
    };
    const Repeater repeater(src, segments.count, bytes, ends);
    parallel_for(device, rows.size(), even_chunk(device, rows.size(), bytes + 4),
                 [&](int64_t begin, int64_t end) {
                   Writer writer(dst.as<uint8_t>() + (rows.begin + begin) * bytes,
                                 should_stream(dst.layout.span_bytes()));
                   repeater.write({rows.begin + begin, rows.begin + end}, writer);
                 });
  });
}

/// Fills `shares` with each row of grad_dst over the length of its segment, and returns it.
template <class T, class W = Wide<T>>
const T* divided(const Call<SegmentReduceBackward>& call, const Segments& segments, T* shares) {
  const T* const grad_dst = call.in.grad_dst.as<T>();
  const int64_t width = call.problem.width;
  const int64_t chunk = even_chunk(call.device, segments.count, 2 * width * sizeof(T) + 32);
  parallel_for(call.device, segments.count, chunk, [=](int64_t begin, int64_t end) {
    for (int64_t segment = begin; segment < end; ++segment) {
      const auto length = static_cast<W>(segments[segment].size());
      if (width == 1) {
        shares[segment] = cast<T>(widen(grad_dst[segment]) / length);
        continue;
      }
      for_lanes<W>(width, [&](auto at) {
        store(shares + segment * width, at, load(grad_dst + segment * width, at) / length);
      });
    }
  });
  return shares;
}

template <class T, class W = Wide<T>>
void run_on(const Call<SegmentReduceBackward>& call, const Segments& segments,
            const RaggedScratch& strips) {
  using Int = hwy::MakeSigned<W>;
  const T* const grad_dst = call.in.grad_dst.as<T>();
  const int64_t* const index = data_of<int64_t>(call.in.index);
  T* const grad_src = call.out.grad_src.as<T>();
  const int64_t width = call.problem.width;
  clear_margins(call.device, segments, width, call.out.grad_src);
  if (index == nullptr) {
    const T* const shares =
        call.problem.is_mean ? divided(call, segments, static_cast<T*>(strips.shares)) : grad_dst;
    return spread(call.device, segments, shares, width * sizeof(T), call.out.grad_src);
  }
  strips.for_each<W>(segments, [=](int64_t segment, RowRange rows, int64_t column,
                                   const Strip<W>& strip) {
    const int64_t from = segment * width + column;
    const Lanes<W> grad = strip.load_columns(grad_dst + from);
    std::array<Int, kLanes<W>> picked{};
    for (int64_t i = 0; i < strip.columns(); ++i)
      picked[i] =
          static_cast<Int>(rows.contains(index[from + i]) ? index[from + i] - rows.begin : -1);
    const IntsLike<W> row = strip.load_columns(picked.data());
    strip.for_each([=](auto at, int64_t step) {
      strip.fetch_ahead(grad_src, step);
      store(grad_src, at, select((strip.rows_at(step) == row).template as<W>(), grad, Lanes<W>()));
    });
  });
}

template <class T, class W = Wide<T>>
void run_on(const Call<SegmentSoftmax>& call, const Segments& segments,
            const SegmentStrips& strips) {
  const T* const src = call.in.src.as<T>();
  T* const dst = call.out.dst.as<T>();
  clear_margins(call.device, segments, call.problem.width, call.out.dst);
  strips.for_each<W>(segments, [=](int64_t /*segment*/, RowRange /*rows*/, int64_t /*column*/,
                                   const Strip<W>& strip) {
    const Lanes<W> largest = strip.template fold<Reduction::max>([=](auto at, int64_t step) {
      strip.fetch_ahead(src, step);
      return load(src, at);
    });
    const auto exponential = [=](auto at, int64_t /*step*/) {
      return decay(load(src, at) - largest);
    };
    const Lanes<W> share = Lanes<W>(1) / strip.template fold<Reduction::add>(exponential);
    strip.for_each([=](auto at, int64_t step) { store(dst, at, exponential(at, step) * share); });
  });
}

template <class T, class W = Wide<T>>
void run_on(const Call<SegmentSoftmaxBackward>& call, const Segments& segments,
            const SegmentStrips& strips) {
  const T* const grad_dst = call.in.grad_dst.as<T>();
  const T* const dst = call.in.dst.as<T>();
  T* const grad_src = call.out.grad_src.as<T>();
  clear_margins(call.device, segments, call.problem.width, call.out.grad_src);
  strips.for_each<W>(segments, [=](int64_t /*segment*/, RowRange /*rows*/, int64_t /*column*/,
                                   const Strip<W>& strip) {
    const Lanes<W> shift = strip.template fold<Reduction::add>([=](auto at, int64_t step) {
      strip.fetch_ahead(grad_dst, step);
      strip.fetch_ahead(dst, step);
      return load(grad_dst, at) * load(dst, at);
    });
    strip.for_each([=](auto at, int64_t /*step*/) {
      store(grad_src, at, load(dst, at) * (load(grad_dst, at) - shift));
    });
  });
}

template <class Op>
void run_ragged(const Call<Op>& call) {
  call.problem.segments.run_checked(call.problem.rule, [&](const Segments& segments) {
    visit_float(call.problem.dtype, [&]<class T>(T) {
      run_on<T>(call, segments, call.template scratch<RaggedScratch>());
    });
  });
}

/// The number of a row must fit a lane.
template <class Op>
const char* too_many_rows(const Problem<Op>& problem, const Device& /*device*/) {
  constexpr bool kNamesRows = is_one_of<Op, SegmentReduce, SegmentReduceBackward>;
  return kNamesRows && problem.width > 0 && !fits_32_bits(problem.segments.rows)
             ? "there are 2^31 rows or more"
             : nullptr;
}

template <class Op>
constexpr Kernel<Op> kRaggedKernels[] = {
    {"x86.strips", kRaggedPacking, too_many_rows<Op>, reserve<RaggedScratch>, run_ragged<Op>}};

}  // namespace
}  // namespace tenon::detail::x86::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

namespace tenon::detail {

template <>
KernelTable<SegmentReduce> kernel_table<SegmentReduce, Backend::x86, x86::simd::kIsa>() {
  return x86::simd::kRaggedKernels<SegmentReduce>;
}

template <>
KernelTable<SegmentReduceBackward>
kernel_table<SegmentReduceBackward, Backend::x86, x86::simd::kIsa>() {
  return x86::simd::kRaggedKernels<SegmentReduceBackward>;
}

template <>
KernelTable<SegmentSoftmax> kernel_table<SegmentSoftmax, Backend::x86, x86::simd::kIsa>() {
  return x86::simd::kRaggedKernels<SegmentSoftmax>;
}

template <>
KernelTable<SegmentSoftmaxBackward>
kernel_table<SegmentSoftmaxBackward, Backend::x86, x86::simd::kIsa>() {
  return x86::simd::kRaggedKernels<SegmentSoftmaxBackward>;
}

}  // namespace tenon::detail
