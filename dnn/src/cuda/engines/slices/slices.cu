#include "cuda/engines/slices/locator.cuh"
#include "cuda/engines/slices/slices.h"

namespace tenon::detail::cuda {
namespace {

/// Threads follow the flattened output in units of up to 16 bytes, so that stores always coalesce,
/// and loads do as far as the slices are wide.
template <class Unit, class U>
__global__ void __launch_bounds__(kThreads)
    gather_kernel(const __grid_constant__ Locator<U> locator, Divider<U> slice_units,
                  const __grid_constant__ OffsetMap<U> within, const std::byte* __restrict__ table,
                  Unit* __restrict__ dst, int64_t units) {
  bool bad = false;
  for (int64_t first = first_of_thread(); first < units; first += kInFlight * grid_threads()) {
    const auto exists = [&](int k) { return first + int64_t{k} * kThreads < units; };
    U slices[kInFlight];
    int64_t offsets[kInFlight];
    bool inside[kInFlight];
#pragma unroll
    for (int k = 0; k < kInFlight; ++k) {
      inside[k] = exists(k);
      slices[k] = inside[k] ? static_cast<U>(first) + k * kThreads : 0;
      offsets[k] = within(slice_units.split(slices[k]));
    }
    bad |= locator.locate(slices, offsets, inside);
    Unit values[kInFlight];
#pragma unroll
    for (int k = 0; k < kInFlight; ++k) {
      values[k] = inside[k] ? __ldg(reinterpret_cast<const Unit*>(table + offsets[k])) : Unit{};
    }
#pragma unroll
    for (int k = 0; k < kInFlight; ++k) {
      if (exists(k)) __stcs(dst + first + int64_t{k} * kThreads, values[k]);
    }
  }
  locator.report(bad);
}

template <class T, class U>
__global__ void __launch_bounds__(kThreads, 4)
    scatter_kernel(const __grid_constant__ Locator<U> locator, const unsigned* failed,
                   const T* __restrict__ src, std::byte* __restrict__ table, int64_t count) {
  if (failed != nullptr && *failed != 0) return;
  for (int64_t first = first_of_thread(); first < count; first += kInFlight * grid_threads()) {
    U slices[kInFlight];
    T values[kInFlight];
    int64_t offsets[kInFlight] = {};
    bool inside[kInFlight];
#pragma unroll
    for (int k = 0; k < kInFlight; ++k) {
      inside[k] = first + int64_t{k} * kThreads < count;
      slices[k] = inside[k] ? static_cast<U>(first) + k * kThreads : 0;
      values[k] = src[slices[k]];
    }
    locator.locate(slices, offsets, inside);
#pragma unroll
    for (int k = 0; k < kInFlight; ++k) {
      if (inside[k]) *reinterpret_cast<T*>(table + offsets[k]) = values[k];
    }
  }
}

}  // namespace

template <class U>
void gather_slices(const CudaDevice& gpu, const Lookup& lookup, const void* table, IndexArray index,
                   void* dst) {
  if (lookup.moved() == 0) {
    return check_on_device(gpu, {lookup.rule, index, gpu.fault_sink()}, lookup.index_size(),
                           nullptr);
  }
  const int64_t unit = unit_for(lookup, table, dst);
  const Strided slice = in_units(lookup.slice, lookup.element_size, unit);
  const int64_t units = lookup.count() * slice.size;
  visit_unit(unit, [&]<class Unit>(Unit) {
    launch(gpu, gather_kernel<Unit, U>, grid_for(gpu, units, kInFlight * kThreads),
           Locator<U>(gpu, lookup, index), Divider<U>(slice.size), OffsetMap<U>(slice),
           static_cast<const std::byte*>(table), static_cast<Unit*>(dst), units);
  });
}

template <class U>
void scatter_distinct(const CudaDevice& gpu, const Lookup& lookup, const void* src,
                      IndexArray index, void* table, ScatterScratch scratch) {
  if (lookup.count() == 0) return;
  const Locator<U> locator(gpu, lookup, index);
  unsigned* const failed = lookup.rule.bounds == Bounds::skip ? nullptr : scratch.failed;
  if (failed != nullptr) {
    gpu.clear(failed, sizeof(*failed));
    check_on_device(gpu, locator.index, lookup.index_size(), failed);
  }
  visit_size(lookup.element_size, [&]<class T>(T) {
    launch(gpu, scatter_kernel<T, U>, grid_for(gpu, lookup.count(), kInFlight * kThreads), locator,
           failed, static_cast<const T*>(src), static_cast<std::byte*>(table), lookup.count());
  });
}

template void gather_slices<uint32_t>(const CudaDevice&, const Lookup&, const void*, IndexArray,
                                      void*);
template void gather_slices<uint64_t>(const CudaDevice&, const Lookup&, const void*, IndexArray,
                                      void*);
template void scatter_distinct<uint32_t>(const CudaDevice&, const Lookup&, const void*, IndexArray,
                                         void*, ScatterScratch);
template void scatter_distinct<uint64_t>(const CudaDevice&, const Lookup&, const void*, IndexArray,
                                         void*, ScatterScratch);

}  // namespace tenon::detail::cuda
