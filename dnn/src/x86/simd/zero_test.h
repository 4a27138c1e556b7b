#pragma once

#include "x86/simd/simd.h"

// Finds the non-zero elements of an array, as a mask of one bit for each. An element is zero if all
// its bits are, apart from the sign of a float. So the test is an AND and an integer comparison,
// and is compiled for each size of element rather than for each dtype.

HWY_BEFORE_NAMESPACE();
namespace tenon::detail::x86::HWY_NAMESPACE {

/// Tells zero from non-zero elements of one dtype, held as unsigned integers of its size.
template <class T>
class ZeroTest {
 public:
  explicit ZeroTest(DType dtype) : bits_(static_cast<T>(nonzero_bits(dtype))) {}

  bool is_nonzero(T element) const { return (element & bits_) != 0; }

  /// Which lanes of the vector at `src` are zero. x86 compares for equality only.
  HWY_INLINE auto zeros(const T* src) const {
    const Tag<T> d;
    const auto vector = hn::LoadU(d, src);
    // No one-byte dtype has a negative zero.
    return hn::Eq(sizeof(T) == 1 ? vector : hn::And(vector, hn::Set(d, bits_)), hn::Zero(d));
  }

  /// Bit i says whether src[i] is non-zero, for 64 elements.
  HWY_INLINE uint64_t word(const T* src) const {
    uint64_t zero = 0;
#pragma GCC unroll 32
    for (int64_t i = 0; i < 64; i += kLanes<T>) zero |= bits_of(Tag<T>(), zeros(src + i)) << i;
    return ~zero;
  }

  /// The same for fewer than 64.
  HWY_INLINE uint64_t partial_word(const T* src, int64_t count) const {
    uint64_t zero = 0;
    int64_t i = 0;
    for (; i + kLanes<T> <= count; i += kLanes<T>) zero |= bits_of(Tag<T>(), zeros(src + i)) << i;
    for (; i < count; ++i) zero |= uint64_t{!is_nonzero(src[i])} << i;
    return ~zero & ((uint64_t{1} << count) - 1);
  }

  /// Writes a bit for each of `count` elements, in whole words.
  HWY_INLINE void mark(const T* src, int64_t count, uint64_t* HWY_RESTRICT words) const {
    const ZeroTest test = *this;  // A local, which the stores below cannot alias.
    const int64_t share = count / 64 / kStreams;
    for (int64_t i = 0; i < share; ++i) {
      for (int64_t word = i; word < kStreams * share; word += share) {
        words[word] = test.word(src + 64 * word);
      }
    }
    for (int64_t word = kStreams * share; word < count / 64; ++word) {
      words[word] = test.word(src + 64 * word);
    }
    if (count % 64 != 0) words[count / 64] = test.partial_word(src + count / 64 * 64, count % 64);
  }

 private:
  T bits_;
};

}  // namespace tenon::detail::x86::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
