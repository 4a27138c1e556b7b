#pragma once

#include <hwy/cache_control.h>
#include <hwy/highway.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cstddef>
#include <cstring>
#include <utility>

#include "common/math/arithmetic.h"
#include "x86/runtime/parallel.h"

// The base of all x86 vector code: Highway, short names for its types, and prefetching.
//
// A file that includes this is compiled once for each instruction set, each time into a namespace
// of its own, HWY_NAMESPACE. Only the code between HWY_BEFORE_NAMESPACE and HWY_AFTER_NAMESPACE may
// use that instruction set. No -m flag is set, so whatever the linker shares between files, such as
// inline functions of the standard library, runs on any x86-64.

HWY_BEFORE_NAMESPACE();
namespace tenon::detail::x86::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

inline constexpr Isa kIsa = HWY_TARGET == HWY_SSE4   ? Isa::sse4
                            : HWY_TARGET == HWY_AVX2 ? Isa::avx2
                                                     : Isa::avx512;

/// Highway selects an operation's vector type by an empty argument, called a tag. This is the tag
/// of a whole vector of T.
template <class T>
using Tag = hn::ScalableTag<T>;
template <class T>
using Vec = hn::Vec<Tag<T>>;
template <class T>
inline constexpr int64_t kLanes = hn::MaxLanes(Tag<T>());

inline constexpr int64_t kLine = 64;  ///< Bytes in a cache line.

/// How many distant places a loop reads side by side, where it can. The hardware's prefetcher runs
/// only so far ahead of each sequence of addresses, so a core reads several faster than one.
/// Software prefetching of a single sequence does not match that. (This has nothing to do with
/// streaming stores.)
inline constexpr int64_t kStreams = 4;

/// How many of `bytes` each of the streams takes, or 0 if they would be too short to gain anything.
/// It is an odd number of pairs of cache lines, so that the streams use different sets of the
/// cache.
inline int64_t share_of_stream(int64_t bytes) {
  constexpr int64_t kShortest = 8 << 10;
  const int64_t pairs = bytes / (kStreams * 2 * kLine);
  return bytes < kStreams * kShortest ? 0 : ((pairs - 1) | 1) * 2 * kLine;
}

/// Bit i is lane i of `mask`.
template <class D>
HWY_INLINE uint64_t bits_of(D d, hn::Mask<D> mask) {
  uint64_t bits = 0;
  hn::StoreMaskBits(d, mask, reinterpret_cast<uint8_t*>(&bits));
  return bits;
}

/// A whole vector of To from as many narrower or equal integers.
template <class To, class From>
HWY_INLINE Vec<To> load_widened(const From* from) {
  const auto narrow = hn::LoadU(hn::Rebind<From, Tag<To>>(), from);
  if constexpr (sizeof(From) == sizeof(To)) {
    return hn::BitCast(Tag<To>(), narrow);
  } else if constexpr (2 * sizeof(From) == sizeof(To) || sizeof(To) == 4) {
    return hn::PromoteTo(Tag<To>(), narrow);
  } else {
    return hn::PromoteTo(Tag<To>(), hn::PromoteTo(hn::Rebind<int32_t, Tag<To>>(), narrow));
  }
}

/// Starts to fetch an address that need not be valid.
HWY_INLINE void prefetch(const void* base, int64_t byte_offset = 0) {
  // NOLINTNEXTLINE(performance-no-int-to-ptr): as pointer arithmetic it could be undefined.
  __builtin_prefetch(reinterpret_cast<const void*>(address_of(base) + byte_offset));
}

/// The same, for data that would crowd the first-level cache until it is used.
HWY_INLINE void prefetch_to_second_level(const void* base, int64_t byte_offset = 0) {
  // NOLINTNEXTLINE(performance-no-int-to-ptr): as above.
  __builtin_prefetch(reinterpret_cast<const void*>(address_of(base) + byte_offset), 0, 2);
}

/// Prefetches the `count` elements that lie 2 KiB past `src`, for a loop that reads that many in
/// each step. The hardware's own prefetcher stops at every page boundary.
template <class T>
HWY_INLINE void prefetch_ahead(const T* src, int64_t count) {
  constexpr int64_t kDistance = 2048;
  for (int64_t byte = 0; byte < count * int64_t{sizeof(T)}; byte += kLine) {
    prefetch(src, kDistance + byte);
  }
}

}  // namespace tenon::detail::x86::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

namespace tenon::detail::x86 {
namespace simd = HWY_NAMESPACE;
}
