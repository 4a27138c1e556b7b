#include "common/math/float_array.h"
#include "common/ops/loss/ctc_loss.h"
#include "cuda/device/faults.cuh"
#include "cuda/device/teams.cuh"
#include "cuda/ops/loss/ctc_walk.cuh"

// CtcLoss and its gradient, in three steps. The first reads the targets, and links the places of
// each class in a target into a chain. The second walks the frames (see ctc_walk.cuh), and leaves
// alpha times beta in the workspace. In the third, a warp takes a frame and a thread takes a class,
// whose occupancy it sums by following its chain. So each element of the gradient is written once,
// next to its neighbours, and there are no atomics.

namespace tenon::detail {
namespace cuda {
namespace {

/// The targets as the later steps read them.
struct CtcTargets {
  int64_t* labels;  ///< [batch, longest], padded with blanks, so that all can be checked.
  CtcLengths* lengths;
  int* first_places;  ///< [batch, classes]: where a class first occurs, or -1. Null without chains.
  int* next_places;   ///< [batch, longest]: where the same class occurs next, or -1.
};

/// Every thread of the block calls it, once the sequence's labels are written.
__device__ void link_places(const CtcShape& shape, const CtcTargets& targets, int64_t b,
                            int count) {
  const int64_t* const labels = targets.labels + b * shape.longest;
  int* const first = targets.first_places + b * shape.classes;
  int* const next = targets.next_places + b * shape.longest;
  for (int64_t c = thread_in_block(); c < shape.classes; c += kThreads) first[c] = -1;
  for (int i = thread_in_block(); i < count; i += kThreads) next[i] = -1;
  __syncthreads();
  for (int i = thread_in_block(); i < count; i += kThreads) {
    int previous = i - 1;
    while (previous >= 0 && labels[previous] != labels[i]) --previous;
    (previous >= 0 ? next[previous] : first[labels[i]]) = i;
  }
}

__global__ void __launch_bounds__(kThreads)
    ctc_targets_kernel(const CtcShape shape, IndexArray given, IndexArray input_lengths,
                       IndexArray target_lengths, const CtcTargets targets) {
  for (int64_t b = blockIdx.x; b < shape.batch; b += gridDim.x) {
    CtcLengths lengths{input_lengths[b], target_lengths[b]};
    bool is_bad =
        !is_inside(lengths.frames, shape.time + 1) || !is_inside(lengths.labels, shape.longest + 1);
    for (int64_t i = thread_in_block(); i < shape.longest; i += kThreads) {
      const int64_t label = i < lengths.labels ? given[b * shape.longest + i] : shape.blank;
      targets.labels[b * shape.longest + i] = label;
      is_bad |= !is_inside(label, shape.classes);
    }
    if (__syncthreads_or(is_bad) != 0) lengths = {};
    if (thread_in_block() == 0) targets.lengths[b] = lengths;
    if (targets.first_places != nullptr)
      link_places(shape, targets, b, static_cast<int>(lengths.labels));
  }
}

template <class T>
struct CtcGradient {
  using W = Wide<T>;

  CtcLattice<T> lattice;
  CtcTargets targets;
  ConstFloatArray grad_loss;
  CtcFrames<T> grad;

  /// A whole warp calls it.
  __device__ void write_frame(int64_t t, int64_t b) const {
    const CtcShape& shape = lattice.shape;
    const CtcLengths lengths = lattice.lengths[b];
    const double loss = lattice.losses[b];
    if (t < lengths.frames && std::isfinite(loss)) return write_occupied(t, b, lengths.labels);
    const T value =
        narrow<T>(static_cast<W>(t < lengths.frames ? shape.gradient_without(loss) : 0));
    for (int64_t c = lane(); c < shape.classes; c += kWarp) grad.at(t, b, c) = value;
  }

 private:
  __device__ void write_occupied(int64_t t, int64_t b, int64_t labels) const {
    const CtcShape& shape = lattice.shape;
    const Chance<W>* const products = lattice.products + (b * shape.time + t) * shape.states();
    Chance<W> own;
#pragma unroll 4
    for (int s = lane(); s <= 2 * labels; s += kWarp) own.merge(products[s]);
    const Chance<W> all = warp_merge(own, kWarp);
    // The even lanes have read the blanks.
    const W blanks = warp_sum(lane() % 2 == 0 ? own.over(all.exponent) : 0);

    const double given = grad_loss.get(shape.reduction == LossReduction::none ? b : 0, 1);
    const auto weight = static_cast<W>(given * shape.share(labels));
    const W scale = weight / all.fraction;
    const int* const first = targets.first_places + b * shape.classes;
    const int* const next = targets.next_places + b * shape.longest;
    for (int64_t start = lane(); start < shape.classes; start += kInFlight * kWarp) {
      int places[kInFlight];
      T log_probs[kInFlight] = {};
#pragma unroll
      for (int k = 0; k < kInFlight; ++k) {
        const int64_t c = start + k * kWarp;
        places[k] = c < shape.classes ? first[c] : -1;
        if (c < shape.classes && shape.through_softmax)
          log_probs[k] = lattice.log_probs.at(t, b, c);
      }
#pragma unroll
      for (int k = 0; k < kInFlight; ++k) {
        const int64_t c = start + k * kWarp;
        W occupied = c == shape.blank ? blanks : 0;
        for (int i = places[k]; i >= 0; i = next[i])
          occupied += products[2 * i + 1].over(all.exponent);
        const W chance = shape.through_softmax ? std::exp(widen(log_probs[k])) : 0;
        if (c < shape.classes) grad.at(t, b, c) = narrow<T>(chance * weight - occupied * scale);
      }
    }
  }
};

template <class T>
__global__ void __launch_bounds__(kThreads)
    ctc_gradient_kernel(const __grid_constant__ CtcGradient<T> job) {
  const CtcShape& shape = job.lattice.shape;
  for (int64_t i = thread_in_grid() / kWarp; i < shape.time * shape.batch;
       i += grid_threads() / kWarp)
    job.write_frame(i / shape.batch, i % shape.batch);
}

/// The job for `merge_terms` that writes the loss: one result of all the sequences, or one of each.
struct CtcTotal {
  CtcShape shape;
  const CtcLengths* lengths;
  const double* losses;
  FloatArray loss;

  __device__ static Sums<double, 1> nothing() { return {}; }
  __device__ Sums<double, 1> term(int64_t result, int64_t t) const {
    return {{shape.term(losses[result + t], lengths[result + t].labels)}};
  }
  __device__ void finish(int64_t result, const Sums<double, 1>& sum, Team team) const {
    if (team.leads()) loss.set(result, sum.of[0]);
  }
};

template <class W>
struct CtcWorkspace {
  CtcTargets targets{};
  Chance<W>*edges = nullptr, *products = nullptr;
  double* losses = nullptr;

  CtcWorkspace(const Transcription& problem, const Device& /*device*/, Arena& arena) {
    if (problem.batch == 0) return;
    targets.labels = arena.take<int64_t>(problem.batch, problem.longest);
    targets.lengths = arena.take<CtcLengths>(problem.batch);
    losses = arena.take<double>(problem.batch);
    if (problem.longest >= kMostCtcThreads)
      edges = arena.take<Chance<W>>(problem.batch, problem.time + 1);
    if (!problem.has_gradient || problem.time == 0) return;
    targets.first_places = arena.take<int>(problem.batch, problem.classes);
    targets.next_places = arena.take<int>(problem.batch, problem.longest);
    products = arena.take<Chance<W>>(problem.batch * problem.time, problem.states());
  }
};

void read_targets(const CudaDevice& gpu, const Transcription& problem, const InputsOf<CtcLoss>& in,
                  const CtcTargets& targets) {
  const IndexArray input_lengths(in.input_lengths), target_lengths(in.target_lengths);
  launch(gpu, ctc_targets_kernel, grid_for(gpu, problem.batch, 1), problem, IndexArray(in.targets),
         input_lengths, target_lengths, targets);
  const auto check = [&](const IndexRule& rule, IndexArray values, int64_t size) {
    check_on_device(gpu, {rule, values, gpu.fault_sink()}, size, nullptr);
  };
  check(problem.input_lengths_rule, input_lengths, problem.batch);
  check(problem.target_lengths_rule, target_lengths, problem.batch);
  check(problem.targets_rule, IndexArray(targets.labels), problem.batch * problem.longest);
}

template <class T>
void transcribe(const CudaDevice& gpu, const Transcription& problem,
                const Tensors<CtcLoss>& tensors, const CtcWorkspace<Wide<T>>& workspace) {
  const CtcShape& shape = problem;
  const CtcTargets& targets = workspace.targets;
  read_targets(gpu, problem, tensors.in, targets);
  const CtcLattice<T> lattice{shape,
                              CtcFrames<const T>(tensors.in.log_probs),
                              targets.labels,
                              targets.lengths,
                              workspace.edges,
                              workspace.products,
                              data_of<Wide<T>>(tensors.out.log_alpha),
                              workspace.losses};
  const int64_t warps =
      std::min<int64_t>(ceil_div(shape.longest + 1, kWarp), kMostCtcThreads / kWarp);
  launch(gpu, ctc_walk_kernel<T>,
         {grid_for(gpu, shape.batch, 1).blocks, static_cast<int>(warps * kWarp)}, lattice);
  if (const std::optional<TensorND>& grad = tensors.out.grad_log_probs) {
    launch(gpu, ctc_gradient_kernel<T>, grid_for(gpu, shape.time * shape.batch, kThreads / kWarp),
           {lattice, targets, tensors.in.grad_loss, CtcFrames<T>(*grad)});
  }
  if (tensors.out.loss.data == nullptr) return;
  const bool each = shape.reduction == LossReduction::none;
  merge_terms(gpu, CtcTotal{shape, targets.lengths, workspace.losses, tensors.out.loss},
              each ? shape.batch : 1, each ? 1 : shape.batch);
}

template <class Op>
void ctc_loss(const Call<Op>& call) {
  visit_float(call.problem.dtype, [&]<class T>(T) {
    transcribe<T>(gpu_of(call.device), call.problem, Tensors<CtcLoss>(call),
                  call.template scratch<CtcWorkspace<Wide<T>>>());
  });
}

/// The kernels count frames and states in 32 bits.
const char* too_long_to_walk(const Transcription& problem) {
  constexpr int64_t kMost = 1 << 29;
  const bool fits = problem.batch == 0 || std::max(problem.time, problem.longest) < kMost;
  return fits ? nullptr : "there are 2^29 frames or labels, or more";
}

template <class Op>
constexpr Kernel<Op> kCtcKernels[] = {{"cuda.chances", kCtcPacking,
                                       decline_if<Op, too_long_to_walk>, reserve_wide<CtcWorkspace>,
                                       ctc_loss}};

}  // namespace
}  // namespace cuda

template <>
KernelTable<CtcLoss> kernel_table<CtcLoss, Backend::cuda>() {
  return cuda::kCtcKernels<CtcLoss>;
}

template <>
KernelTable<CtcLossBackward> kernel_table<CtcLossBackward, Backend::cuda>() {
  return cuda::kCtcKernels<CtcLossBackward>;
}

}  // namespace tenon::detail
