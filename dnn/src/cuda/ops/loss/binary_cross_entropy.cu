#include "common/dispatch/arena.h"
#include "common/math/formulas.h"
#include "common/ops/loss/binary_cross_entropy.h"
#include "cuda/device/divider.cuh"
#include "cuda/device/teams.cuh"
#include "cuda/device/vectors.cuh"

// One launch gives the loss, the gradient or both, with 16 bytes of the logits for each thread.
// Each block stores the sum of its losses, and a second launch adds those in a fixed order.

namespace tenon::detail {
namespace cuda {
namespace {

/// A tensor that broadcasts to the logits, or none.
struct BroadcastFactor {
  ConstArray array;
  OffsetMap<uint64_t> offsets;
  bool is_contiguous;

  BroadcastFactor(const std::optional<ConstTensorND>& tensor, const Strided& space)
      : array(tensor), offsets(space), is_contiguous(space.is_contiguous()) {}

  template <class F>
  __device__ typename F::Values load(Slot slot) const {
    if (array && is_contiguous) return load_either<F>(array, slot);
    auto values = splat<F::kLanes>(typename F::W{1});
#pragma unroll
    for (int i = 0; i < F::kLanes; ++i) {
      if (array && slot.has(i)) values[i] = array.get<typename F::W>(offsets(slot.at + i));
    }
    return values;
  }
};

struct BinaryJob {
  ConstArray logits, targets, grad_loss;
  BroadcastFactor weight, pos_weight;
  Array loss, grad_logits;
  int64_t count;
  bool keeps_each;
  double share;
};

struct BlockTotals : StoredTerms<Sums<double, 1>> {
  Grid grid;
  Array loss;

  BlockTotals(const BinaryLoss& problem, const Device& device, Arena& arena)
      : StoredTerms{nullptr, 1},
        grid(grid_for(gpu_of(device), problem.count, kThreads * 16 / size_of(problem.dtype))) {
    data = arena.take<Sums<double, 1>>(grid.blocks);
  }

  __device__ void finish(int64_t /*result*/, const Sums<double, 1>& total, Team team) const {
    if (team.leads()) loss.set(0, total.of[0]);
  }
};

template <class T>
__global__ void __launch_bounds__(kThreads)
    binary_loss_kernel(const __grid_constant__ BinaryJob job, Sums<double, 1>* of_blocks) {
  using F = Format<T>;
  using W = typename F::W;
  const auto share = static_cast<W>(job.share);
  W sum = 0;
  for (int64_t at = thread_in_grid() * F::kLanes; at < job.count;
       at += grid_threads() * F::kLanes) {
    const Slot slot{at, lanes_within<F::kLanes>(at, job.count)};
    const typename F::Values x = F::load(job.logits, slot);
    const typename F::Values target = F::load(job.targets, slot);
    const typename F::Values weight = job.weight.load<F>(slot);
    const typename F::Values pos_weight = job.pos_weight.load<F>(slot);
    typename F::Values losses{};
    typename F::Values slopes{};
#pragma unroll
    for (int i = 0; i < F::kLanes; ++i) {
      if (!slot.has(i)) continue;
      const scalar::BinaryTerms<W> terms{x[i], weight[i] * pos_weight[i] * target[i],
                                         weight[i] * (1 - target[i])};
      if (job.loss) sum += share * (losses[i] = terms.loss());
      if (job.grad_logits)
        slopes[i] = terms.slope() * share * job.grad_loss.get<W>(job.keeps_each ? at + i : 0, 1);
    }
    if (job.loss && job.keeps_each) Format<W, F::kLanes>::store(job.loss, slot, losses);
    if (job.grad_logits) F::store(job.grad_logits, slot, slopes);
  }
  sum = block_sum(sum);
  if (thread_in_block() == 0) of_blocks[blockIdx.x] = {{sum}};
}

template <class Op>
void binary_cross_entropy(const Call<Op>& call) {
  const CudaDevice& gpu = gpu_of(call.device);
  const BinaryLoss& problem = call.problem;
  const Tensors<BinaryCrossEntropy> tensors(call);
  const InputsOf<BinaryCrossEntropy>& in = tensors.in;
  auto totals = call.template scratch<BlockTotals>();
  totals.loss = tensors.out.loss;
  const BinaryJob job{.logits = in.logits,
                      .targets = in.targets,
                      .grad_loss = in.grad_loss,
                      .weight = {in.weight, problem.of_weight},
                      .pos_weight = {in.pos_weight, problem.of_pos_weight},
                      .loss = tensors.out.loss,
                      .grad_logits = tensors.out.grad_logits,
                      .count = problem.count,
                      .keeps_each = problem.keeps_each,
                      .share = problem.share};
  visit_stored(problem.dtype, [&]<class T>(T) {
    launch(gpu, binary_loss_kernel<T>, totals.grid, job, totals.data);
  });
  if (job.loss && !problem.keeps_each) merge_terms(gpu, totals, 1, totals.grid.blocks);
}

template <class Op>
constexpr Kernel<Op> kBinaryLossKernels[] = {
    {"cuda.vectors", kBinaryLossPacking, nullptr, reserve<BlockTotals>, binary_cross_entropy<Op>}};

}  // namespace
}  // namespace cuda

template <>
KernelTable<BinaryCrossEntropy> kernel_table<BinaryCrossEntropy, Backend::cuda>() {
  return cuda::kBinaryLossKernels<BinaryCrossEntropy>;
}

template <>
KernelTable<BinaryCrossEntropyBackward> kernel_table<BinaryCrossEntropyBackward, Backend::cuda>() {
  return cuda::kBinaryLossKernels<BinaryCrossEntropyBackward>;
}

}  // namespace tenon::detail
