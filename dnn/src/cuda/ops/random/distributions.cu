#include "common/ops/random/variates.h"
#include "cuda/device/any_dtype.cuh"
#include "cuda/device/divider.cuh"
#include "cuda/ops/random/draws.cuh"

// The distributions of Random beyond the uniform and the normal. Where an element takes one word, a
// thread computes a block of Philox and stores its elements as one vector.
//
// Under rejection, a thread makes one attempt in each turn of its loop, and moves to its next
// element as soon as one passes. So the threads of a warp do not wait for the unluckiest of them at
// every element. Their stores drift a few elements apart, which costs little beside the arithmetic.

namespace tenon::detail::cuda {
namespace {

/// A DrawParameter for a kernel. A contiguous tensor has one axis, and takes no division.
struct ParameterReader {
  double number;
  ConstArray tensor;
  OffsetMap<uint64_t> offset_of;

  explicit ParameterReader(const DrawParameter& parameter)
      : number(parameter.number), tensor(parameter.tensor), offset_of(parameter.space) {}

  template <class W>
  __device__ W at(int64_t position) const {
    return tensor ? tensor.get<W>(offset_of(position)) : static_cast<W>(number);
  }
};

/// Calls `element(position, word)` for each of this thread's elements, and stores the results.
template <class F, class Element>
__device__ void store_each_word(const Philox& philox, Array dst, int64_t size,
                                const Element& element) {
  for (int64_t at = thread_in_grid() * F::kLanes; at < size; at += grid_threads() * F::kLanes) {
    typename F::Values values;
#pragma unroll
    for (int i = 0; i < F::kLanes; i += kBlockWords) {
      const Philox::Block block = philox[static_cast<uint64_t>(at + i) / kBlockWords];
      // A lane past the end must not read a parameter there.
#pragma unroll
      for (int w = 0; w < kBlockWords; ++w)
        values[i + w] = element(std::min(at + i + w, size - 1), block.words[w]);
    }
    F::store(dst, {at, lanes_within<F::kLanes>(at, size)}, values);
  }
}

/// Unit is the unsigned integer of an element's size, here and in the next kernel.
template <class Unit>
__global__ void __launch_bounds__(kThreads)
    bernoulli_kernel(PhiloxSource source, const __grid_constant__ ParameterReader probability,
                     Unit one, Array dst, int64_t size) {
  store_each_word<Format<Unit, kBlockWords>>(
      source.open(), dst, size, [&](int64_t position, uint32_t word) {
        return Bernoulli::succeeds(word, probability.at<double>(position)) ? one : Unit{0};
      });
}

template <class Unit>
__global__ void __launch_bounds__(kThreads)
    integers_kernel(PhiloxSource source, UniformIntegers plan, Array dst, int64_t size) {
  using F = Format<Unit, kBlockWords>;
  const Philox philox = source.open();
  for (int64_t at = thread_in_grid() * F::kLanes; at < size; at += grid_threads() * F::kLanes) {
    const auto first = static_cast<uint64_t>(at);
    const Philox::Block block = philox[plan.is_long ? first / 2 : first / kBlockWords];
    const Philox::Block next = plan.is_long ? philox[first / 2 + 1] : block;
    typename F::Values values;
#pragma unroll
    for (int i = 0; i < F::kLanes; ++i) {
      const Philox::Block pair = i < 2 ? block : next;
      const uint64_t draw = plan.is_long
                                ? Philox::join(pair.words[i % 2 * 2], pair.words[i % 2 * 2 + 1])
                                : Philox::join(0, block.words[i]);
      values[i] = static_cast<Unit>(plan.settle(philox, first + i, draw));
    }
    F::store(dst, {at, lanes_within<F::kLanes>(at, size)}, values);
  }
}

template <class F>
__global__ void __launch_bounds__(kThreads)
    exponential_kernel(PhiloxSource source, const __grid_constant__ ParameterReader rate,
                       Support support, Array dst, int64_t size) {
  store_each_word<F>(source.open(), dst, size, [&](int64_t position, uint32_t word) {
    return variates::exponential_of(word, rate.at<typename F::W>(position), support);
  });
}

template <Random::Distribution kKind>
__global__ void __launch_bounds__(kThreads)
    rejection_kernel(PhiloxSource source, const __grid_constant__ ParameterReader first,
                     const __grid_constant__ ParameterReader second, Support support,
                     Truncation truncation, Array dst, bool is_16_bit, int64_t size) {
  const Philox philox = source.open();
  int attempt = 0;
  for (int64_t at = thread_in_grid(); at < size;) {
    const auto [value, passes] = variates::attempt_at<kKind>(
        philox, at, attempt++, first.at<double>(at), second.at<double>(at), support, truncation);
    if (!passes) continue;
    is_16_bit ? write_as(dst, at, static_cast<float>(value.v)) : write_as(dst, at, value.v);
    at += grid_threads();
    attempt = 0;
  }
}

}  // namespace

void draw_whole_numbers(const Call<Random>& call) {
  const CudaDevice& gpu = gpu_of(call.device);
  const TensorND& dst = call.out.dst;
  const int64_t size = dst.layout.numel();
  const Grid grid = grid_for(gpu, size, kThreads * kBlockWords);
  visit_size(dst.layout.element_size(), [&]<class Unit>(Unit one) {
    if (call.param.distribution == Random::Distribution::integer) {
      return launch(gpu, integers_kernel<Unit>, grid, philox_of(call), call.problem.integers, dst,
                    size);
    }
    visit_element(dst.layout.dtype(), [&]<class T>(T) {
      if constexpr (sizeof(T) == sizeof(Unit)) one = same_bits<Unit>(cast<T>(1));
    });
    launch(gpu, bernoulli_kernel<Unit>, grid, philox_of(call),
           ParameterReader(parameters_of(call)[0]), one, dst, size);
  });
}

void draw_exponential(const Call<Random>& call) {
  const CudaDevice& gpu = gpu_of(call.device);
  const int64_t size = call.out.dst.layout.numel();
  visit_stored(call.problem.dtype, [&]<class T>(T) {
    using F = Format<T, kBlockWords>;
    launch(gpu, exponential_kernel<F>, grid_for(gpu, size, kThreads * F::kLanes), philox_of(call),
           ParameterReader(parameters_of(call)[0]), call.problem.support, call.out.dst, size);
  });
}

void draw_by_rejection(const Call<Random>& call) {
  const CudaDevice& gpu = gpu_of(call.device);
  const int64_t size = call.out.dst.layout.numel();
  const std::array<DrawParameter, 2> parameters = parameters_of(call);
  // Few blocks, so that a thread has many elements over which its luck evens out.
  const Grid grid{std::min(ceil_div(size, kThreads), int64_t{8} * gpu.limits().multiprocessors)};
  visit_rejecting(call.param.distribution, [&](auto kind) {
    launch(gpu, rejection_kernel<kind>, grid, philox_of(call), ParameterReader(parameters[0]),
           ParameterReader(parameters[1]), call.problem.support, call.problem.truncation,
           call.out.dst, is_half(call.problem.dtype), size);
  });
}

}  // namespace tenon::detail::cuda
