#pragma once

#include "common/arena.h"
#include "x86/simd.h"

HWY_BEFORE_NAMESPACE();
namespace tenon::detail::x86::HWY_NAMESPACE {

/// The engine behind selection: mask and count, scan, expand.
///
/// The input is read once, into one bit an element and a count a block. The scanned counts tell
/// each block where its results go, so blocks expand independently and in any order.
class Compaction {
 public:
  /// Elements in a block. Positions within one fit 16-bit lanes, with room for arithmetic.
  static constexpr int64_t kBlock = 8192;

  /// The positions of a block's non-zero elements, ascending, with room for vectors to overshoot.
  using Positions = std::array<uint16_t, kBlock + 64>;

  Compaction(int64_t size, Arena& arena)
      : size_(size),
        blocks_(ceil_div(size, kBlock)),
        words_(arena.take<uint64_t>(ceil_div(size, 64))),
        starts_(arena.take<int64_t>(blocks_ + 1)) {}

  /// Reads contiguous `src`, and returns how many of its elements are non-zero.
  int64_t mark(const Device& device, const ConstTensorND& src) const;

  int64_t blocks() const { return blocks_; }
  /// How many non-zero elements come before a block.
  int64_t start(int64_t block) const { return starts_[block]; }
  /// Lists the non-zero elements of a block, and returns how many they are.
  int64_t list(int64_t block, Positions& positions) const;

 private:
  int64_t size_, blocks_;
  uint64_t* words_;
  int64_t* starts_;
};

}  // namespace tenon::detail::x86::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
