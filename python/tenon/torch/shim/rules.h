#pragma once

#include <cstdint>
#include <span>

#include "tensors.h"

// When a route is worth taking. A Rule is the number of elements that the largest argument of a
// call must have. Below it, the call costs mostly its overhead, and PyTorch is as fast. A route may
// have further rules of shape, which are beside its code. `always` turns them all off.
//
// The CPU's figures come from `scripts/compare --family routes --always`. Those for a GPU have not
// been measured. They leave to PyTorch the small calls, where launching is the cost, and the
// families in which it runs the same vendor's kernels or is already bound by memory.

namespace tenon::shim {

struct Rule {
  int64_t cpu, gpu;
};

namespace rules {

inline constexpr int64_t kNever = INT64_MAX;

inline constexpr Rule kMap{1 << 14, kNever};
inline constexpr Rule kCopy{1 << 15, kNever};
inline constexpr Rule kLists{1, kNever};
inline constexpr Rule kReduction{1 << 14, kNever};
inline constexpr Rule kSelection{1 << 10, 1 << 20};
inline constexpr Rule kScan{1 << 15, 1 << 20};
inline constexpr Rule kIndexing{1 << 13, 1 << 20};
inline constexpr Rule kNormalization{1 << 15, 1 << 20};
inline constexpr Rule kPooling{1 << 14, 1 << 20};
inline constexpr Rule kProduct{1 << 13, kNever};
inline constexpr Rule kConvolution{1 << 10, kNever};
inline constexpr Rule kAttention{1 << 10, kNever};
inline constexpr Rule kOptimizer{1 << 20, kNever};

/// Whether a fresh result is so large that Tenon writes it past the caches, which saves reading its
/// lines first. From this size the C library also maps it anew, so that huge pages save much.
inline bool bypasses_caches(int64_t bytes) { return bytes >= int64_t{32} << 20; }

/// Whether PyTorch would walk these tensors, broadcast together, in long runs of whole vectors. A
/// cheap operator then runs at the speed of the cache that holds them, on either side. Undefined
/// tensors are ignored.
bool have_long_runs(std::span<const Tensor> tensors);

/// Whether PyTorch has the processor's own bf16 products for this tensor. Its oneDNN is then as
/// fast as Tenon's, and a method that widens to f32 is slower.
bool has_native_products(const Tensor& x);

/// Whether PyTorch multiplies this tensor with MKL on one of Intel's processors, where large
/// products are as fast as Tenon's. On AMD's they are much slower.
bool has_tuned_blas(const Tensor& x);

}  // namespace rules
}  // namespace tenon::shim
