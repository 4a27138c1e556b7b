#pragma once

#include "common/math/arithmetic.h"

namespace tenon::detail {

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
      const uint64_t first = uint64_t{kMultiplier0} * x.words[0];
      const uint64_t second = uint64_t{kMultiplier1} * x.words[2];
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

  TENON_HOST_DEVICE static constexpr uint32_t low(uint64_t x) { return static_cast<uint32_t>(x); }
  TENON_HOST_DEVICE static constexpr uint32_t high(uint64_t x) { return low(x >> 32); }
};

/// The stream of a call, whose offset lies in the device's memory, if anywhere.
struct PhiloxSource {
  uint64_t seed;
  const int64_t* offset;

  TENON_HOST_DEVICE Philox open() const {
    return {seed, offset != nullptr ? static_cast<uint64_t>(*offset) : 0};
  }
};

}  // namespace tenon::detail
