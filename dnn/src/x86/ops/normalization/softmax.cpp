#include "common/ops/normalization/softmax.h"

#include "x86/engines/rows/exponentials.h"
#include "x86/runtime/tuned.h"
#include "x86/simd/math.h"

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
      : Exponentiator(problem.lines, device, arena) {}
};

void softmax(const Call<Softmax>& call) {
  const bool logarithms = call.param.log;
  const auto decide = [=](int64_t /*line*/, const LineSummary& summary) -> LineOutput {
    const auto sum = static_cast<float>(summary.exponentials);
    if (logarithms) return {.offset = std::log(sum)};
    return {.factor = 1 / sum};
  };
  call.scratch<SoftmaxScratch>().run(
      {call.problem.lines, call.in.src, &call.out.dst, logarithms, false, decide});
}

/// Each line has a total of `term`, from which `gradient` follows.
template <class T>
struct SoftmaxGradient {
  const T *grad_dst, *dst;
  Sink<T> grad_src;
  bool logarithms;

  template <class At>
  HWY_INLINE Floats term(int64_t offset, At at) const {
    const Floats grad = load(grad_dst + offset, at);
    return logarithms ? grad : grad * load(dst + offset, at);
  }

  template <class TotalAt>
  HWY_INLINE void write(int64_t offset, int64_t count, int64_t ahead, const TotalAt& total) const {
    const Sink<T> run = grad_src + offset;
    run.for_lanes(count, [=, *this](auto at) {
      prefetch(grad_dst + offset + at.i, ahead * sizeof(T));
      prefetch(dst + offset + at.i, ahead * sizeof(T));
      const Floats grad = load(grad_dst + offset, at);
      const Floats y = load(dst + offset, at);
      run.put(at, logarithms ? grad - exp(y) * total(at) : y * (grad - total(at)));
    });
  }

  HWY_FLATTEN void row(int64_t offset, int64_t length) const {
    const auto total = static_cast<float>(
        sum_pair(length, [&](auto at) { return SumPair::Terms{term(offset, at)}; })[0]);
    write(offset, length, std::max<int64_t>(length, 512),
          [=](auto /*at*/) { return Floats(total); });
  }

  HWY_FLATTEN void columns(const Lines& lines, int64_t offset, int64_t count) const {
    std::array<float, kColumnTile> totals;
    sum_columns(lines.length, count, totals.data(),
                [&](int64_t row, auto at) { return term(offset + row * lines.inner, at); });
    for (int64_t row = 0; row < lines.length; ++row) {
      write(offset + row * lines.inner, count, kColumnTile,
            [&](auto at) { return load(totals.data(), at); });
    }
  }
};

void softmax_backward(const Call<SoftmaxBackward>& call) {
  const Lines& lines = call.problem.lines;
  if (lines.count() == 0) return;
  visit_tuned_float(call.problem.dtype, [&]<class T>(T) {
    const SoftmaxGradient<T> gradient{call.in.grad_dst.as<T>(), call.in.dst.as<T>(),
                                      sink_of<T>(call.out.grad_src, call.in.grad_dst.data),
                                      call.param.log};
    if (lines.inner > 1) {
      return for_each_column_tile(call.device, lines,
                                  [&](int64_t /*line*/, int64_t offset, int64_t count) {
                                    gradient.columns(lines, offset, count);
                                  });
    }
    parallel_for(call.device, lines.outer, ceil_div(kTaskBytes / 4, lines.length),
                 [&](int64_t begin, int64_t end) {
                   for (int64_t row = begin; row < end; ++row)
                     gradient.row(row * lines.length, lines.length);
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
                                                .declines = x86::unless_f32,
                                                .workspace = reserve<x86::simd::SoftmaxScratch>,
                                                .run = x86::simd::softmax}};
  return kTable;
}

template <>
KernelTable<SoftmaxBackward> kernel_table<SoftmaxBackward, Backend::x86, x86::simd::kIsa>() {
  static constexpr Kernel<SoftmaxBackward> kTable[] = {
      {.name = "x86.lines",
       .packing = Problem<SoftmaxBackward>::kPacking,
       .declines = x86::unless_f32,
       .run = x86::simd::softmax_backward}};
  return kTable;
}

}  // namespace tenon::detail
