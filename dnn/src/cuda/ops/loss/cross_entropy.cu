#include "common/ops/loss/cross_entropy.h"
#include "cuda/device/faults.cuh"
#include "cuda/engines/reducer/reducer.h"
#include "cuda/engines/rows/lines.cuh"
#include "cuda/engines/rows/summaries.cuh"
#include "cuda/ops/loss/class_targets.cuh"

// CrossEntropy and its gradient, on the engine of engines/rows/lines.cuh. A line is the logits that
// go with one label. Its summary is the sum of their exponentials, the logit at the label and, for
// label smoothing, the sum of the logits. That gives both the line's loss and its gradient,
// softmax(logits) - target, so one kernel writes either or both, and no probabilities are stored.
//
// A launch before it checks the labels, and for a mean counts those that have a loss. If the losses
// are to be summed or averaged, the reduction engine adds them up afterwards.
// class_targets.cuh takes soft labels and class weights.

namespace tenon::detail {
namespace cuda {
namespace {

/// Reports a bad label. Unless `count` is null, it adds the number that have a loss to it.
__global__ void __launch_bounds__(kThreads)
    labels_kernel(const __grid_constant__ Classification problem,
                  const __grid_constant__ IndexCheck labels, int64_t* count) {
  int64_t own = 0;
  bool bad = false;
  for (int64_t i = thread_in_grid(); i < problem.labels; i += grid_threads()) {
    own += problem.counts(labels.values[i]) ? 1 : 0;
    bad |= !labels.allows(i);
  }
  own = block_sum(own);
  if (count != nullptr && thread_in_block() == 0) atomic_add(count, own);
  labels.report(bad, 0, problem.labels);
}

template <class W>
struct LogitSummary {
  Exponentials<W> exponentials;
  W sum = 0;       ///< Of the logits less `center_of(labelled)`, so that a large mean does no harm.
  W labelled = 0;  ///< Picked up on the way, since the gradient may overwrite it.

  __device__ void merge(const LogitSummary& other) {
    exponentials.merge(other.exponentials);
    sum += other.sum;
    labelled += other.labelled;
  }
};

template <class T>
struct CrossEntropyLine {
  using F = Format<T>;
  using W = typename F::W;
  using Summary = LogitSummary<W>;

  std::array<ConstArray, 1> inputs;
  Classification problem;
  IndexArray labels;
  const int64_t* count;  // Null unless the losses are averaged.
  ConstArray grad_loss;
  W* losses;  // Each line's term of the loss, or null.
  Array grad_logits;
  W on_label, on_each;  // The target is their sum at the label, and `on_each` elsewhere.

  __device__ void operator()(const Piece<CrossEntropyLine>& piece) const {
    const int64_t given = labels[piece.line];
    const bool counts = problem.counts(given);
    const int64_t label = counts ? given : 0;
    const W share = count != nullptr ? 1 / static_cast<W>(*count) : 1;
    const W weight = grad_loss.get<W>(problem.reduction == LossReduction::none ? piece.line : 0, 1);

    Summary all;
    const auto add = [&](int k) {
      const typename F::Values x = piece.input(0, k);
      all.exponentials.add(x, piece.slot(k));
      if (on_each != 0) {
        const int64_t of_label =
            piece.slot(k).at + (label - piece.columns(k).at) * problem.lines.inner;
        all.sum += sum_of(x, piece.slot(k), center_of(inputs[0].template get<W>(of_label)));
      }
      at_label(piece.columns(k), label, [&](int i) { all.labelled = x[i]; });
    };
    if (!piece.summarize(all, add)) return;
    if (piece.leads && losses != nullptr) losses[piece.line] = counts ? loss_of(all) * share : 0;
    if (!grad_logits) return;

    const W factor = share * weight;
    const W of_exponential = factor / all.exponentials.scale();
#pragma unroll 1
    for (int k = 0; k < piece.vectors; ++k) {
      typename F::Values values{};
      if (counts) {
        values = piece.input(0, k);
#pragma unroll
        for (W& x : values.lanes) {
          x = scalar::quick::decay(x - all.exponentials.largest()) * of_exponential -
              factor * on_each;
        }
        at_label(piece.columns(k), label, [&](int i) { values[i] -= factor * on_label; });
      }
      F::store(grad_logits, piece.slot(k), values);
    }
  }

 private:
  __device__ static W center_of(W labelled) { return std::isfinite(labelled) ? labelled : 0; }

  __device__ static W sum_of(const typename F::Values& x, Slot slot, W center) {
    W sum = 0;
#pragma unroll
    for (int i = 0; i < F::kLanes; ++i) sum += slot.has(i) ? x[i] - center : 0;
    return sum;
  }

  /// Calls `f(lane)` if the label is among these columns. The unrolled loop makes `lane` a
  /// constant, since indexing a vector by a variable would move it from registers to local memory.
  template <class Use>
  __device__ static void at_label(Slot columns, int64_t label, const Use& f) {
    if (!is_inside(label - columns.at, F::kLanes)) return;
#pragma unroll
    for (int i = 0; i < F::kLanes; ++i) {
      if (columns.at + i == label) f(i);
    }
  }

  /// A term whose share of the target is 0 is skipped, not multiplied by 0, since a logit may be
  /// -inf.
  __device__ W loss_of(const Summary& all) const {
    const W largest = all.exponentials.largest();
    W loss = std::log(all.exponentials.scale());
    if (on_label != 0) loss += on_label * (largest - all.labelled);
    const W rise = largest - center_of(all.labelled);
    if (on_each != 0) loss += on_each * (rise * static_cast<W>(problem.lines.length) - all.sum);
    return loss;
  }
};

struct ClassificationScratch {
  LinePlan plan;
  int64_t* count = nullptr;
  double* divisor = nullptr;  // In place of the count, if the labels have weights.
  void* losses = nullptr;
  std::optional<Reducer> total;

  ClassificationScratch(const Classification& problem, const Device& device, Arena& arena)
      : plan(problem.lines, problem.dtype, {problem.is_soft ? 2 : 1}, gpu_of(device), arena) {
    if (problem.reduction == LossReduction::mean && !problem.is_soft) {
      if (problem.has_weight) divisor = arena.take<double>(1);
      if (!problem.has_weight) count = arena.take<int64_t>(1);
    }
    if (problem.reduction == LossReduction::none) return;
    const TensorLayout terms({plan.count}, wide_dtype(problem.dtype));
    losses = arena.take<std::byte>(terms.span_bytes());
    total.emplace(Reducing(Reduce::Mode::sum, terms, 1, {{}, terms.dtype()}), device, arena);
  }
};

void classify(const CudaDevice& gpu, const Classification& problem,
              const Tensors<CrossEntropy>& tensors, const ClassificationScratch& scratch) {
  const InputsOf<CrossEntropy>& in = tensors.in;
  const TensorND& loss = tensors.out.loss;
  const IndexCheck labels{problem.rule, IndexArray(in.labels), gpu.fault_sink()};
  if (scratch.count != nullptr) gpu.clear(scratch.count, sizeof(int64_t));
  if (!problem.is_soft)
    launch(gpu, labels_kernel, grid_for(gpu, problem.labels), problem, labels, scratch.count);
  if (scratch.divisor != nullptr)
    merge_terms(gpu, LabelWeights{problem, labels.values, in.weight, scratch.divisor}, 1,
                problem.labels);
  if (scratch.plan.count == 0) {
    if (loss.data != nullptr) gpu.clear(loss);
    return;
  }

  const bool sums = scratch.total && loss.data != nullptr;
  visit_stored(problem.dtype, [&]<class T>(T) {
    using W = typename Format<T>::W;
    const auto classes = static_cast<double>(problem.lines.length);
    W* const losses = static_cast<W*>(sums ? scratch.losses : loss.data);
    if (problem.is_soft || problem.has_weight)
      return run_lines(gpu, scratch.plan,
                       ClassTargetLine<T>(problem, tensors, scratch.divisor, losses));
    run_lines(gpu, scratch.plan,
              CrossEntropyLine<T>{.inputs = {in.logits},
                                  .problem = problem,
                                  .labels = labels.values,
                                  .count = scratch.count,
                                  .grad_loss = in.grad_loss,
                                  .losses = losses,
                                  .grad_logits = tensors.out.grad_logits,
                                  .on_label = static_cast<W>(1 - problem.smoothing),
                                  .on_each = static_cast<W>(problem.smoothing / classes)});
  });
  if (sums) scratch.total->run(scratch.losses, nullptr, loss.data);
}

template <class Op>
void cross_entropy(const Call<Op>& call) {
  classify(gpu_of(call.device), call.problem, Tensors<CrossEntropy>(call),
           call.template scratch<ClassificationScratch>());
}

template <class Op>
constexpr Kernel<Op> kCrossEntropyKernels[] = {
    {"cuda.lines.in_memory", kMovedClassesPacking, decline_if<Op, unless_classes_moved>,
     reserve<ClassificationScratch>, cross_entropy<Op>},
    {"cuda.lines", kCrossEntropyPacking, nullptr, reserve<ClassificationScratch>,
     cross_entropy<Op>}};

}  // namespace
}  // namespace cuda

template <>
KernelTable<CrossEntropy> kernel_table<CrossEntropy, Backend::cuda>() {
  return cuda::kCrossEntropyKernels<CrossEntropy>;
}

template <>
KernelTable<CrossEntropyBackward> kernel_table<CrossEntropyBackward, Backend::cuda>() {
  return cuda::kCrossEntropyKernels<CrossEntropyBackward>;
}

}  // namespace tenon::detail
