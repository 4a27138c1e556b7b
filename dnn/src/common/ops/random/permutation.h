#pragma once

#include <algorithm>
#include <bit>

#include "common/dispatch/kernel.h"
#include "common/math/float_array.h"
#include "common/math/philox.h"
#include "tenon/ops/permutation.h"

namespace tenon::detail {

/// Up to this size a permutation is shuffled: for each i from 0 up, element i is swapped with its
/// partner. A cipher on so few numbers would need very many rounds to be fair.
inline constexpr int kMostShuffled = 256;

/// One of 0..i, from the i-th 64-bit draw. Its bias is below 2^-56.
TENON_HOST_DEVICE inline int swap_partner(int i, uint64_t draw) {
  return static_cast<int>(high_product(draw, i + 1));
}

/// A permutation of 0..size-1 of which any element can be computed alone: a Feistel network.
///
/// A number is a cell of a nearly square table, whose width is a power of two. A round moves it
/// along its row by a hash of the row's number, and then along its column by a hash of the
/// column's. Each move can be undone, so the rounds permute the table. The hashes are keyed by the
/// first words of the stream. The last row has some cells past the size, and a number that ends on
/// one of those goes through the network again (cycle walking).
struct Feistel {
  static constexpr int kMostRounds = 12;
  static constexpr int kMostKeys = 2 * kMostRounds;
  /// Those of Wellons's hash "lowbias32".
  static constexpr uint32_t kMultiplier0 = 0x7feb352d, kMultiplier1 = 0x846ca68b;

  int64_t size;
  int column_bits;
  uint32_t rows;
  int rounds;

  /// Two numbers that share a row or a column move alike for a step. They still do after a round
  /// with a chance of about one in the table's side, so a small table gets more rounds.
  explicit Feistel(int64_t its_size)
      : size(its_size),
        column_bits(std::max(static_cast<int>(std::bit_width(static_cast<uint64_t>(size))) / 2, 4)),
        rows(static_cast<uint32_t>(ceil_div(size, int64_t{1} << column_bits))),
        rounds(std::max(4 * kMostRounds / column_bits, 6)) {}

  /// Only its high bits are good, and only those are used.
  TENON_HOST_DEVICE static uint32_t hash(uint32_t x, uint32_t key) {
    x = (x ^ key) * kMultiplier0;
    return (x ^ x >> 15) * kMultiplier1;
  }

  TENON_HOST_DEVICE int64_t operator()(int64_t number, const uint32_t* keys) const {
    const uint32_t last_column = (1U << column_bits) - 1;
    auto row = static_cast<uint32_t>(number >> column_bits);
    uint32_t column = static_cast<uint32_t>(number) & last_column;
    do {
      for (int round = 0; round < rounds; ++round) {
        column = (column + (hash(row, keys[2 * round]) >> (32 - column_bits))) & last_column;
        row += Philox::high(uint64_t{hash(column, keys[2 * round + 1])} * rows);
        row = std::min(row, row - rows);
      }
      number = int64_t{row} << column_bits | column;
    } while (number >= size);
    return number;
  }
};

template <>
struct Problem<Permutation> {
  using Op = Permutation;
  static OutputsOf<Op, TensorLayout> deduce(const Op& op, const InputsOf<Op>& in,
                                            const HintsOf<Op>& hints);
  Problem(const Op& op, const InputsOf<Op>& /*in*/, const OutputsOf<Op>& /*out*/)
      : feistel(op.size) {}

  Feistel feistel;
};

inline constexpr Packing<Permutation> kPermutationPacking{.contiguous = {"dst"}};

}  // namespace tenon::detail
