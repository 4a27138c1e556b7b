#include "common/math/formulas.h"
#include "common/ops/movement/fill.h"
#include "cuda/device/any_dtype.cuh"
#include "cuda/device/divider.cuh"

namespace tenon::detail {
namespace cuda {
namespace {

template <class Unit>
__global__ void __launch_bounds__(kThreads)
    fill_kernel(std::byte* dst, const __grid_constant__ OffsetMap<uint64_t> offsets, int64_t units,
                Unit value) {
  for (int64_t i = thread_in_grid(); i < units; i += grid_threads()) {
    *reinterpret_cast<Unit*>(dst + offsets(i)) = value;
  }
}

void fill(const Call<Fill>& call) {
  const CudaDevice& gpu = gpu_of(call.device);
  const TensorND& dst = call.out.dst;
  if (dst.layout.empty()) return;
  const Strided space = StridedPair::for_copy(dst.layout, dst.layout).dst;
  const int64_t size = dst.layout.element_size();
  if (call.problem.bits == 0 && space.is_contiguous()) return gpu.clear(dst);

  std::array<std::byte, 16> pattern{};
  for (size_t at = 0; at < pattern.size(); at += size) {
    std::memcpy(&pattern[at], &call.problem.bits, size);
  }
  const int64_t unit = widest_unit(address_of(dst.data) | unit_constraints(space, size));
  const Strided units = in_units(space, size, unit);
  visit_unit(unit, [&]<class Unit>(Unit value) {
    std::memcpy(&value, pattern.data(), sizeof(Unit));
    launch(gpu, fill_kernel<Unit>, grid_for(gpu, units.size, kInFlight * kThreads),
           dst.as<std::byte>(), OffsetMap<uint64_t>(units), units.size, value);
  });
}

template <class Number>
__global__ void __launch_bounds__(kThreads)
    arange_kernel(Array dst, int64_t size, int64_t stride, Number start, Number step) {
  for (int64_t i = thread_in_grid(); i < size; i += grid_threads()) {
    write_as(dst, i * stride, scalar::fma(static_cast<Number>(i), step, start));
  }
}

void arange(const Call<Arange>& call) {
  const CudaDevice& gpu = gpu_of(call.device);
  const TensorLayout& dst = call.out.dst.layout;
  const auto count_in = [&]<class Number>(Number) {
    launch(gpu, arange_kernel<Number>, grid_for(gpu, dst.numel()), call.out.dst, dst.numel(),
           dst.strides()[0], cast<Number>(call.param.start), cast<Number>(call.param.step));
  };
  is_float(dst.dtype()) ? count_in(double{}) : count_in(int64_t{});
}

}  // namespace
}  // namespace cuda

template <>
KernelTable<Fill> kernel_table<Fill, Backend::cuda>() {
  static constexpr Kernel<Fill> kTable[] = {{.name = "cuda.fill", .run = cuda::fill}};
  return kTable;
}

template <>
KernelTable<Arange> kernel_table<Arange, Backend::cuda>() {
  static constexpr Kernel<Arange> kTable[] = {{.name = "cuda.arange", .run = cuda::arange}};
  return kTable;
}

}  // namespace tenon::detail
