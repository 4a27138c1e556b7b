#include "common/ops/random/random.h"
#include "cuda/ops/random/draws.cuh"

// Random and Dropout. Philox is a counter-based generator: it computes its n-th block of four
// 32-bit words directly from n and the seed. Each thread computes the blocks for the positions of
// its own elements, so threads keep no state, and the values do not depend on the grid. Dropout
// spends 16 bits on each element, and its gradient draws the same bits again instead of reading a
// stored mask.

namespace tenon::detail {
namespace cuda {
namespace {

// Each of these gives the two elements that come from two neighbouring words.

struct BitPairs {
  __device__ Pack<uint32_t, 2> operator()(uint32_t first, uint32_t second) const {
    return {first, second};
  }
};

template <class W>
struct UniformPairs {
  Uniform<W> uniform;

  __device__ Pack<W, 2> operator()(uint32_t first, uint32_t second) const {
    return {uniform(first), uniform(second)};
  }
};

template <class W>
struct NormalPairs {
  W mean, deviation;

  __device__ Pack<W, 2> operator()(uint32_t first, uint32_t second) const {
    const W radius = std::sqrt(-2 * std::log(W{BoxMuller::u(first)}));
    W sine = 0;
    W cosine = 0;
    sincospi(W{BoxMuller::half_turns(second)}, &sine, &cosine);
    return {mean + deviation * (radius * cosine), mean + deviation * (radius * sine)};
  }
};

template <class F, class Pairs>
__global__ void __launch_bounds__(kThreads)
    random_kernel(PhiloxSource source, Pairs pairs, Array dst, int64_t size) {
  constexpr int kLanes = F::kLanes;
  const Philox philox = source.open();
  for (int64_t at = thread_in_grid() * kLanes; at < size; at += grid_threads() * kLanes) {
    typename F::Values values;
#pragma unroll
    for (int i = 0; i < kLanes; i += kBlockWords) {
      const Philox::Block block = philox[static_cast<uint64_t>(at) / kBlockWords + i / kBlockWords];
#pragma unroll
      for (int w = 0; w < kBlockWords; w += 2) {
        const auto pair = pairs(block.words[w], block.words[w + 1]);
        values[i + w] = pair[0];
        values[i + w + 1] = pair[1];
      }
    }
    F::store(dst, {at, lanes_within<kLanes>(at, size)}, values);
  }
}

template <class T, class Pairs>
void draw_in_pairs(const Call<Random>& call, const Pairs& pairs) {
  using F = DrawFormat<T>;
  const CudaDevice& gpu = gpu_of(call.device);
  const int64_t size = call.out.dst.layout.numel();
  launch(gpu, random_kernel<F, Pairs>, grid_for(gpu, size, kThreads * F::kLanes), philox_of(call),
         pairs, call.out.dst, size);
}

void draw_uniform_or_normal(const Call<Random>& call) {
  const Random& op = call.param;
  visit_stored(call.problem.dtype, [&]<class T>(T) {
    using W = typename DrawFormat<T>::W;
    if (op.distribution == Random::Distribution::uniform)
      return draw_in_pairs<T>(call, UniformPairs<W>{call.problem.uniform<W>()});
    draw_in_pairs<T>(call, NormalPairs<W>{static_cast<W>(op.mean), static_cast<W>(op.std)});
  });
}

void draw_random(const Call<Random>& call) {
  switch (call.param.distribution) {
    case Random::Distribution::uniform:
    case Random::Distribution::normal: return draw_uniform_or_normal(call);
    case Random::Distribution::bits: return draw_in_pairs<uint32_t>(call, BitPairs{});
    case Random::Distribution::integer:
    case Random::Distribution::bernoulli: return draw_whole_numbers(call);
    case Random::Distribution::exponential: return draw_exponential(call);
    default: return draw_by_rejection(call);
  }
}

template <class F>
__global__ void __launch_bounds__(kThreads)
    dropout_kernel(PhiloxSource source, uint32_t threshold, typename F::W scale, ConstArray src,
                   Array dst, int64_t size) {
  constexpr int kLanes = F::kLanes;
  const Philox philox = source.open();
  for (int64_t first = first_of_thread(); first * kLanes < size;
       first += kInFlight * grid_threads()) {
    const auto slot = [&](int k) -> Slot {
      const int64_t at = (first + k * kThreads) * kLanes;
      return {at, lanes_within<kLanes>(at, size)};
    };
    typename F::Raw raw[kInFlight];
#pragma unroll
    for (int k = 0; k < kInFlight; ++k) raw[k] = F::fetch(src, slot(k));
#pragma unroll
    for (int k = 0; k < kInFlight; ++k) {
      // A block serves eight elements, so a vector of four uses one half of it.
      const auto at = static_cast<uint64_t>(slot(k).at);
      Philox::Block block = philox[at / 8];
      if (at % 8 != 0) block = {{block.words[2], block.words[3]}};
      typename F::Values values = F::unpack(raw[k], src.dtype);
#pragma unroll
      for (int i = 0; i < kLanes; ++i) {
        values[i] *= (block.words[i / 2] >> (i % 2 * 16) & 0xffff) < threshold ? 0 : scale;
      }
      F::store(dst, slot(k), values);
    }
  }
}

template <class Op>
void dropout(const Call<Op>& call) {
  const CudaDevice& gpu = gpu_of(call.device);
  const ConstTensorND& src = Problem<Op>::source(call.in);
  const int64_t size = src.layout.numel();
  visit_stored(call.problem.dtype, [&]<class T>(T) {
    using F = DrawFormat<T>;
    launch(gpu, dropout_kernel<F>, grid_for(gpu, size, kInFlight * kThreads * F::kLanes),
           philox_of(call), call.problem.threshold, static_cast<typename F::W>(call.problem.scale),
           src, Problem<Op>::result(call.out), size);
  });
}

template <class Op, void (*kRun)(const Call<Op>&)>
constexpr Kernel<Op> kPhiloxKernels[] = {
    {.name = "cuda.philox", .packing = kRandomPacking, .run = kRun}};

}  // namespace
}  // namespace cuda

template <>
KernelTable<Random> kernel_table<Random, Backend::cuda>() {
  return cuda::kPhiloxKernels<Random, cuda::draw_random>;
}

template <>
KernelTable<Dropout> kernel_table<Dropout, Backend::cuda>() {
  return cuda::kPhiloxKernels<Dropout, cuda::dropout>;
}

template <>
KernelTable<DropoutBackward> kernel_table<DropoutBackward, Backend::cuda>() {
  return cuda::kPhiloxKernels<DropoutBackward, cuda::dropout>;
}

}  // namespace tenon::detail
