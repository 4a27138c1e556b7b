#pragma once

#include <cstddef>
#include <cstdint>

#include "tenon/dtype.h"

/// Marks a function that CPU and GPU kernels share.
#ifdef __CUDACC__
#define TENON_HOST_DEVICE __host__ __device__
#else
#define TENON_HOST_DEVICE
#endif

namespace tenon::detail {

/// For a >= 0 and b > 0. Unlike (a + b - 1) / b, it cannot overflow.
TENON_HOST_DEVICE constexpr int64_t ceil_div(int64_t a, int64_t b) {
  return a / b + (a % b != 0 ? 1 : 0);
}

/// How many of 0..size-1 pass `holds`, which is true up to some place and false from there on.
template <class Predicate>
TENON_HOST_DEVICE int64_t count_while(int64_t size, const Predicate& holds) {
  int64_t first = 0;
  while (size > 0) {
    const int64_t half = size / 2;
    if (holds(first + half)) first += size - half;
    size = half;
  }
  return first;
}

/// GPU kernels count positions in 32 bits when they can: multiplications are a quarter the work.
constexpr bool fits_32_bits(int64_t positions) { return positions <= INT32_MAX; }

TENON_HOST_DEVICE inline uintptr_t address_of(const void* pointer) {
  return reinterpret_cast<uintptr_t>(pointer);
}

/// The bytes from `pointer` up to the next multiple of `alignment`, a power of two.
TENON_HOST_DEVICE inline int64_t bytes_to_alignment(const void* pointer, int64_t alignment) {
  return static_cast<int64_t>(-address_of(pointer) & static_cast<uintptr_t>(alignment - 1));
}

/// An element is non-zero when it has any of these bits set: all but the sign of a float. Testing
/// bits makes NaN and denormals count and -0.0 not, whatever the floating-point mode.
constexpr uint64_t nonzero_bits(DType dtype) {
  return ~uint64_t{0} >> (64 - 8 * size_of(dtype) + (is_float(dtype) ? 1 : 0));
}

/// Ends a dispatch that has met a dtype for which it has no code. Only a fault in Tenon gets here.
[[noreturn, gnu::cold, gnu::noinline]] inline void throw_unhandled_dtype() {
  throw UnsupportedError("a kernel was given a dtype that it has no code for");
}

/// Calls `f(U{})` with the unsigned integer of `size` bytes. Kernels that only move or test bits
/// are instantiated by size, not by dtype.
template <class F>
decltype(auto) visit_size(int64_t size, F&& f) {
  switch (size) {
    case 1: return f(uint8_t{});
    case 2: return f(uint16_t{});
    case 4: return f(uint32_t{});
    case 8: return f(uint64_t{});
    default: throw_unhandled_dtype();
  }
}

/// Calls `f(int32_t{})` or `f(int64_t{})`.
template <class F>
decltype(auto) visit_index(DType dtype, F&& f) {
  if (!is_index(dtype)) throw_unhandled_dtype();
  return dtype == DType::i32 ? f(int32_t{}) : f(int64_t{});
}

}  // namespace tenon::detail
