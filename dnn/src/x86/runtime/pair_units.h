#pragma once

#include <cstdint>

#include "common/core/device.h"

// The instructions that multiply bf16 without widening it first. They work on pairs: a pair is two
// bf16 numbers that are neighbours along the depth of a product, held in one 32-bit word. Each
// instruction multiplies pairs by pairs, and adds both products to a sum in f32. All of them treat
// denormals as 0.
//
// Highway does not offer these, and they are no part of an Isa. So they are compiled once, here,
// and used only if the processor has them. engines/tiles/pairs.h prepares their operands.

namespace tenon::detail::x86 {

using Pair = uint32_t;

enum class PairUnit : uint8_t {
  vectors,  ///< AVX512-BF16, which takes a vector of 16 pairs.
  amx,      ///< Intel's Advanced Matrix Extensions, which take matrices of 16 x 16 pairs.
};

/// Why a handle cannot use the unit, or null if it can.
const char* why_unusable(PairUnit unit, const Device& device);

/// Whether `PairUnit::vectors` beats widening to f32. AMD's processors issue its instruction as
/// often as a multiply-add of f32, which does half as much. Intel's issue it less than half as
/// often.
bool pair_vectors_are_fast();

/// A square of sums, and the parts of the two factors that make it.
struct PairSquare {
  static constexpr int64_t kSide = 32;
  /// `depth` must be a multiple of this.
  static constexpr int64_t kDepthStep = 16;

  const Pair* left;   ///< [kSide, depth], with rows `left_pitch` apart.
  const Pair* right;  ///< [depth, kSide], contiguous.
  float* sums;        ///< [kSide, kSide], with rows `sums_pitch` apart.
  int64_t left_pitch, sums_pitch;
  int64_t depth;  ///< In pairs.
  int64_t rows;   ///< Those that are wanted. AMX reads and overwrites the others too.
  bool adds;      ///< Whether the product is added to the sums, rather than stored over them.
};

/// This thread's use of a unit. The registers of AMX are set up for as long as it lives.
class OpenPairUnit {
 public:
  explicit OpenPairUnit(PairUnit unit);
  OpenPairUnit(const OpenPairUnit&) = delete;
  OpenPairUnit& operator=(const OpenPairUnit&) = delete;
  ~OpenPairUnit();

  void multiply(const PairSquare& square) const;
  /// The same for a number of squares side by side, which share the left factor. Their right
  /// factors are `right_stride` apart.
  void multiply(const PairSquare& square, int64_t squares, int64_t right_stride) const;

 private:
  PairUnit unit_;
};

}  // namespace tenon::detail::x86
