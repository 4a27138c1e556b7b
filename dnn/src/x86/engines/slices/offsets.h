#pragma once

#include "common/plans/lookup.h"
#include "x86/simd/simd.h"

// The first step of both gathers and scatters: from the tuples of an index to byte offsets in the
// table (see Lookup). Wrapping, bounds checks, strides and the index's dtype are all dealt with
// here, so the loops that move data see only a list of offsets, and can prefetch along it.

HWY_BEFORE_NAMESPACE();
namespace tenon::detail::x86::HWY_NAMESPACE {

/// In place of the offset of a tuple that points outside the table.
inline constexpr int64_t kOutside = INT64_MIN;

/// Writes the byte offsets in the table of `count` slices from `first` on. Returns whether all of
/// them are inside.
bool resolve_offsets(const Lookup& lookup, IndexArray index, int64_t first, int64_t count,
                     int64_t* offsets);

/// Whether every index is allowed.
bool all_allowed(const Device& device, const Lookup& lookup, IndexArray index);

/// A prefetcher for lookups such as a GatherElements along the last axis, where each batch picks
/// its slices from a small window of the table, and the windows follow one another. If the picks
/// are dense enough to touch most cache lines of a window anyway, it is cheaper to fetch the whole
/// window in order than to miss on each line at random. So the next window is fetched bit by bit
/// while the present one is used.
class Sweep {
 public:
  Sweep(const Lookup& lookup, const void* table) : table_(table) {
    if (lookup.batches < 2 || lookup.bases.rank() < 2 || lookup.bases.shape[0] != lookup.batches)
      return;
    const int64_t picks = lookup.count() / lookup.batches;
    window_ = lookup.bases.strides[0] * lookup.element_size;
    if (window_ > 0 && window_ <= kTaskBytes / 2 && window_ <= picks * kLine / 2) {
      bytes_a_pick_ = static_cast<double>(window_) / static_cast<double>(picks);
    }
  }

  bool applies() const { return bytes_a_pick_ > 0; }

  /// Call it before slices first..first+count-1. It fetches a like share of the next window.
  void ahead_of(int64_t first, int64_t count) const {
    if (!applies()) return;
    const auto byte_of = [&](int64_t i) {
      return static_cast<int64_t>(static_cast<double>(i) * bytes_a_pick_);
    };
    for (int64_t byte = byte_of(first), end = byte_of(first + count); byte < end; byte += kLine) {
      prefetch(table_, window_ + byte);
    }
  }

 private:
  const void* table_;
  int64_t window_ = 0;
  double bytes_a_pick_ = 0;
};

/// Resolves the offsets of one task's slices, kBatch at a time. (These batches have nothing to do
/// with those of a Lookup.) Each comes with the next kAhead offsets, so that prefetching does not
/// pause at its end: a random access costs its whole latency unless many others are under way.
class OffsetBatches {
 public:
  static constexpr int64_t kBatch = 256;
  static constexpr int64_t kAhead = 64;

  OffsetBatches(const Lookup& lookup, const void* table, IndexArray index, int64_t begin,
                int64_t end)
      : lookup_(lookup),
        sweep_(lookup, table),
        index_(index),
        first_(begin),
        resolved_(begin),
        end_(end) {}

  /// Moves to the next batch, or returns false after the last.
  bool next() {
    first_ += size_;
    if (first_ == end_) return false;
    const int64_t kept = resolved_ - first_;
    if (kept > 0) std::memcpy(offsets_.data(), offsets_.data() + kBatch, kAhead * sizeof(int64_t));
    const int64_t fresh = std::min(kBatch + kAhead - kept, end_ - resolved_);
    if (fresh > 0) inside_ &= resolve_offsets(lookup_, index_, resolved_, fresh, &offsets_[kept]);
    resolved_ += fresh;
    size_ = std::min(kBatch, end_ - first_);
    sweep_.ahead_of(first_, size_);
    std::fill(offsets_.data() + kept + fresh, offsets_.data() + size_ + kAhead, 0);
    return true;
  }

  int64_t first() const { return first_; }
  int64_t size() const { return size_; }
  /// Readable up to size() + kAhead.
  const int64_t* offsets() const { return offsets_.data(); }
  /// Whether every tuple so far, those ahead included, is inside the table.
  bool inside() const { return inside_; }

 private:
  const Lookup& lookup_;
  Sweep sweep_;
  IndexArray index_;
  int64_t first_, size_ = 0, resolved_, end_;
  bool inside_ = true;
  alignas(kLine) std::array<int64_t, kBatch + kAhead> offsets_;
};

}  // namespace tenon::detail::x86::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
