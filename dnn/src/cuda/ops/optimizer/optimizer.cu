#include "common/math/formulas.h"
#include "common/ops/optimizer/optimizer.h"
#include "cuda/device/any_dtype.cuh"
#include "cuda/device/batches.cuh"
#include "cuda/device/teams.cuh"

// Sgd, AdamW and Lamb, for a whole list of tensors. A first launch, in which one thread works,
// turns the step's scalars into coefficients and decides whether to skip the step. That happens on
// the device, so the host never waits to read a scalar. Then many tensors share each launch (see
// device/batches.cuh). A block updates one chunk of one tensor, reading and writing its weights and
// their state once.
//
// For Lamb, an earlier launch reads the same chunks, and stores the sums of squares of each.
// Another adds those of each tensor, in a fixed order, which gives that tensor's ratio.

namespace tenon::detail {
namespace cuda {
namespace {

/// What one thread works out from the scalars, in f64, for all the others.
template <class W>
struct Step {
  Coefficients<W> coefficients, unit;  ///< The second is for a learning rate of 1.
  Philox philox;
  bool skips, dithers;
};

constexpr int kStepChunk = 4096;

/// Of the weights, and of the updates.
using StepSquares = Sums<double, 2>;

struct StepScratch {
  void* step;
  StepSquares* of_chunks = nullptr;  ///< For Lamb. One more for each tensor holds its total.

  StepScratch(const Optimizer& optimizer, const Device& /*device*/, Arena& arena)
      : step(arena.take<Step<double>>(1)) {
    if (!optimizer.is_lamb) return;
    int64_t sums = 0;
    for (const ConstTensorND& item : optimizer.weights)
      sums = std::min(sums + ceil_div(item.layout.numel(), kStepChunk) + 1, INT64_MAX / 2);
    of_chunks = arena.take<StepSquares>(sums);
  }
};

template <class W>
__global__ void __launch_bounds__(kWarp)
    begin_step_kernel(StepScalars scalars, bool dithers, Step<W>* step) {
  if (lane() != 0) return;
  *step = {scalars.coefficients<W>(), scalars.coefficients<W>(1), scalars.philox(), scalars.skips(),
           dithers};
  scalars.count_step();
}

/// One item of every list. What the optimiser lacks is null.
struct Weights {
  int64_t size;
  const void *weights, *grads, *momenta, *variances;
  void *new_weights, *new_momenta, *new_variances, *copies;
  StepSquares* squares;  ///< The total, and then those of the chunks.
  uint32_t number;
  DType weight_dtype, grad_dtype, momentum_dtype, variance_dtype, copy_dtype;
};

using WeightBatch = Batch<Weights, kStepChunk>;

/// One vector of each tensor of an item.
template <class W>
struct StepVectors {
  static constexpr int kLanes = Format<W>::kLanes;
  using Mixed = MixedFormat<W, kLanes>;

  typename Mixed::Values w, g, m, v;

  __device__ StepVectors(const Weights& item, Slot slot) {
    const auto fetch = [&](const void* data, DType dtype) {
      return data != nullptr ? Mixed::fetch({data, dtype}, slot) : typename Mixed::Raw{};
    };
    const auto raw_w = fetch(item.weights, item.weight_dtype);
    const auto raw_g = fetch(item.grads, item.grad_dtype);
    const auto raw_m = fetch(item.momenta, item.momentum_dtype);
    const auto raw_v = fetch(item.variances, item.variance_dtype);
    w = Mixed::unpack(raw_w, item.weight_dtype);
    g = Mixed::unpack(raw_g, item.grad_dtype);
    m = Mixed::unpack(raw_m, item.momentum_dtype);
    v = Mixed::unpack(raw_v, item.variance_dtype);
  }

  /// Calls `f(slot, vectors)` for this thread's share of a chunk.
  template <class F>
  __device__ static void for_each(const WeightBatch::Chunk& chunk, const F& f) {
    const int64_t end = std::min(chunk.first + kStepChunk, chunk.item.size);
#pragma unroll 1
    for (int64_t at = chunk.first + thread_in_block() * kLanes; at < end; at += kThreads * kLanes) {
      const Slot slot{at, lanes_within<kLanes>(at, end)};
      f(slot, StepVectors(chunk.item, slot));
    }
  }
};

template <class W>
__global__ void __launch_bounds__(kThreads)
    step_squares_kernel(const __grid_constant__ WeightBatch batch, const Step<W>* step) {
  const Coefficients<W> k = step->unit;
  const WeightBatch::Chunk chunk = batch.chunk();
  Sums<W, 2> own;
  StepVectors<W>::for_each(chunk, [&](Slot slot, StepVectors<W> x) {
#pragma unroll
    for (int i = 0; i < x.kLanes; ++i) {
      const W update = scalar::adamw_update(k, x.g[i], x.w[i], x.m[i], x.v[i]);
      if (slot.has(i)) own.merge({{x.w[i] * x.w[i], update * update}});
    }
  });
  const StepSquares total{{block_sum(own.of[0]), block_sum(own.of[1])}};
  if (thread_in_block() == 0) chunk.item.squares[1 + chunk.first / kStepChunk] = total;
}

/// A block adds the sums of one tensor's chunks.
__global__ void __launch_bounds__(kThreads)
    total_squares_kernel(const __grid_constant__ WeightBatch batch) {
  const Weights& item = batch.item(static_cast<int>(blockIdx.x));
  StepSquares own;
  for (int64_t i = thread_in_block(); i < ceil_div(item.size, kStepChunk); i += kThreads)
    own.merge(item.squares[1 + i]);
  const StepSquares total{{block_sum(own.of[0]), block_sum(own.of[1])}};
  if (thread_in_block() == 0) item.squares[0] = total;
}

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
  using Mixed = typename StepVectors<W>::Mixed;
  Step<W> step = *shared_step;
  const WeightBatch::Chunk chunk = batch.chunk();
  const Weights& item = chunk.item;
  if (item.squares != nullptr)
    step.coefficients.scale_rate(
        static_cast<W>(trust_ratio(item.squares->of[0], item.squares->of[1])));
  StepVectors<W>::for_each(chunk, [&](Slot slot, StepVectors<W> x) {
#pragma unroll
    for (int i = 0; i < x.kLanes; ++i) {
      if (step.skips) break;
      item.variances != nullptr
          ? scalar::adamw_step(step.coefficients, x.g[i], x.w[i], x.m[i], x.v[i])
          : scalar::sgd_step(step.coefficients, x.g[i], x.w[i], x.m[i]);
    }
    const Philox::Block noise =
        step.dithers ? step.philox[Dither::block_of(item.number, slot.at)] : Philox::Block{};
    const auto store = [&](Array array, typename Mixed::Values& values,
                           [[maybe_unused]] Dither::Role role) {
      if constexpr (std::is_same_v<W, float>) {
#pragma unroll
        for (int i = 0; i < x.kLanes; ++i) {
          if (step.dithers && array.dtype == DType::bf16)
            values[i] = Dither::round(values[i], noise.words[i], role);
        }
      }
      if (array) Mixed::store(array, slot, values);
    };
    store({item.new_weights, item.weight_dtype}, x.w, Dither::kWeight);
    store({item.new_momenta, item.momentum_dtype}, x.m, Dither::kMomentum);
    store({item.new_variances, item.variance_dtype}, x.v, Dither::kVariance);
    if (item.copies != nullptr) store_copy({item.copies, item.copy_dtype}, slot, x.w);
  });
}

template <class W>
void take_step(const CudaDevice& gpu, const Optimizer& optimizer, const Tensors<AdamW>& tensors,
               StepScratch scratch) {
  const InputsOf<AdamW>& in = tensors.in;
  const OutputsOf<AdamW>& out = tensors.out;
  const auto item = [&](size_t i) -> Weights {
    const auto data = [&](const auto& list) { return list.empty() ? nullptr : list[i].data; };
    const auto dtype = [&](const auto& list) {
      return list.empty() ? dtype_of<W> : list[i].layout.dtype();
    };
    const int64_t size = in.weights[i].layout.numel();
    return {.size = size,
            .weights = data(in.weights),
            .grads = data(in.grads),
            .momenta = data(in.momenta),
            .variances = data(in.variances),
            .new_weights = data(out.new_weights),
            .new_momenta = data(out.new_momenta),
            .new_variances = data(out.new_variances),
            .copies = data(out.copies),
            .squares = optimizer.is_lamb
                           ? std::exchange(scratch.of_chunks,
                                           scratch.of_chunks + ceil_div(size, kStepChunk) + 1)
                           : nullptr,
            .number = static_cast<uint32_t>(i),
            .weight_dtype = dtype(in.weights),
            .grad_dtype = dtype(in.grads),
            .momentum_dtype = dtype(in.momenta),
            .variance_dtype = dtype(in.variances),
            .copy_dtype = optimizer.copy_dtype.value_or(DType::f16)};
  };
  auto* const step = static_cast<Step<W>*>(scratch.step);
  launch(gpu, begin_step_kernel<W>, {1, kWarp}, StepScalars(optimizer, in, out.new_step),
         optimizer.seed.has_value(), step);
  WeightBatch::for_each(in.weights.size(), item, [&](const WeightBatch& batch) {
    if (optimizer.is_lamb) {
      launch(gpu, step_squares_kernel<W>, {batch.blocks()}, batch, step);
      launch(gpu, total_squares_kernel, {batch.items()}, batch);
    }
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

template <>
KernelTable<Lamb> kernel_table<Lamb, Backend::cuda>() {
  return cuda::kOptimizerKernels<Lamb>;
}

}  // namespace tenon::detail
