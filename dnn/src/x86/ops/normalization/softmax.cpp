#include "common/ops/normalization/softmax.h"

#include "x86/engines/rows/exponentials.h"
#include "x86/simd/math.h"
#include "x86/simd/pacing.h"

// Softmax and its logarithm. The forward direction is a call of engines/rows/exponentials.h.
// Backward, each line along the axis takes one pass for a sum, and a second that writes the
// gradient:
//
//   softmax:      grad_src = dst * (grad_dst - the sum of grad_dst * dst)
//   logarithms:   grad_src = grad_dst - exp(dst) * the sum of grad_dst

HWY_BEFORE_NAMESPACE();
namespace tenon::detail::x86::HWY_NAMESPACE {
namespace {

struct SoftmaxScratch : Exponentiator {
  SoftmaxScratch(const Problem<Softmax>& problem, const Device& device, Arena& arena)
      : Exponentiator(problem.lines, problem.dtype, device, arena) {}
};

void softmax(const Call<Softmax>& call) {
  const bool logarithms = call.param.log;
  visit_wide(call.problem.dtype, [&]<class W>(W) {
    const auto decide = [=](LineBatch<W>& batch) {
      for_lanes<W>(batch.count, [&](auto at) {
        const Lanes<W> sum = within(at, load(batch.exponentials.data(), at), Lanes<W>(1));
        store(batch.factor.data(), Whole{at.i}, logarithms ? 1 : Lanes<W>(1) / sum);
        store(batch.offset.data(), Whole{at.i}, logarithms ? log(sum) : 0);
      });
    };
    call.scratch<SoftmaxScratch>().run<W>({.lines = call.problem.lines,
                                           .src = call.in.src,
                                           .dst = &call.out.dst,
                                           .logarithms = logarithms,
                                           .decide = decide});
  });
}

/// Each line has a total of `term`, from which its gradient follows.
template <class T, class W = Wide<T>>
struct SoftmaxGradient {
  const T *grad_dst, *dst;
  Sink<T> grad_src;
  bool logarithms;

  template <class At>
  HWY_INLINE Lanes<W> term(int64_t offset, At at) const {
    const Lanes<W> grad = load(grad_dst + offset, at);
    return logarithms ? grad : grad * load(dst + offset, at);
  }

  /// `total(at)` is also the place to prefetch.
  template <class TotalAt>
  HWY_INLINE void write(int64_t offset, int64_t count, const TotalAt& total) const {
    const Sink<T> run = grad_src + offset;
    run.for_lanes(count, [=, *this](auto at) {
      const Lanes<W> grad = load(grad_dst + offset, at);
      const Lanes<W> y = load(dst + offset, at);
      run.put(at, logarithms ? grad - exp(y) * total(at) : y * (grad - total(at)));
    });
  }

  /// One block of contiguous rows.
  HWY_FLATTEN HWY_NOINLINE void rows(int64_t offset, int64_t count, int64_t length) const {
    const SoftmaxGradient own = *this;
    const auto pace = [=](int pass, int64_t i) {
      for (const T* const input : {own.grad_dst, own.dst})
        Pacer<T, 2>(input + offset, count * length, pass).step(i);
    };
    std::array<W, kMostRowsInBlock> totals;
    for (int64_t r = 0; r < count; ++r) {
      totals[r] = static_cast<W>(sum_pair<W>(length, [=](auto at) {
        pace(0, r * length + at.i);
        return Terms<W>{own.term(offset + r * length, at)};
      })[0]);
    }
    for (int64_t r = 0; r < count; ++r) {
      own.write(offset + r * length, length, [=, total = totals[r]](auto at) {
        pace(1, r * length + at.i);
        return Lanes<W>(total);
      });
    }
  }

  /// `count` lines of `length` elements that are `pitch` apart.
  HWY_FLATTEN HWY_NOINLINE void columns(int64_t offset, int64_t count, int64_t length,
                                        int64_t pitch) const {
    const SoftmaxGradient own = *this;
    std::array<W, kColumnTile> totals;
    sum_columns(length, count, totals.data(),
                [=](int64_t row, auto at) { return own.term(offset + row * pitch, at); });
    for (int64_t start = offset; start < offset + length * pitch; start += pitch) {
      own.write(start, count, [&](auto at) {
        for (const T* const input : {own.grad_dst, own.dst})
          prefetch(input + start + at.i, count * sizeof(T));
        return load(totals.data(), at);
      });
    }
  }
};

/// Rows begin..end-1, which are short enough to be turned.
template <class W>
void differentiate_short_rows(const Call<SoftmaxBackward>& call, int64_t begin, int64_t end) {
  const int64_t length = call.problem.lines.length;
  TurnedRows<W> grads(length);
  TurnedRows<W> results(length);
  const SoftmaxGradient<W> gradient{grads.data(), results.data(), {grads.data()}, call.param.log};
  for (int64_t row = begin, count = 0; row < end; row += count) {
    count = std::min(grads.pitch(), end - row);
    grads.load(run_of(call.in.grad_dst).at(row * length), count);
    results.load(run_of(call.in.dst).at(row * length), count);
    gradient.columns(0, count, length, grads.pitch());
    grads.store(run_of(call.out.grad_src).at(row * length), count,
                should_stream(call.out.grad_src, call.in.grad_dst.data));
  }
}

void softmax_backward(const Call<SoftmaxBackward>& call) {
  const Lines& lines = call.problem.lines;
  if (lines.count() == 0) return;
  visit_float(call.problem.dtype, [&]<class T>(T) {
    const SoftmaxGradient<T> gradient{call.in.grad_dst.as<T>(), call.in.dst.as<T>(),
                                      sink_of<T>(call.out.grad_src, call.in.grad_dst.data),
                                      call.param.log};
    if (lines.inner > 1) {
      return for_each_column_tile(
          call.device, lines, [&](int /*worker*/, int64_t /*line*/, int64_t offset, int64_t count) {
            gradient.columns(offset, count, lines.length, lines.inner);
          });
    }
    const int64_t cost = std::min(lines.length, kTaskBytes) * (call.param.log ? 32 : 16);
    const bool turns = lines.length < 2 * kLanes<Wide<T>> && lines.outer >= 8;
    const int64_t block = rows_in_block(lines.length);
    parallel_for(call.device, lines.outer,
                 even_chunk(call.device, lines.outer, cost, turns ? 16 : 1),
                 [&](int64_t begin, int64_t end) {
                   if (turns) differentiate_short_rows<Wide<T>>(call, begin, end);
                   for (int64_t row = begin; row < end && !turns; row += block)
                     gradient.rows(row * lines.length, std::min(block, end - row), lines.length);
                   hwy::FlushStream();
                 });
  });
}

}  // namespace
}  // namespace tenon::detail::x86::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

namespace tenon::detail {

template <>
KernelTable<Softmax> kernel_table<Softmax, Backend::x86, x86::simd::kIsa>() {
  static constexpr Kernel<Softmax> kTable[] = {{.name = "x86.lines",
                                                .packing = Problem<Softmax>::kPacking,
                                                .workspace = reserve<x86::simd::SoftmaxScratch>,
                                                .run = x86::simd::softmax}};
  return kTable;
}

template <>
KernelTable<SoftmaxBackward> kernel_table<SoftmaxBackward, Backend::x86, x86::simd::kIsa>() {
  static constexpr Kernel<SoftmaxBackward> kTable[] = {
      {.name = "x86.lines",
       .packing = Problem<SoftmaxBackward>::kPacking,
       .run = x86::simd::softmax_backward}};
  return kTable;
}

}  // namespace tenon::detail
