#pragma once

// What lets a .cu file compile as host C++: keywords, built-in variables, intrinsics and launches.
// `__shared__` is missing on purpose; kernels use shared<T, Tag>().

#include <bit>
#include <cmath>
#include <cstdint>
#include <cstring>
#include <numbers>
#include <tuple>
#include <utility>

#include "../grid.h"
#include "../launch_bounds.h"
#include "../runtime.h"
#include "cuda_runtime_api.h"

// NOLINTBEGIN(bugprone-reserved-identifier): these are CUDA's names.

#define __global__
#define __device__
#define __host__
#define __grid_constant__
// The second argument only guides the use of registers.
#define __launch_bounds__(...) TENON_EMULATED_BOUNDS(__VA_ARGS__, 0)

struct alignas(16) uint4 {
  unsigned x, y, z, w;
};

using emulator::blockDim;
using emulator::blockIdx;
using emulator::gridDim;
using emulator::threadIdx;

inline void __syncthreads() { emulator::barrier(); }
inline int __syncthreads_or(int predicate) { return emulator::barrier(predicate != 0) ? 1 : 0; }
inline void __threadfence_system() {}

inline int __popc(unsigned x) { return std::popcount(x); }
inline int __popcll(unsigned long long x) { return std::popcount(x); }
inline int __ffs(int x) { return __builtin_ffs(x); }
inline int __ffsll(long long x) { return __builtin_ffsll(x); }
inline int __clzll(long long x) { return std::countl_zero(static_cast<unsigned long long>(x)); }
inline unsigned __umulhi(unsigned a, unsigned b) { return uint64_t{a} * b >> 32; }
inline unsigned long long __umul64hi(unsigned long long a, unsigned long long b) {
  return __extension__(static_cast<unsigned __int128>(a) * b >> 64);
}

template <class W>
void sincospi(W half_turns, W* sine, W* cosine) {
  *sine = static_cast<W>(std::sin(half_turns * std::numbers::pi));
  *cosine = static_cast<W>(std::cos(half_turns * std::numbers::pi));
}

// Plain accesses, so that UBSan checks their alignment.
template <class T>
T __ldg(const T* pointer) {
  return *pointer;
}
template <class T>
T __ldcs(const T* pointer) {
  return *pointer;
}
template <class T>
void __stcs(T* pointer, T value) {
  *pointer = value;
}

namespace emulator {

inline unsigned lane() { return threadIdx.x % kWarp; }

template <class T>
const WarpValues& share(unsigned mask, T value) {
  uint64_t bits = 0;
  std::memcpy(&bits, &value, sizeof(T));
  return exchange(mask, bits);
}

template <class T>
T shuffle(unsigned mask, T value, unsigned source) {
  std::memcpy(&value, &share(mask, value)[source], sizeof(T));
  return value;
}

/// The lanes whose `value` equals `wanted`.
template <class T>
unsigned lanes_with(unsigned mask, T value, uint64_t wanted) {
  const WarpValues& values = exchange(mask, static_cast<uint64_t>(value));
  unsigned lanes = 0;
  for (unsigned i = 0; i < kWarp; ++i) lanes |= (values[i] == wanted ? 1U : 0U) << i;
  return lanes;
}

}  // namespace emulator

template <class T>
T __shfl_xor_sync(unsigned mask, T value, int lane_mask) {
  return emulator::shuffle(mask, value, emulator::lane() ^ lane_mask);
}
template <class T>
T __shfl_up_sync(unsigned mask, T value, unsigned delta) {
  const unsigned lane = emulator::lane();
  return emulator::shuffle(mask, value, lane >= delta ? lane - delta : lane);
}
inline unsigned __ballot_sync(unsigned mask, bool predicate) {
  return emulator::lanes_with(mask, predicate, 1);
}
inline void __syncwarp() { __ballot_sync(0xffffffff, false); }
inline bool __any_sync(unsigned mask, bool predicate) {
  return __ballot_sync(mask, predicate) != 0;
}
template <class T>
unsigned __match_any_sync(unsigned mask, T value) {
  return emulator::lanes_with(mask, value, static_cast<uint64_t>(value));
}

template <class T>
T atomicExch(T* address, T value) {
  emulator::yield();
  return std::exchange(*address, value);
}
template <class T>
T atomicAdd(T* address, T value) {
  emulator::yield();
  return std::exchange(*address, *address + value);
}
template <class T>
T atomicCAS(T* address, T expected, T value) {
  emulator::yield();
  return std::exchange(*address, *address == expected ? value : *address);
}

// NOLINTEND(bugprone-reserved-identifier)

template <class... Params>
cudaError_t cudaFuncSetAttribute(void (*kernel)(Params...), cudaFuncAttribute /*only one*/,
                                 int value) {
  return emulator::allow_shared_bytes(reinterpret_cast<const void*>(kernel), value);
}

template <class... Params>
cudaError_t cudaLaunchKernel(void (*kernel)(Params...), dim3 grid, dim3 block, void** arguments,
                             size_t shared_bytes, cudaStream_t stream) {
  static_assert(emulator::parameter_bytes<Params...>() <= emulator::kParameterBytes,
                "a kernel's parameters are limited to 4 KiB");
  static_assert((std::is_trivially_copyable_v<Params> && ...));
  std::tuple<Params...> copies = [&]<size_t... kI>(std::index_sequence<kI...>) {
    return std::tuple<Params...>(*static_cast<const Params*>(arguments[kI])...);
  }
  (std::index_sequence_for<Params...>());
  return emulator::launch(reinterpret_cast<const void*>(kernel),
                          {grid, block, shared_bytes, [=] { std::apply(kernel, copies); }}, stream);
}
