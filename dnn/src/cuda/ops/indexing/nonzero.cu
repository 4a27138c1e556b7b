#include "common/ops/indexing/nonzero.h"
#include "cuda/device/divider.cuh"
#include "cuda/engines/compaction/compaction.cuh"

namespace tenon::detail {
namespace cuda {
namespace {

/// Where the coordinates go: coordinate `axis` of a result is at result * step + axis * pitch.
template <class Index, class U>
struct Coordinates {
  Index* data;
  int64_t capacity, step, pitch;
  int rank;
  Index fill;
  std::array<Divider<U>, kMaxRank> extents{};

  __device__ void write(int64_t result, U position) const {
    Index* const out = data + result * step;
#pragma unroll 1
    for (int axis = rank - 1; axis > 0; --axis) {
      __stcs(out + axis * pitch, static_cast<Index>(extents[axis].split(position)));
    }
    __stcs(out, static_cast<Index>(position));
  }
};

template <class Index, class U>
__global__ void __launch_bounds__(kThreads)
    expand_kernel(const __grid_constant__ Compaction mask,
                  const __grid_constant__ Coordinates<Index, U> index, int64_t* count) {
  const int64_t total = mask.expand(index.capacity, [&](int64_t result, int64_t position) {
    index.write(result, static_cast<U>(position));
  });
  if (thread_in_grid() == 0) *count = total;
  for (int64_t i = total + thread_in_grid(); i < index.capacity; i += grid_threads()) {
    for (int axis = 0; axis < index.rank; ++axis) {
      index.data[i * index.step + axis * index.pitch] = index.fill;
    }
  }
}

struct Scratch : Compaction {
  Scratch(const Problem<NonZero>& problem, const Device& device, Arena& arena)
      : Compaction(problem.size, gpu_of(device), arena) {}
};

template <class U>
void nonzero(const Call<NonZero>& call) {
  const CudaDevice& gpu = gpu_of(call.device);
  const TensorLayout& src = call.in.src.layout;
  auto mask = call.scratch<Scratch>();
  mask.mark(gpu, call.in.src);
  call.size_outputs([&] { return mask.wait_for_total(gpu); });

  const int64_t capacity = src.rank() == 0 ? 0 : call.problem.capacity(call.out.index);
  visit_index(call.param.index_dtype, [&]<class Index>(Index) {
    Coordinates<Index, U> index{.data = call.out.index.as<Index>(),
                                .capacity = capacity,
                                .step = call.problem.by_element ? src.rank() : 1,
                                .pitch = call.problem.by_element ? 1 : capacity,
                                .rank = src.rank(),
                                .fill = static_cast<Index>(call.param.fill_value)};
    for (int axis = 1; axis < src.rank() && !src.empty(); ++axis) {
      index.extents[axis] = Divider<U>(src.shape()[axis]);
    }
    launch(gpu, expand_kernel<Index, U>, mask.grid(), mask, index, call.out.count.as<int64_t>());
  });
}

const char* too_large(const Problem<NonZero>& problem, const Device& /*device*/) {
  return fits_32_bits(problem.size) ? nullptr : "src has 2^31 elements or more";
}

}  // namespace
}  // namespace cuda

template <>
KernelTable<NonZero> kernel_table<NonZero, Backend::cuda>() {
  static constexpr Packing<NonZero> kPacking{.contiguous = {"src", "index"}};
  static constexpr Kernel<NonZero> kTable[] = {
      {"cuda.bitmask32", kPacking, cuda::too_large, reserve<cuda::Scratch>,
       cuda::nonzero<uint32_t>},
      {"cuda.bitmask64", kPacking, nullptr, reserve<cuda::Scratch>, cuda::nonzero<uint64_t>}};
  return kTable;
}

}  // namespace tenon::detail
