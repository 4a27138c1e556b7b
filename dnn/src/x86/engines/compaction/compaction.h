#pragma once

#include <span>

#include "common/dispatch/kernel.h"
#include "x86/simd/writer.h"

// The engine behind NonZero, CondTake and DenseToCsr. It finds the non-zero elements of a tensor,
// and tells the operator where each one is and which place it has among the results.
//
// That place depends on how many non-zero elements come before, which seems to force either one
// thread or two readings of the input. Instead, the input is cut into blocks and read once, in
// three steps. Marking reduces each block to a mask of one bit an element, and counts the bits that
// are set. Scanning takes the running sum of the counts, which tells each block where its results
// start. Expanding turns a block's mask into a list of positions, from which the operator writes
// its results. Blocks are marked in parallel and expanded in parallel, and the mask that passes
// between those steps is at most an eighth of the size of the input.
//
// If the outputs are to be allocated to fit, all marking must end before any expanding starts. If
// the caller has provided them, the two overlap, so that a mask is expanded while it is still in
// the cache.

HWY_BEFORE_NAMESPACE();
namespace tenon::detail::x86::HWY_NAMESPACE {

/// Holds the masks and the counts, and runs the three steps.
class Compaction {
 public:
  /// Elements in a block. Positions within one fit 16-bit lanes, with room for arithmetic.
  static constexpr int64_t kBlock = 8192;

  /// Steps through some consecutive blocks, and lists the positions of the non-zero elements of
  /// each.
  class Listing {
   public:
    /// For blocks begin..end-1. Listing is mostly arithmetic, so it uses the time to prefetch
    /// `upcoming`, the input that the thread will mark next.
    Listing(const Compaction& mask, int64_t begin, int64_t end,
            std::span<const uint8_t> upcoming = {})
        : mask_(mask), block_(begin - 1), end_(end), upcoming_(upcoming) {}

    /// Moves to the next block that has a non-zero element, or returns false after the last.
    bool next();
    bool next_even_if_empty();

    /// How many non-zero elements come before this block.
    int64_t first_result() const { return mask_.starts_[block_]; }
    int64_t count() const { return mask_.starts_[block_ + 1] - first_result(); }
    /// The block's non-zero elements are at origin() + positions()[i], in ascending order. It is
    /// safe to load a whole vector of positions that reaches past the last.
    int64_t origin() const { return block_ * kBlock; }
    const uint16_t* positions() const { return positions_.data(); }
    /// Writes the elements of contiguous `src` at the first `count` of those places.
    void copy_elements(const ConstTensorND& src, int64_t count, Writer& writer) const;

   private:
    const Compaction& mask_;
    int64_t block_, end_;
    std::span<const uint8_t> upcoming_;
    std::array<uint16_t, kBlock + 64> positions_;
  };

  /// The operator's share of expanding: it writes the results of a listing. Many threads call it.
  using Expand = FunctionRef<void(Listing&)>;

  Compaction(int64_t size, Arena& arena)
      : size_(size),
        blocks_(ceil_div(size, kBlock)),
        words_(arena.take<uint64_t>(ceil_div(size, 64))),
        places_(arena.take<int64_t>(blocks_)),
        free_places_(arena.take<int64_t>(blocks_)),
        starts_(arena.take<int64_t>(blocks_ + 1)),
        marked_(arena.take<bool>(blocks_)) {}

  /// Reads contiguous `src`, sizes the call's outputs, and expands the blocks. Returns how many
  /// elements are non-zero.
  template <class Op>
  int64_t run(const Call<Op>& call, const ConstTensorND& src, Expand expand) const {
    const int64_t task = kTaskBytes / kBlock / src.layout.element_size();
    int64_t expanded = 0;
    if (call.is_exact() || blocks_ <= task) {
      mark(call.device, src, task);
    } else {
      expanded = mark_and_expand(call.device, src, task, expand);
    }
    call.size_outputs([&] { return starts_[blocks_]; });
    parallel_for(call.device, blocks_ - expanded, task, [&](int64_t begin, int64_t end) {
      Listing listing(*this, expanded + begin, expanded + end);
      expand(listing);
    });
    return starts_[blocks_];
  }

 private:
  std::span<const uint64_t> words_of(int64_t block) const;
  /// Marks blocks begin..end-1. Their masks go into `words_` from `place` on, counted in blocks.
  /// The count of block b goes into starts_[b + 1], where `scan` turns it into a running sum.
  void mark_blocks(const ConstTensorND& src, int64_t begin, int64_t end, int64_t place) const;
  void scan(int64_t begin, int64_t end) const;

  /// Marks and scans all blocks, `task` at a time.
  void mark(const Device& device, const ConstTensorND& src, int64_t task) const;
  /// The same, and meanwhile expands all but the last few blocks. Returns how many it expanded.
  int64_t mark_and_expand(const Device& device, const ConstTensorND& src, int64_t task,
                          Expand expand) const;

  int64_t size_, blocks_;
  uint64_t* words_;
  int64_t* places_;  // Where in words_ each block's mask is, counted in blocks.
  // A stack of the places whose masks have been expanded, and so can be used again.
  int64_t* free_places_;
  int64_t* starts_;
  bool* marked_;
};

}  // namespace tenon::detail::x86::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
