#pragma once

// The building blocks of every kernel: launching, finding a thread's place in the grid, shared
// memory, wide loads, and sums across a warp or a block. The test emulator stands in for
// <cuda_runtime.h>, so whatever is built on these also runs on the host.
//
// Most kernels are limited by memory, and share two habits. Neighbouring threads touch neighbouring
// addresses, so that the accesses of a warp coalesce into a few transactions. And a thread issues
// several independent loads before it uses any of them, so that their latencies overlap.
//
// The word "lane" has two uses. A lane of a warp is one of its 32 threads, as usual in CUDA. A lane
// of a Pack or of a vector is one of the elements that a single thread holds, as usual in SIMD.

#include <cuda_runtime.h>

#include <algorithm>
#include <bit>
#include <cstdint>
#include <tuple>

#include "common/math/arithmetic.h"
#include "cuda/runtime/device.h"
#include "cuda/runtime/runtime.h"

namespace tenon::detail::cuda {

inline constexpr int kWarp = 32;
inline constexpr unsigned kAllLanes = 0xffffffff;
inline constexpr int kThreads = 256;  ///< In a block, unless a kernel says otherwise.
inline constexpr int kInFlight = 4;  ///< Independent loads that a thread issues before it uses one.

/// The shape of a launch: its blocks, and the threads and dynamic shared memory of each.
struct Grid {
  int64_t blocks;
  int threads = kThreads;
  int shared_bytes = 0;
};

/// A grid for a kernel that loops over `items`, stepping by the size of the grid. It has at most 64
/// blocks for each multiprocessor. That is several times what can run at once, so little of the
/// device idles while the last blocks finish, and it is far inside CUDA's limits.
inline Grid grid_for(const CudaDevice& gpu, int64_t items, int64_t items_per_block = kThreads) {
  return {std::min(ceil_div(items, items_per_block), int64_t{64} * gpu.limits().multiprocessors)};
}

/// The least power of two that is n or more, but at most `most`.
inline int power_of_two_for(int64_t n, int most) {
  return static_cast<int>(std::bit_ceil(static_cast<uint64_t>(std::min<int64_t>(n, most))));
}

/// Enqueues a kernel, unless the grid is empty.
template <class... Params>
void launch(const CudaDevice& gpu, void (*kernel)(Params...), Grid grid,
            const std::type_identity_t<Params>&... arguments) {
  if (grid.blocks == 0) return;
  if (grid.shared_bytes > (48 << 10)) {
    // Always the device's maximum, so that concurrent callers cannot lower it for one another.
    ensure(cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize,
                                gpu.limits().shared_bytes),
           "raising a kernel's shared memory");
  }
  std::array<void*, sizeof...(Params)> pointers = {const_cast<Params*>(&arguments)...};
  ensure(cudaLaunchKernel(kernel, dim3(static_cast<unsigned>(grid.blocks)), dim3(grid.threads),
                          pointers.data(), grid.shared_bytes, gpu.stream()),
         "launching a kernel");
}

// Grids and blocks are one-dimensional, and blocks are whole warps.

__device__ inline int thread_in_block() { return static_cast<int>(threadIdx.x); }
__device__ inline int block_threads() { return static_cast<int>(blockDim.x); }
__device__ inline int lane() { return thread_in_block() % kWarp; }
__device__ inline int64_t thread_in_grid() {
  return int64_t{blockIdx.x} * blockDim.x + threadIdx.x;
}
__device__ inline int64_t grid_threads() { return int64_t{gridDim.x} * blockDim.x; }

/// This thread's first item, in a loop where each step takes kInFlight items that lie kThreads
/// apart. Such a loop advances by `kInFlight * grid_threads()`.
__device__ inline int64_t first_of_thread() {
  return int64_t{blockIdx.x} * kInFlight * kThreads + thread_in_block();
}

/// An uninitialised T in shared memory, one for each Tag. Use it in place of `__shared__`, which
/// the emulator could neither poison nor count: `auto& sums = shared<int[32], struct Sums>();`
/// A function that serves many kernels tags it with a type that differs between them, since a
/// build without optimisation can count a variable against kernels that never use it.
template <class T, class Tag>
__device__ T& shared() {
#ifdef __CUDACC__
  __shared__ T memory;
  return memory;
#else
  static emulator::SharedVariable variable(sizeof(T));
  return *static_cast<T*>(variable.get());
#endif
}

template <class T>
__device__ T* dynamic_shared() {
#ifdef __CUDACC__
  extern __shared__ uint4 memory[];
  return reinterpret_cast<T*>(memory);
#else
  return static_cast<T*>(emulator::dynamic_shared());
#endif
}

/// Calls `f(Unit{})` with a type of `bytes` bytes and that alignment: 1, 2, 4, 8 or 16. A unit is
/// what a kernel that only copies moves with one load and one store, whatever the dtype.
template <class F>
void visit_unit(int64_t bytes, F&& f) {
  if (bytes == 16) return f(uint4{});
  visit_size(bytes, f);
}

/// The widest unit that divides all the addresses and sizes that were ORed into `bits`.
inline int64_t widest_unit(uint64_t bits) { return int64_t{1} << std::countr_zero(bits | 16); }

/// An array of kWidth neighbouring elements, its lanes, held by one thread. It is aligned so that
/// the compiler can load and store it whole, or 16 bytes at a time if it is larger.
template <class T, int kWidth>
struct alignas(std::min<size_t>(kWidth * sizeof(T), 16)) Pack {
  T lanes[kWidth];

  __device__ T& operator[](int lane) { return lanes[lane]; }
  __device__ const T& operator[](int lane) const { return lanes[lane]; }
};

template <int kWidth, class T>
__device__ Pack<T, kWidth> load_pack(const T* src) {
  return *reinterpret_cast<const Pack<T, kWidth>*>(src);
}

template <int kWidth, class T>
__device__ void store_pack(T* dst, const Pack<T, kWidth>& pack) {
  *reinterpret_cast<Pack<T, kWidth>*>(dst) = pack;
}

/// Starts to copy 16 aligned bytes into shared memory. From compute capability 8.0 they pass
/// through no register, so a thread can have many copies under way. Before that, it is a plain
/// copy.
__device__ inline void start_copy(void* shared_dst, const void* src) {
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 800
  const auto to = static_cast<uint32_t>(__cvta_generic_to_shared(shared_dst));
  asm volatile("cp.async.cg.shared.global [%0], [%1], 16;" ::"r"(to),
               "l"(__cvta_generic_to_global(src))
               : "memory");
#else
  *static_cast<uint4*>(shared_dst) = *static_cast<const uint4*>(src);
#endif
}

/// Waits for the copies that this thread has started.
__device__ inline void finish_copies() {
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 800
  asm volatile("cp.async.wait_all;" ::: "memory");
#endif
}

/// Sums `value` over each aligned group of `width` lanes, a power of two, and returns the sum to
/// every lane of the group. The whole warp calls it.
template <class T>
__device__ T warp_sum(T value, int width = kWarp) {
  for (int step = width / 2; step > 0; step /= 2) value += __shfl_xor_sync(kAllLanes, value, step);
  return value;
}

/// One thread's result of a prefix sum.
template <class T>
struct Scan {
  T before;  ///< The sum over the threads before this one.
  T total;
};

/// A prefix sum over the lanes whose distance from this one is a multiple of `apart`, a power of
/// two. The whole warp calls it. It never gets `before` by subtracting, so it suits floats.
template <class T>
__device__ Scan<T> warp_scan(T value, int apart = 1) {
  Scan<T> scan{0, value};
  for (int step = apart; step < kWarp; step *= 2) {
    const T other = __shfl_xor_sync(kAllLanes, scan.total, step);
    if ((lane() & step) != 0) scan.before += other;
    scan.total += other;
  }
  return scan;
}

/// A prefix sum over the block. Every thread calls it, and it is also a barrier.
template <class T>
__device__ Scan<T> block_scan(T value) {
  auto& warp_totals = shared<T[kWarp], struct WarpTotals>();
  const Scan<T> in_warp = warp_scan(value);
  const int warp = thread_in_block() / kWarp;
  __syncthreads();  // The previous call has read its totals.
  if (lane() == 0) warp_totals[warp] = in_warp.total;
  __syncthreads();
  Scan<T> scan{in_warp.before, 0};
  for (int i = 0; i < block_threads() / kWarp; ++i) {
    if (i < warp) scan.before += warp_totals[i];
    scan.total += warp_totals[i];
  }
  return scan;
}

/// Every thread of the block calls it, and gets the sum. It is also a barrier.
template <class T>
__device__ T block_sum(T value) {
  auto& warp_totals = shared<T[kWarp], struct WarpTotals>();
  value = warp_sum(value);
  __syncthreads();  // The previous call has read its totals.
  if (lane() == 0) warp_totals[thread_in_block() / kWarp] = value;
  __syncthreads();
  T total = 0;
  for (int i = 0; i < block_threads() / kWarp; ++i) total += warp_totals[i];
  return total;
}

__device__ inline void atomic_add(int64_t* counter, int64_t value) {
  atomicAdd(reinterpret_cast<unsigned long long*>(counter), static_cast<unsigned long long>(value));
}

}  // namespace tenon::detail::cuda
