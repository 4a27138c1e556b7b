#include "common/ops/loss/binary_cross_entropy.h"
#include <numeric>
#include "common/math/float_array.h"
#include "x86/simd/casts.h"
#include "x86/simd/math.h"

// One pass gives the loss, the gradient or both, from one exponential for each element. It works on
// blocks in the first-level cache, into which other dtypes and broadcast factors are first
// expanded. Each task sums its own losses, and the tasks do not depend on the number of threads.

HWY_BEFORE_NAMESPACE();
namespace tenon::detail::x86::HWY_NAMESPACE {
namespace {

struct TaskTotals {
  static constexpr int64_t kElements = 1 << 13;  ///< Of a task.

  int64_t count;
  double* sums;

  TaskTotals(const BinaryLoss& problem, const Device& /*device*/, Arena& arena)
      : count(ceil_div(problem.count, kElements)), sums(arena.take<double>(count)) {}
};

/// The factors of `count` elements from `first` on, or null if there are none.
template <class W>
const W* expand(const std::optional<ConstTensorND>& factor, const Strided& space, int64_t first,
                int64_t count, W* buffer) {
  if (!factor) return nullptr;
  const ConstRun all = run_of(*factor, space.inner_stride());
  Cursor cursor(space, first);
  if (cursor.run() >= count) return view_run(all.at(cursor.offset()), count, buffer);
  for (int64_t done = 0, run = 0; done < count; done += run, cursor.advance(run)) {
    run = std::min(cursor.run(), count - done);
    load_run(all.at(cursor.offset()), run, buffer + done);
  }
  return buffer;
}

/// Scores some elements, and returns the sum of their losses.
template <class W>
HWY_FLATTEN double score_elements(const BinaryLoss& problem,
                                  const Tensors<BinaryCrossEntropy>& tensors, int64_t begin,
                                  int64_t end) {
  using V = Lanes<W>;
  constexpr int64_t kBlock = 512;
  const InputsOf<BinaryCrossEntropy>& in = tensors.in;
  const bool has_loss = tensors.out.loss.data != nullptr;
  const bool has_gradient = tensors.out.grad_logits.has_value();
  const auto common = static_cast<W>(problem.share * ConstFloatArray(in.grad_loss).get(0, 1));
  const auto share = static_cast<W>(problem.share);
  std::array<std::array<W, kBlock>, 6> buffers;
  double total = 0;
  for (int64_t first = begin; first < end; first += kBlock) {
    const int64_t n = std::min(kBlock, end - first);
    const W* const logits = view_run(run_of(in.logits).at(first), n, buffers[0].data());
    const W* const targets = view_run(run_of(in.targets).at(first), n, buffers[1].data());
    const W* const weights = expand(in.weight, problem.of_weight, first, n, buffers[2].data());
    const W* const pos_weights =
        expand(in.pos_weight, problem.of_pos_weight, first, n, buffers[3].data());
    const W* const grads = in.grad_loss && problem.keeps_each
                               ? view_run(run_of(*in.grad_loss).at(first), n, buffers[4].data())
                               : nullptr;
    W* const losses = has_loss && problem.keeps_each ? tensors.out.loss.as<W>() + first : nullptr;
    const Run gradient = has_gradient ? run_of(*tensors.out.grad_logits).at(first) : Run{};
    W* const direct = gradient.as<W>();
    W* const slopes = direct != nullptr ? direct : buffers[5].data();
    V sum{};
    for_lanes<W>(n, [&](auto at) {
      const V target = load(targets, at);
      const V weight = weights != nullptr ? load(weights, at) : V(1);
      const BinaryTerms<V> terms{
          load(logits, at),
          weight * (pos_weights != nullptr ? target * load(pos_weights, at) : target),
          weight * (V(1) - target)};
      if (has_gradient)
        store(slopes, at, terms.slope() * (grads != nullptr ? load(grads, at) : V(common)));
      if (!has_loss) return;
      const V loss = terms.loss();
      if (losses != nullptr) store(losses, at, loss);
      sum = sum + within(at, loss * share);
    });
    total += sum_of_lanes(sum);
    if (has_gradient && direct == nullptr) store_run(slopes, n, gradient, /*stream=*/false);
  }
  return total;
}

template <class Op>
void binary_cross_entropy(const Call<Op>& call) {
  const BinaryLoss& problem = call.problem;
  const Tensors<BinaryCrossEntropy> tensors(call);
  const auto totals = call.template scratch<TaskTotals>();
  const auto score = problem.dtype == DType::f64 ? score_elements<double> : score_elements<float>;
  parallel_for(call.device, problem.count, totals.kElements, [&](int64_t begin, int64_t end) {
    totals.sums[begin / totals.kElements] = score(problem, tensors, begin, end);
  });
  if (!problem.keeps_each)
    FloatArray(tensors.out.loss)
        .set(0, std::accumulate(totals.sums, totals.sums + totals.count, 0.0));
}

template <class Op>
constexpr Kernel<Op> kBinaryLossKernels[] = {
    {"x86.blocks", kBinaryLossPacking, nullptr, reserve<TaskTotals>, binary_cross_entropy<Op>}};

}  // namespace
}  // namespace tenon::detail::x86::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

namespace tenon::detail {

template <>
KernelTable<BinaryCrossEntropy> kernel_table<BinaryCrossEntropy, Backend::x86, x86::simd::kIsa>() {
  return x86::simd::kBinaryLossKernels<BinaryCrossEntropy>;
}

template <>
KernelTable<BinaryCrossEntropyBackward>
kernel_table<BinaryCrossEntropyBackward, Backend::x86, x86::simd::kIsa>() {
  return x86::simd::kBinaryLossKernels<BinaryCrossEntropyBackward>;
}

}  // namespace tenon::detail
