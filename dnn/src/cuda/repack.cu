#include "cuda/divider.cuh"

namespace tenon::detail::cuda {
namespace {

constexpr int kInFlight = 4;
using Offsets = OffsetMap<uint64_t>;

/// Threads follow dst's order in memory, so that stores coalesce.
template <class Unit>
__global__ void __launch_bounds__(kThreads)
    repack_kernel(const std::byte* __restrict__ src, const __grid_constant__ Offsets from,
                  std::byte* __restrict__ dst, const __grid_constant__ Offsets to, int64_t units) {
  const int64_t start = int64_t{blockIdx.x} * kInFlight * kThreads + thread_in_block();
  for (int64_t first = start; first < units; first += kInFlight * grid_threads()) {
    Unit values[kInFlight];
#pragma unroll
    for (int k = 0; k < kInFlight; ++k) {
      const int64_t i = first + int64_t{k} * kThreads;
      if (i < units) values[k] = *reinterpret_cast<const Unit*>(src + from(i));
    }
#pragma unroll
    for (int k = 0; k < kInFlight; ++k) {
      const int64_t i = first + int64_t{k} * kThreads;
      if (i < units) *reinterpret_cast<Unit*>(dst + to(i)) = values[k];
    }
  }
}

}  // namespace

void CudaDevice::repack(const ConstTensorND& src, const TensorND& dst) const {
  if (dst.layout.empty()) return;
  const StridedPair space = StridedPair::for_copy(src.layout, dst.layout);
  if (space.src.is_contiguous() && space.dst.is_contiguous()) {
    return ensure(
        cudaMemcpyAsync(dst.data, src.data, dst.layout.span_bytes(), cudaMemcpyDefault, stream()),
        "copying a tensor");
  }
  const int64_t size = dst.layout.element_size();
  const int64_t unit =
      widest_unit(address_of(src.data) | address_of(dst.data) | unit_constraints(space.src, size) |
                  unit_constraints(space.dst, size));
  const Strided from = in_units(space.src, size, unit);
  const Strided to = in_units(space.dst, size, unit);
  visit_unit(unit, [&]<class Unit>(Unit) {
    launch(*this, repack_kernel<Unit>, grid_for(*this, to.size, kInFlight * kThreads),
           src.as<std::byte>(), Offsets(from), dst.as<std::byte>(), Offsets(to), to.size);
  });
}

}  // namespace tenon::detail::cuda
