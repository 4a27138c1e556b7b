#pragma once

#include "common/dispatch/arena.h"
#include "cuda/runtime/device.h"

// Sorts pairs of a key and a position across the whole device, with CUB's radix sort. The caller's
// own kernel writes the keys, and afterwards the positions say where each came from. The sort is
// stable, so pairs with equal keys keep their order, which makes whatever is built on it
// repeatable. It passes over memory once for every few bits of the key, so callers say how many
// bits they use. Only radix_sort.cu includes CUB.

namespace tenon::detail::cuda {

/// Unsigned keys, of 32 or 64 bits, each with the position that it came from.
struct KeyPairs {
  void* keys = nullptr;
  int32_t* positions = nullptr;
  bool wide = false;

  TENON_HOST_DEVICE uint64_t key(int64_t i) const {
    return wide ? static_cast<const uint64_t*>(keys)[i] : static_cast<const uint32_t*>(keys)[i];
  }

  TENON_HOST_DEVICE void set_key(int64_t i, uint64_t key) const {
    if (wide) {
      static_cast<uint64_t*>(keys)[i] = key;
    } else {
      static_cast<uint32_t*>(keys)[i] = static_cast<uint32_t>(key);
    }
  }

  /// Makes pair i, before sorting.
  TENON_HOST_DEVICE void start(int64_t i, uint64_t key) const {
    set_key(i, key);
    positions[i] = static_cast<int32_t>(i);
  }
};

/// A stable sort of pairs by the low bits of their keys. It works in the workspace, and never makes
/// the host wait.
class RadixSort {
 public:
  /// Why it cannot sort this many, or null.
  static const char* declines(int64_t count) {
    return fits_32_bits(count) ? nullptr : "it would sort 2^31 keys or more";
  }

  /// For keys of up to `bits` bits.
  RadixSort(int64_t count, int bits, const CudaDevice& gpu, Arena& arena);

  /// Where to write the pairs, and after `run` where they are.
  const KeyPairs& pairs() const { return pairs_; }

  void run(int bits);
  void run() { run(bits_); }

 private:
  /// With no scratch memory, it only sets `scratch_bytes_`.
  void call_cub(int bits);

  const CudaDevice& gpu_;
  int64_t count_;
  int bits_;
  KeyPairs pairs_, spare_;
  void* scratch_ = nullptr;
  size_t scratch_bytes_ = 0;
};

/// The bits that hold 0..highest.
inline int bits_for(int64_t highest) {
  return std::max(static_cast<int>(std::bit_width(static_cast<uint64_t>(highest))), 1);
}

}  // namespace tenon::detail::cuda
