#pragma once

#include "common/math/arithmetic.h"

namespace tenon::detail {

/// All 64 bits of a * b. For a constant `b`, nvcc would make the plain product two instructions.
TENON_HOST_DEVICE constexpr uint64_t long_product(uint32_t a, uint32_t b) {
#ifdef __CUDA_ARCH__
  if (!std::is_constant_evaluated()) return uint64_t{__umulhi(a, b)} << 32 | a * b;
#endif
  return uint64_t{a} * b;
}

/// Philox4x32-10, the counter-based generator of Salmon, Moraes, Dror and Shaw.
struct Philox {
  static constexpr int kRounds = 10;
  static constexpr uint32_t kMultiplier0 = 0xd2511f53, kMultiplier1 = 0xcd9e8d57;
  static constexpr uint32_t kKeyStep0 = 0x9e3779b9, kKeyStep1 = 0xbb67ae85;

  struct Block {
    uint32_t words[4];
  };

  uint64_t seed, offset;

  TENON_HOST_DEVICE constexpr Block operator[](uint64_t block) const {
    Block x{{low(block), high(block), low(offset), high(offset)}};
    uint32_t key0 = low(seed);
    uint32_t key1 = high(seed);
    for (int round = 0; round < kRounds; ++round, key0 += kKeyStep0, key1 += kKeyStep1) {
      const uint64_t first = long_product(x.words[0], kMultiplier0);
      const uint64_t second = long_product(x.words[2], kMultiplier1);
      x = {{high(second) ^ x.words[1] ^ key0, low(second), high(first) ^ x.words[3] ^ key1,
            low(first)}};
    }
    return x;
  }

  /// One of the eight 16-bit draws of a block. The low half of each word comes first.
  TENON_HOST_DEVICE constexpr uint32_t short_draw(uint64_t block, int i) const {
    const Block x = (*this)[block];
    const uint32_t word = i < 4   ? (i < 2 ? x.words[0] : x.words[1])
                          : i < 6 ? x.words[2]
                                  : x.words[3];
    return word >> (i % 2 * 16) & 0xffff;
  }

  /// One of the 32-bit draws of the stream, which are its words in order.
  TENON_HOST_DEVICE constexpr uint32_t word(uint64_t position) const {
    const Block x = (*this)[position / 4];
    const uint64_t i = position % 4;
    return i < 2 ? (i == 0 ? x.words[0] : x.words[1]) : i == 2 ? x.words[2] : x.words[3];
  }

  /// One of the 64-bit draws of the stream. Its low word comes first.
  TENON_HOST_DEVICE constexpr uint64_t long_draw(uint64_t position) const {
    const Block x = (*this)[position / 2];
    return position % 2 == 0 ? join(x.words[0], x.words[1]) : join(x.words[2], x.words[3]);
  }

  TENON_HOST_DEVICE static constexpr uint64_t join(uint32_t low_word, uint32_t high_word) {
    return uint64_t{high_word} << 32 | low_word;
  }
  TENON_HOST_DEVICE static constexpr uint32_t low(uint64_t x) { return static_cast<uint32_t>(x); }
  TENON_HOST_DEVICE static constexpr uint32_t high(uint64_t x) { return low(x >> 32); }
};

/// The high half of a * b. For a random `a`, that is a number below `b`.
TENON_HOST_DEVICE inline uint64_t high_product(uint64_t a, uint64_t b) {
#ifdef __CUDA_ARCH__
  return __umul64hi(a, b);
#else
  return __extension__(static_cast<unsigned __int128>(a) * b >> 64);
#endif
}

/// The stream of a call, whose offset lies in the device's memory, if anywhere.
struct PhiloxSource {
  uint64_t seed;
  const int64_t* offset;

  TENON_HOST_DEVICE Philox open() const {
    return {seed, offset != nullptr ? static_cast<uint64_t>(*offset) : 0};
  }
};

}  // namespace tenon::detail
