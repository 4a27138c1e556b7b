#include "cuda/divider.cuh"
#include "cuda/faults.cuh"
#include "cuda/indexing/slices.h"

namespace tenon::detail::cuda {
namespace {

constexpr int kInFlight = 4;  // Independent loads that a thread issues before it uses one.

/// Finds slices in the table, with offsets in bytes.
template <class U>
struct Locator {
  IndexCheck index;
  OffsetMap<U> bases;
  std::array<int64_t, kMaxRank> strides{};

  Locator(const CudaDevice& gpu, const Lookup& lookup, IndexArray values)
      : index{lookup.rule, values, gpu.fault_sink()}, bases(lookup.bases, lookup.element_size) {
    for (int j = 0; j < lookup.rule.arity; ++j)
      strides[j] = lookup.strides[j] * lookup.element_size;
  }

  /// For kInFlight slices at once, so that their index loads overlap: adds each one's offset, or
  /// clears `inside` if its tuple is not. Slices that come with `inside` clear are not read.
  __device__ void locate(const U (&slices)[kInFlight], int64_t (&offsets)[kInFlight],
                         bool (&inside)[kInFlight]) const {
    const IndexRule& rule = index.rule;
#pragma unroll 1
    for (int j = 0; j < rule.arity; ++j) {
      int64_t values[kInFlight];
#pragma unroll
      for (int k = 0; k < kInFlight; ++k) {
        values[k] = inside[k] ? index.values[static_cast<int64_t>(slices[k]) * rule.arity + j] : 0;
      }
#pragma unroll
      for (int k = 0; k < kInFlight; ++k) {
        const int64_t at = wrapped(values[k], rule.extent(j), rule.bounds);
        inside[k] = inside[k] && is_inside(at, rule.extent(j));
        if (inside[k]) offsets[k] += at * strides[j];
      }
    }
#pragma unroll
    for (int k = 0; k < kInFlight; ++k) {
      if (inside[k]) offsets[k] += bases(slices[k]);
    }
  }
};

__device__ int64_t first_of_thread() {
  return int64_t{blockIdx.x} * kInFlight * kThreads + thread_in_block();
}

/// Threads follow the flattened output in units of up to 16 bytes, so that stores always coalesce,
/// and loads do as far as the slices are wide.
template <class Unit, class U>
__global__ void __launch_bounds__(kThreads)
    gather_kernel(const __grid_constant__ Locator<U> locator, Divider<U> slice_units,
                  const __grid_constant__ OffsetMap<U> within, const std::byte* __restrict__ table,
                  Unit* __restrict__ dst, int64_t units, int64_t index_size) {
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
    locator.locate(slices, offsets, inside);
    Unit values[kInFlight];
#pragma unroll
    for (int k = 0; k < kInFlight; ++k) {
      values[k] = inside[k] ? __ldg(reinterpret_cast<const Unit*>(table + offsets[k])) : Unit{};
    }
#pragma unroll
    for (int k = 0; k < kInFlight; ++k) {
      if (exists(k)) __stcs(dst + first + int64_t{k} * kThreads, values[k]);
      bad |= exists(k) && !inside[k];
    }
  }
  locator.index.report(bad && locator.index.rule.bounds != Bounds::skip, 0, index_size);
}

template <class T, class U>
__global__ void __launch_bounds__(kThreads)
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

/// The widest unit in which every slice is aligned.
int64_t unit_for(const Lookup& lookup, const void* table, const void* dst) {
  const int64_t size = lookup.element_size;
  uint64_t bits = address_of(table) | address_of(dst) | unit_constraints(lookup.slice, size);
  for (const int64_t stride : lookup.bases.strides) bits |= stride * size;
  for (const int64_t stride : lookup.strides) bits |= stride * size;
  // An empty table may have any pointer.
  return std::max(widest_unit(bits), size);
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
           static_cast<const std::byte*>(table), static_cast<Unit*>(dst), units,
           lookup.index_size());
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
