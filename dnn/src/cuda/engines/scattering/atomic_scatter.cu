#include "cuda/engines/scattering/scattering.h"
#include "cuda/engines/slices/locator.cuh"

namespace tenon::detail::cuda {
namespace {

template <class T, int kWidth>
__device__ void add_atomically(T* target, const Pack<T, kWidth>& pack) {
#pragma unroll
  for (int i = 0; i < kWidth; ++i) atomicAdd(target + i, pack.lanes[i]);
}

#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 900
__device__ void add_atomically(float* target, const Pack<float, 4>& pack) {
  atomicAdd(reinterpret_cast<float4*>(target), same_bits<float4>(pack));
}
#endif

/// A thread takes every `step`-th pack of the updates. Unless a slice is wider than the grid,
/// `step` is a whole number of slices, so the thread stays on the same columns. While its packs go
/// to the same address it sums them in registers, and issues one atomic when the address changes.
/// So an index of mostly equal values does not make every update queue on one address.
template <class T, int kWidth>
__global__ void __launch_bounds__(kThreads)
    atomic_add_kernel(const __grid_constant__ Locator<uint32_t> locator,
                      Divider<uint32_t> slice_packs,
                      const __grid_constant__ OffsetMap<uint32_t> within, const T* updates,
                      std::byte* table, int64_t packs, int64_t step, const Failures* failures) {
  if (failures->any() || thread_in_grid() >= step) return;
  T* target = nullptr;
  Pack<T, kWidth> sum{};
  for (int64_t first = thread_in_grid(); first < packs; first += kInFlight * step) {
    uint32_t slices[kInFlight];
    int64_t offsets[kInFlight];
    bool inside[kInFlight];
    Pack<T, kWidth> values[kInFlight];
#pragma unroll
    for (int k = 0; k < kInFlight; ++k) {
      inside[k] = first + k * step < packs;
      slices[k] = inside[k] ? static_cast<uint32_t>(first + k * step) : 0;
      values[k] = load_pack<kWidth>(updates + int64_t{slices[k]} * kWidth);
      offsets[k] = within(slice_packs.split(slices[k]));
    }
    locator.locate(slices, offsets, inside);
#pragma unroll
    for (int k = 0; k < kInFlight; ++k) {
      if (!inside[k]) continue;
      T* const next = reinterpret_cast<T*>(table + offsets[k]);
      if (next != target && target != nullptr) add_atomically(target, sum);
#pragma unroll
      for (int i = 0; i < kWidth; ++i) {
        sum.lanes[i] = next == target ? sum.lanes[i] + values[k].lanes[i] : values[k].lanes[i];
      }
      target = next;
    }
  }
  if (target != nullptr) add_atomically(target, sum);
}

template <class T, int kWidth>
void add_slices(const CudaDevice& gpu, const Scattering& problem, const Locator<uint32_t>& locator,
                const ScatterTensors& tensors, const Failures* failures) {
  const Strided slice = in_units(problem.slice, sizeof(T), kWidth * sizeof(T));
  const int64_t packs = problem.count() * slice.size;
  const Grid grid{
      std::min(ceil_div(packs, kInFlight * kThreads), int64_t{4} * gpu.limits().multiprocessors)};
  const int64_t threads = grid.blocks * kThreads;
  launch(gpu, atomic_add_kernel<T, kWidth>, grid, locator, Divider<uint32_t>(slice.size),
         OffsetMap<uint32_t>(slice), static_cast<const T*>(tensors.updates),
         static_cast<std::byte*>(tensors.table), packs,
         slice.size <= threads ? threads - threads % slice.size : threads, failures);
}

}  // namespace

const char* AtomicScatter::declines(const Scattering& problem, const Device& device) {
  if (!device.info.allow_nondeterministic) return "the handle lacks allow_nondeterministic";
  if (problem.reduction != Reduction::add) return "it only adds";
  if (size_of(problem.update_dtype) < 4) return "the updates are narrower than 32 bits";
  return fits_32_bits(problem.moved()) ? nullptr : "it moves 2^31 elements or more";
}

void AtomicScatter::run(const ScatterTensors& tensors) const {
  gpu_.clear(failures_, sizeof(Failures));
  check_on_device(gpu_, {problem_.rule, tensors.index, gpu_.fault_sink()}, problem_.index_size(),
                  &failures_->values);
  if (problem_.is_idle()) return;
  const Locator<uint32_t> locator(gpu_, problem_, tensors.index, problem_.padding);
  const bool aligned = unit_for(problem_, tensors.table, tensors.updates) == 16;
  const DType dtype = problem_.table_dtype;
  const auto add = dtype == DType::f32   ? (aligned ? add_slices<float, 4> : add_slices<float, 1>)
                   : dtype == DType::f64 ? add_slices<double, 1>
                   : dtype == DType::i32 ? add_slices<unsigned, 1>
                                         : add_slices<unsigned long long, 1>;
  add(gpu_, problem_, locator, tensors, failures_);
}

}  // namespace tenon::detail::cuda
