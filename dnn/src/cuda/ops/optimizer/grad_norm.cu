#include "common/ops/optimizer/grad_norm.h"
#include "cuda/device/batches.cuh"
#include "cuda/device/teams.cuh"
#include "cuda/device/vectors.cuh"

// GradNorm sums the squares of a whole list of tensors. Many tensors share each launch (see
// device/batches.cuh). A block sums one chunk of one tensor into the workspace, and a last launch
// adds those sums in a fixed order.

namespace tenon::detail {
namespace cuda {
namespace {

struct Gradient {
  int64_t size;
  ConstArray values;
};

constexpr int kNormChunk = 16384;
using GradientBatch = Batch<Gradient, kNormChunk>;
using Squares = Sums<double, 1>;

/// The sum of the squares of a few vectors. Unless they are f64, it is taken in f32, which is much
/// cheaper on many GPUs. If the result shows that squares may have overflowed or underflowed, it is
/// taken again on values scaled by a power of two, and that scale is undone in f64.
template <class F>
__device__ double sum_squares(const typename F::Raw (&raw)[kInFlight], DType dtype) {
  using W = typename F::W;
  const auto sum_scaled = [&](W scale) {
    W sum = 0;
#pragma unroll
    for (const typename F::Raw& vector : raw) {
      const typename F::Values values = F::unpack(vector, dtype);
#pragma unroll
      for (const W x : values.lanes) sum += (x * scale) * (x * scale);
    }
    return sum;
  };
  const W sum = sum_scaled(1);
  if (std::is_same_v<W, double> || (sum > W(0x1p-60) && sum < W(0x1p120))) return sum;
  const bool is_small = sum < 1;
  return sum_scaled(is_small ? W(0x1p90) : W(0x1p-70)) * (is_small ? 0x1p-180 : 0x1p140);
}

/// This thread's share of a chunk.
template <class F>
__device__ double sum_chunk(const GradientBatch::Chunk& chunk) {
  constexpr int kApart = kThreads * F::kLanes;
  const ConstArray values = chunk.item.values;
  const auto size = static_cast<int>(std::min(chunk.item.size - chunk.first, int64_t{kNormChunk}));
  double sum = 0;
#pragma unroll 1
  for (int first = thread_in_block() * F::kLanes; first < size; first += kInFlight * kApart) {
    typename F::Raw raw[kInFlight];
#pragma unroll
    for (int k = 0; k < kInFlight; ++k) {
      const int at = first + k * kApart;
      raw[k] = F::fetch(values, {chunk.first + at, lanes_within<F::kLanes>(at, size)});
    }
    sum += sum_squares<F>(raw, values.dtype);
  }
  return sum;
}

__global__ void __launch_bounds__(kThreads, 4)
    squares_kernel(const __grid_constant__ GradientBatch batch, Squares* of_blocks) {
  const GradientBatch::Chunk chunk = batch.chunk();
  const DType dtype = chunk.item.values.dtype;
  const double sum = block_sum(is_half(dtype)        ? sum_chunk<Format<Half>>(chunk)
                               : dtype == DType::f32 ? sum_chunk<Format<float>>(chunk)
                                                     : sum_chunk<Format<double>>(chunk));
  if (thread_in_block() == 0) of_blocks[blockIdx.x] = {{sum}};
}

struct NormTotal : StoredTerms<Squares> {
  NormVerdict verdict;

  __device__ void finish(int64_t /*only*/, const Squares& total, Team team) const {
    if (team.leads()) verdict.store(total.of[0]);
  }
};

struct NormScratch {
  int64_t blocks = 0;
  Squares* of_blocks;

  NormScratch(const Problem<GradNorm>& problem, const Device& /*device*/, Arena& arena) {
    for (const ConstTensorND& grad : problem.grads) {
      blocks += ceil_div(grad.layout.numel(), kNormChunk);
    }
    of_blocks = arena.take<Squares>(blocks);
  }
};

void grad_norm(const Call<GradNorm>& call) {
  const CudaDevice& gpu = gpu_of(call.device);
  const auto scratch = call.scratch<NormScratch>();
  const List<ConstTensorND>& grads = call.in.grads;
  const auto item = [&](size_t i) { return Gradient{grads[i].layout.numel(), grads[i]}; };
  Squares* next = scratch.of_blocks;
  GradientBatch::for_each(grads.size(), item, [&](const GradientBatch& batch) {
    launch(gpu, squares_kernel, {batch.blocks()}, batch, next);
    next += batch.blocks();
  });
  merge_terms(gpu, NormTotal{{scratch.of_blocks, 1}, NormVerdict(call)}, 1, scratch.blocks);
}

}  // namespace
}  // namespace cuda

template <>
KernelTable<GradNorm> kernel_table<GradNorm, Backend::cuda>() {
  static constexpr Kernel<GradNorm> kTable[] = {{.name = "cuda.batched",
                                                 .packing = {.dense = {"grads"}},
                                                 .workspace = reserve<cuda::NormScratch>,
                                                 .run = cuda::grad_norm}};
  return kTable;
}

}  // namespace tenon::detail
