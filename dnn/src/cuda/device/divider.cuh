#pragma once

#include <limits>

#include "common/plans/strided.h"
#include "cuda/device/primitives.cuh"

// Turns flat positions into coordinates and offsets without dividing. A GPU has no instruction for
// integer division, and the sequence that replaces it is long. But the divisors are extents, known
// before the launch, so the host can prepare a multiplier for each.

namespace tenon::detail::cuda {

/// Divides by a fixed d with a multiplication and a shift. U is uint32_t or uint64_t, of W bits.
///
/// With s = ceil(log2 d), let m be the next integer above 2^(W+s) / d. Then n / d is the same as (n
/// * m) >> (W + s) for all n below 2^W. Since m has W + 1 bits, it is kept as 2^W + magic, and the
/// quotient is (n + the high half of n * magic) >> s. Callers keep n below 2^(W-1), so that this
/// sum cannot overflow.
template <class U>
class Divider {
 public:
  Divider() = default;
  explicit Divider(int64_t divisor)
      : divisor_(static_cast<U>(divisor)),
        shift_(64 - std::countl_zero(static_cast<uint64_t>(divisor - 1))) {
    __extension__ using Double = unsigned __int128;
    const Double excess = (Double{1} << shift_) - divisor_;
    magic_ = static_cast<U>((excess << std::numeric_limits<U>::digits) / divisor_ + 1);
  }

  /// Returns n % divisor, and leaves the quotient in n.
  __device__ U split(U& n) const {
    U high = 0;
    if constexpr (sizeof(U) == 4) {
      high = __umulhi(n, magic_);
    } else {
      high = __umul64hi(n, magic_);
    }
    const U quotient = (high + n) >> shift_;
    const U remainder = n - quotient * divisor_;
    n = quotient;
    return remainder;
  }

 private:
  U divisor_ = 1, magic_ = 1;
  int shift_ = 0;
};

/// Maps a row-major position in a non-empty Strided to its offset.
template <class U>
class OffsetMap {
 public:
  /// The offsets are multiplied by `scale`.
  explicit OffsetMap(const Strided& space, int64_t scale = 1) : rank_(space.rank()) {
    for (int axis = 0; axis < rank_; ++axis) {
      extents_[axis] = Divider<U>(space.shape[axis]);
      strides_[axis] = space.strides[axis] * scale;
    }
  }

  __device__ int64_t operator()(U position) const {
    int64_t offset = 0;
#pragma unroll 1
    for (int axis = rank_ - 1; axis > 0; --axis) {
      offset += static_cast<int64_t>(extents_[axis].split(position)) * strides_[axis];
    }
    return offset + static_cast<int64_t>(position) * strides_[0];
  }

 private:
  std::array<Divider<U>, kMaxRank> extents_{};
  std::array<int64_t, kMaxRank> strides_{};
  int rank_;
};

/// `space`, whose strides count elements, with strides in bytes, and with its innermost axis in
/// steps of `unit` bytes. A unit larger than an element needs that axis contiguous.
inline Strided in_units(const Strided& space, int64_t element_size, int64_t unit) {
  Strided units = space;
  for (int64_t& stride : units.strides) stride *= element_size;
  if (unit > element_size) {
    units.shape.back() /= unit / element_size;
    units.strides.back() = unit;
    units.size /= unit / element_size;
  }
  return units;
}

/// The byte sizes and strides that a unit must divide if `space` is to be copied in such units.
/// They are ORed together, for `widest_unit`.
inline uint64_t unit_constraints(const Strided& space, int64_t element_size) {
  if (space.inner_stride() != 1) return element_size;
  auto bits = static_cast<uint64_t>(space.inner_extent() * element_size);
  for (int axis = 0; axis + 1 < space.rank(); ++axis) bits |= space.strides[axis] * element_size;
  return bits;
}

}  // namespace tenon::detail::cuda
