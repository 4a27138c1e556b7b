#pragma once

#include "cuda/device/primitives.cuh"

// Keeps the arithmetic of addresses short. Left to itself, the compiler regroups the sums that make
// a pointer, and may work out each of a thread's addresses from the start of the tensor, in 64
// bits. That can take over ten instructions for each load.

namespace tenon::detail::cuda {

/// The same pointer into device memory, but with its making hidden from the compiler.
template <class T>
__device__ T* opaque(T* pointer) {
#ifdef __CUDA_ARCH__
  size_t address = __cvta_generic_to_global(pointer);
  asm("" : "+l"(address));
  return static_cast<T*>(__cvta_global_to_generic(address));
#else
  return pointer;
#endif
}

/// Calls `f(k, array[offset + k * stride])` for each k below both `count` and kCount. Each address
/// takes one addition. After every kGroup elements, a branch skips the rest if none is left.
template <int kCount, int kGroup = kCount, class T, class F>
__device__ void for_each_strided(T* array, int64_t offset, int64_t stride, int count, const F& f) {
#ifdef __CUDA_ARCH__
  T* element = array + offset;
#pragma unroll
  for (int k = 0; k < kCount; ++k, element = opaque(element + stride)) {
    if (k > 0 && k % kGroup == 0 && k >= count) break;
    if (k < count) f(k, *element);
  }
#else
  // On the host, a pointer may not leave its array.
  for (int k = 0; k < std::min(count, kCount); ++k) f(k, array[offset + k * stride]);
#endif
}

}  // namespace tenon::detail::cuda
