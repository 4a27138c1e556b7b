#include "common/ops/optimizer/grad_norm.h"

#include <numeric>

#include "x86/runtime/list_tasks.h"
#include "x86/simd/casts.h"

HWY_BEFORE_NAMESPACE();
namespace tenon::detail::x86::HWY_NAMESPACE {
namespace {

struct NormScratch {
  ListTasks tasks;
  double* sums;  ///< One for each task.

  NormScratch(const Problem<GradNorm>& problem, const Device& /*device*/, Arena& arena)
      : tasks(problem.grads, arena), sums(arena.take<double>(tasks.count())) {}
};

/// In f64, where no square of an f32 overflows or vanishes.
template <class T>
HWY_FLATTEN double sum_squares(const T* src, int64_t count) {
  using W = Wide<T>;
  std::array<Doubles, 2 * kStreams> sums{};
  const auto take = [&](int64_t stream, Lanes<W> x) {
    if constexpr (std::is_same_v<W, double>) {
      sums[stream] = fma(x, x, sums[stream]);
    } else {
      const hn::Half<Tag<float>> half;
      const Doubles low = hn::PromoteTo(Tag<double>(), hn::LowerHalf(half, x.v));
      const Doubles high = hn::PromoteTo(Tag<double>(), hn::UpperHalf(half, x.v));
      sums[2 * stream] = fma(low, low, sums[2 * stream]);
      sums[2 * stream + 1] = fma(high, high, sums[2 * stream + 1]);
    }
  };
  const int64_t share = share_of_stream(count * int64_t{sizeof(T)}) / int64_t{sizeof(T)};
  for (Whole at{0}; at.i < share; at.i += kLanes<W>) {
#pragma GCC unroll 4
    for (int64_t stream = 0; stream < kStreams; ++stream)
      take(stream, load(src + stream * share, at));
  }
  int64_t done = kStreams * share;
  for (; done + kStreams * kLanes<W> <= count; done += kStreams * kLanes<W>) {
#pragma GCC unroll 4
    for (int64_t chain = 0; chain < kStreams; ++chain)
      take(chain, load(src + done, Whole{chain * kLanes<W>}));
  }
  for_lanes<W>(count - done, [&](auto at) { take(0, load(src + done, at)); });
  Doubles total{};
  for (const Doubles& sum : sums) total = total + sum;
  return sum_of_lanes(total);
}

void grad_norm(const Call<GradNorm>& call) {
  const auto scratch = call.scratch<NormScratch>();
  std::fill_n(scratch.sums, scratch.tasks.count(), 0);
  scratch.tasks.run(call.device, [&](int64_t task, size_t item, int64_t first, int64_t count) {
    const ConstTensorND& grad = call.in.grads[item];
    visit_float(grad.layout.dtype(), [&]<class T>(T) {
      scratch.sums[task] += sum_squares(grad.as<T>() + first, count);
    });
  });
  NormVerdict(call).store(std::accumulate(scratch.sums, scratch.sums + scratch.tasks.count(), 0.0));
}

}  // namespace
}  // namespace tenon::detail::x86::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

namespace tenon::detail {

template <>
KernelTable<GradNorm> kernel_table<GradNorm, Backend::x86, x86::simd::kIsa>() {
  static constexpr Kernel<GradNorm> kTable[] = {{"x86.lists",
                                                 {.dense = {"grads"}},
                                                 nullptr,
                                                 reserve<x86::simd::NormScratch>,
                                                 x86::simd::grad_norm}};
  return kTable;
}

}  // namespace tenon::detail
