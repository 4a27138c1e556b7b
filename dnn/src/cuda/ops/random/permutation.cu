#include "common/ops/random/permutation.h"
#include "common/ops/random/random.h"
#include "cuda/device/primitives.cuh"

// Permutation. Each thread sends its own positions through the Feistel network, so there is no sort
// and dst is written once, in order. A short permutation is a shuffle, whose swaps would have to
// wait for one another. Instead, each thread follows its position back through all of them.

namespace tenon::detail {
namespace cuda {
namespace {

template <class Index>
__global__ void __launch_bounds__(kMostShuffled)
    shuffle_kernel(PhiloxSource source, int size, Index* dst) {
  auto& partners = shared<int[kMostShuffled], struct SwapPartners>();
  const int own = thread_in_block();
  partners[own] = swap_partner(own, source.open().long_draw(own));
  __syncthreads();
  if (own >= size) return;
  int place = own;
  for (int i = size - 1; i >= 0; --i) {
    const int partner = partners[i];
    place = place == i ? partner : place == partner ? i : place;
  }
  dst[own] = place;
}

template <class Index>
__global__ void __launch_bounds__(kThreads)
    feistel_kernel(PhiloxSource source, Feistel feistel, Index* dst) {
  auto& keys = shared<uint32_t[Feistel::kMostKeys], struct FeistelKeys>();
  if (const int i = thread_in_block(); i < Feistel::kMostKeys) keys[i] = source.open().word(i);
  __syncthreads();
  for (int64_t i = thread_in_grid(); i < feistel.size; i += grid_threads())
    dst[i] = static_cast<Index>(feistel(i, keys));
}

void permutation(const Call<Permutation>& call) {
  const CudaDevice& gpu = gpu_of(call.device);
  const int64_t size = call.param.size;
  visit_index(call.out.dst.layout.dtype(), [&]<class Index>(Index) {
    Index* const dst = call.out.dst.as<Index>();
    if (size <= kMostShuffled) {
      launch(gpu, shuffle_kernel<Index>, {1, kMostShuffled}, philox_of(call),
             static_cast<int>(size), dst);
    } else {
      launch(gpu, feistel_kernel<Index>, grid_for(gpu, size, kInFlight * kThreads), philox_of(call),
             call.problem.feistel, dst);
    }
  });
}

}  // namespace
}  // namespace cuda

template <>
KernelTable<Permutation> kernel_table<Permutation, Backend::cuda>() {
  static constexpr Kernel<Permutation> kTable[] = {
      {.name = "cuda.feistel", .packing = kPermutationPacking, .run = cuda::permutation}};
  return kTable;
}

}  // namespace tenon::detail
