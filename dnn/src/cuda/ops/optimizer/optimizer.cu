#include "common/math/formulas.h"
#include "common/ops/optimizer/optimizer.h"
#include "cuda/device/any_dtype.cuh"
#include "cuda/device/batches.cuh"

// Sgd and AdamW, for a whole list of tensors. A first launch, in which one thread works, turns the
// step's scalars into coefficients and decides whether to skip the step. That happens on the
// device, so the host never waits to read a scalar. Then many tensors share each launch (see
// device/batches.cuh). A block updates one chunk of one tensor, reading and writing its weights and
// their state once.

namespace tenon::detail {
namespace cuda {
namespace {

/// What one thread works out from the scalars, in f64, for all the others.
template <class W>
struct Step {
  Coefficients<W> coefficients;
  bool skips;
};

struct StepScratch {
  void* step;

  StepScratch(const Optimizer& /*optimizer*/, const Device& /*device*/, Arena& arena)
      : step(arena.take<Step<double>>(1)) {}
};

template <class W>
__global__ void __launch_bounds__(kWarp) begin_step_kernel(StepScalars scalars, Step<W>* step) {
  if (lane() != 0) return;
  *step = {scalars.coefficients<W>(), scalars.skips()};
  scalars.count_step();
}

/// One item of every list. What the optimiser lacks is null.
struct Weights {
  int64_t size;
  const void *weights, *grads, *momenta, *variances;
  void *new_weights, *new_momenta, *new_variances, *copies;
  DType weight_dtype, grad_dtype, copy_dtype;
};

constexpr int kStepChunk = 4096;
using WeightBatch = Batch<Weights, kStepChunk>;

template <class W, int kLanes>
__device__ void store_copy(Array copies, Slot slot, const Pack<W, kLanes>& values) {
  if constexpr (std::is_same_v<W, float>) {
    Format<Half, kLanes>::store(copies, slot, values);
  } else {
#pragma unroll
    for (int i = 0; i < kLanes; ++i) {
      if (slot.has(i)) write_as(copies, slot.at + i, values[i]);
    }
  }
}

template <class W>
__global__ void __launch_bounds__(kThreads)
    step_kernel(const __grid_constant__ WeightBatch batch, const Step<W>* shared_step) {
  using State = Format<W>;
  constexpr int kLanes = State::kLanes;
  using Mixed = MixedFormat<W, kLanes>;
  const Step<W> step = *shared_step;
  const WeightBatch::Chunk chunk = batch.chunk();
  const Weights& item = chunk.item;
  const int64_t end = std::min(chunk.first + kStepChunk, item.size);
#pragma unroll 1
  for (int64_t at = chunk.first + thread_in_block() * kLanes; at < end; at += kThreads * kLanes) {
    const Slot slot{at, lanes_within<kLanes>(at, end)};
    const auto load_state = [&](const void* state) {
      return state != nullptr ? State::load({state, dtype_of<W>}, slot) : splat<kLanes>(W{0});
    };
    const auto raw_weights = Mixed::fetch({item.weights, item.weight_dtype}, slot);
    const auto raw_grads = Mixed::fetch({item.grads, item.grad_dtype}, slot);
    auto m = load_state(item.momenta);
    auto v = load_state(item.variances);
    auto w = Mixed::unpack(raw_weights, item.weight_dtype);
    const auto g = Mixed::unpack(raw_grads, item.grad_dtype);
#pragma unroll
    for (int i = 0; i < kLanes; ++i) {
      if (step.skips) break;
      item.variances != nullptr ? scalar::adamw_step(step.coefficients, g[i], w[i], m[i], v[i])
                                : scalar::sgd_step(step.coefficients, g[i], w[i], m[i]);
    }
    Mixed::store({item.new_weights, item.weight_dtype}, slot, w);
    if (item.momenta != nullptr) State::store({item.new_momenta, dtype_of<W>}, slot, m);
    if (item.variances != nullptr) State::store({item.new_variances, dtype_of<W>}, slot, v);
    if (item.copies != nullptr) store_copy({item.copies, item.copy_dtype}, slot, w);
  }
}

template <class W>
void take_step(const CudaDevice& gpu, const Optimizer& optimizer, const Tensors<AdamW>& tensors,
               StepScratch scratch) {
  const InputsOf<AdamW>& in = tensors.in;
  const OutputsOf<AdamW>& out = tensors.out;
  const auto item = [&](size_t i) -> Weights {
    const auto data = [&](const auto& list) { return list.empty() ? nullptr : list[i].data; };
    return {.size = in.weights[i].layout.numel(),
            .weights = data(in.weights),
            .grads = data(in.grads),
            .momenta = data(in.momenta),
            .variances = data(in.variances),
            .new_weights = data(out.new_weights),
            .new_momenta = data(out.new_momenta),
            .new_variances = data(out.new_variances),
            .copies = data(out.copies),
            .weight_dtype = in.weights[i].layout.dtype(),
            .grad_dtype = in.grads[i].layout.dtype(),
            .copy_dtype = optimizer.copy_dtype.value_or(DType::f16)};
  };
  auto* const step = static_cast<Step<W>*>(scratch.step);
  launch(gpu, begin_step_kernel<W>, {1, kWarp}, StepScalars(optimizer, tensors), step);
  WeightBatch::for_each(in.weights.size(), item, [&](const WeightBatch& batch) {
    launch(gpu, step_kernel<W>, {batch.blocks()}, batch, step);
  });
}

template <class Op>
void optimize(const Call<Op>& call) {
  const auto run = call.problem.dtype == DType::f32 ? take_step<float> : take_step<double>;
  run(gpu_of(call.device), call.problem, Tensors<AdamW>(call),
      call.template scratch<StepScratch>());
}

template <class Op>
constexpr Kernel<Op> kOptimizerKernels[] = {{.name = "cuda.batched",
                                             .packing = kOptimizerPacking,
                                             .workspace = reserve<StepScratch>,
                                             .run = optimize<Op>}};

}  // namespace
}  // namespace cuda

template <>
KernelTable<Sgd> kernel_table<Sgd, Backend::cuda>() {
  return cuda::kOptimizerKernels<Sgd>;
}

template <>
KernelTable<AdamW> kernel_table<AdamW, Backend::cuda>() {
  return cuda::kOptimizerKernels<AdamW>;
}

}  // namespace tenon::detail
