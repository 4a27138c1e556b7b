#pragma once

#include "common/plans/segments.h"
#include "x86/simd/writer.h"

// Writes each slice of a tensor several times in a row, as RepeatInterleave and the gradient of a
// sum over segments do. A caller gives each task one stretch of the output, so the work is even
// however unequal the counts are. The task finds its first slice by bisection, and then walks on.
//
// A slice that fits a cache line is stored a whole line at a time into the buffer of a Writer, even
// if that is too much. The next store overwrites the excess. A slice whose size divides a line is
// repeated over a whole line or two, so the usual small counts cost no branch that depends on them.

HWY_BEFORE_NAMESPACE();
namespace tenon::detail::x86::HWY_NAMESPACE {

/// `ends(i)` is the position in the output at which the copies of slice i end.
template <class Ends>
class Repeater {
 public:
  /// `src` has `slices` contiguous slices, of `bytes` each.
  Repeater(const void* src, int64_t slices, int64_t bytes, Ends ends)
      : src_(static_cast<const uint8_t*>(src)), slices_(slices), bytes_(bytes), ends_(ends) {}

  /// Writes some positions, all before the end of the last slice's copies.
  void write(RowRange positions, Writer& writer) const {
    if (positions.empty()) return;
    const int64_t slice = positions.begin == 0 ? 0 : count_while(slices_, [&](int64_t i) {
      return ends_(i) <= positions.begin;
    });
    if (bytes_ > kLine) return write_long(slice, positions, writer);
    if (bytes_ == 16) return write_tiled<16>(slice, positions, writer);
    if (bytes_ == 32) return write_tiled<32>(slice, positions, writer);
    if (bytes_ > 8 || !std::has_single_bit(static_cast<uint64_t>(bytes_)))
      return write_short(slice, positions, writer);
    visit_size(bytes_, [&]<class U>(U) { write_words<U>(slice, positions, writer); });
  }

 private:
  /// Fills the writer's buffer with calls of `put(slice, to, end)`. Each covers the bytes from `to`
  /// up to `end`, of which there may be none, and may overshoot as a Writer allows.
  template <class Put>
  HWY_INLINE void through_buffer(int64_t bytes, int64_t slice, RowRange positions, Writer& writer,
                                 const Put& put) const {
    const Ends ends = ends_;  // A local, which the stores cannot alias.
    const int64_t batch = Writer::kCapacity / bytes;
    for (int64_t first = positions.begin; first < positions.end; first += batch) {
      const int64_t count = std::min(batch, positions.end - first);
      uint8_t* const buffer = writer.next();
      for (int64_t done = 0;; ++slice) {
        const int64_t stop = std::min(ends(slice) - first, count);
        put(slice, buffer + done * bytes, buffer + stop * bytes);
        if ((done = stop) == count) break;
      }
      writer.commit(count * bytes);
    }
  }

  template <class U>
  HWY_FLATTEN void write_words(int64_t first, RowRange positions, Writer& writer) const {
    const auto put = [src = src_](int64_t slice, uint8_t* to, const uint8_t* end) {
      U word;
      std::memcpy(&word, src + slice * sizeof(U), sizeof(U));
      const Vec<uint8_t> copies = hn::BitCast(Tag<uint8_t>(), hn::Set(Tag<U>(), word));
      do {
        for (int64_t i = 0; i < kLine; i += kLanes<uint8_t>)
          hn::StoreU(copies, Tag<uint8_t>(), to + i);
      } while ((to += kLine) < end);
    };
    through_buffer(sizeof(U), first, positions, writer, put);
  }

  template <int64_t kBytes>
  HWY_FLATTEN void write_tiled(int64_t first, RowRange positions, Writer& writer) const {
    const auto put = [src = src_](int64_t slice, uint8_t* to, const uint8_t* end) {
      std::array<uint8_t, kBytes> held;
      std::memcpy(held.data(), src + slice * kBytes, kBytes);
      do {
        for (int64_t i = 0; i < Writer::kOvershoot; i += kBytes)
          std::memcpy(to + i, held.data(), kBytes);
      } while ((to += Writer::kOvershoot) < end);
    };
    through_buffer(kBytes, first, positions, writer, put);
  }

  HWY_FLATTEN void write_short(int64_t first, RowRange positions, Writer& writer) const {
    // A whole line from any later slice would reach past the end of src.
    const int64_t inner = slices_ - ceil_div(kLine, bytes_);
    const auto put = [inner, src = src_, bytes = bytes_](int64_t slice, uint8_t* to,
                                                         const uint8_t* end) {
      for (const uint8_t* const from = src + slice * bytes; to < end; to += bytes)
        slice <= inner ? std::memcpy(to, from, kLine) : std::memcpy(to, from, bytes);
    };
    through_buffer(bytes_, first, positions, writer, put);
  }

  void write_long(int64_t slice, RowRange positions, Writer& writer) const {
    for (int64_t at = positions.begin; at < positions.end; ++slice) {
      for (const int64_t stop = std::min(ends_(slice), positions.end); at < stop; ++at)
        writer.append(src_ + slice * bytes_, bytes_);
    }
  }

  const uint8_t* src_;
  int64_t slices_, bytes_;
  Ends ends_;
};

}  // namespace tenon::detail::x86::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
