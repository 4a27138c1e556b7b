#pragma once

#include "x86/simd/casts.h"

// Rows of a few elements would leave a vector mostly empty, and combining its lanes would cost more
// than the row. So a tile of such rows is turned, which means transposed in the cache. Each row
// then has a vector lane to itself, and the code for lines that lie side by side applies.

HWY_BEFORE_NAMESPACE();
namespace tenon::detail::x86::HWY_NAMESPACE {

/// A tile of short rows as W, turned: element j of row i is at `data()[j * pitch() + i]`.
template <class W>
class TurnedRows {
 public:
  static constexpr int64_t kLongest = 32;
  static constexpr int64_t kMostRows = 256;

  explicit TurnedRows(int64_t length)
      : length_(length), pitch_(std::min(kCapacity / length / 16 * 16, kMostRows)) {}

  W* data() { return turned_.data(); }
  /// It is also the most rows that the tile holds.
  int64_t pitch() const { return pitch_; }

  /// Reads contiguous rows, and starts to fetch as many more. The lanes up to the end of the last
  /// vector are set to 0.
  void load(const ConstRun& src, int64_t rows) {
    const int64_t bytes = rows * length_ * size_of(src.dtype);
    for (int64_t byte = bytes; byte < 2 * bytes; byte += kLine) prefetch(src.data, byte);
    for (int64_t j = 0; j < length_ && rows % kLanes<W> != 0; ++j)
      x86::HWY_NAMESPACE::store(data() + j * pitch_, Whole{rows - rows % kLanes<W>}, Lanes<W>());
    const W* const values = view_run(src, rows * length_, staged_.data());
    transpose_words(values, length_, rows, length_, data(), pitch_);
  }

  /// See Sink for `stream`.
  void store(const Run& dst, int64_t rows, bool stream) {
    W* const direct = stream ? nullptr : dst.as<W>();
    transpose_words(data(), pitch_, length_, rows, direct != nullptr ? direct : staged_.data(),
                    length_);
    if (direct == nullptr) store_run(staged_.data(), rows * length_, dst, stream);
  }

 private:
  static constexpr int64_t kCapacity = 2048;

  alignas(kLine) std::array<W, kCapacity> staged_;
  alignas(kLine) std::array<W, kCapacity> turned_;
  int64_t length_, pitch_;
};

}  // namespace tenon::detail::x86::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
