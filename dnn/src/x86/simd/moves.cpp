#include "x86/simd/moves.h"

#include "x86/simd/writer.h"

HWY_BEFORE_NAMESPACE();
namespace tenon::detail::x86::HWY_NAMESPACE {
namespace {

/// The square of 16 bytes a side, in each block of the vectors. Interleaving the first half of the
/// rows with the second rotates the bits of (row, column) by one place.
template <class D, size_t kSide>
HWY_INLINE void transpose_blocks(D d, std::array<hn::Vec<D>, kSide>& rows) {
#pragma GCC unroll 4
  for (size_t width = 1; width < kSide; width *= 2) {
    const std::array<hn::Vec<D>, kSide> before = rows;
#pragma GCC unroll 8
    for (size_t r = 0; r < kSide / 2; ++r) {
      rows[2 * r] = hn::InterleaveLower(d, before[r], before[r + kSide / 2]);
      rows[2 * r + 1] = hn::InterleaveUpper(d, before[r], before[r + kSide / 2]);
    }
  }
}

/// Transposes kBlocks squares that lie one above the other.
template <int kBlocks, class U>
HWY_INLINE void transpose_squares(const U* src, int64_t src_pitch, U* dst, int64_t dst_pitch) {
  constexpr int64_t kSide = 16 / sizeof(U);
  const hn::FixedTag<U, kSide> block;
  const hn::FixedTag<U, kBlocks * kSide> d;
  std::array<hn::Vec<decltype(d)>, kSide> rows;
#pragma GCC unroll 16
  for (int64_t r = 0; r < kSide; ++r) {
    const auto upper = hn::LoadU(block, src + r * src_pitch);
    if constexpr (kBlocks == 1) {
      rows[r] = upper;
    } else {
      rows[r] = hn::Combine(d, hn::LoadU(block, src + (r + kSide) * src_pitch), upper);
    }
  }
  transpose_blocks(d, rows);
#pragma GCC unroll 16
  for (int64_t c = 0; c < kSide; ++c) hn::StoreU(rows[c], d, dst + c * dst_pitch);
}

/// The last square on each side steps back to fit, and so writes some elements twice.
template <int kBlocks, class U>
void transpose_by_squares(const U* src, int64_t src_pitch, int64_t rows, int64_t columns, U* dst,
                          int64_t dst_pitch) {
  constexpr int64_t kSide = 16 / sizeof(U);
  constexpr int64_t kHeight = kBlocks * kSide;
  for (int64_t row = 0; row < rows; row += kHeight) {
    const int64_t r = std::min(row, rows - kHeight);
    for (int64_t column = 0; column < columns; column += kSide) {
      const int64_t c = std::min(column, columns - kSide);
      transpose_squares<kBlocks>(src + r * src_pitch + c, src_pitch, dst + c * dst_pitch + r,
                                 dst_pitch);
    }
  }
}

/// Calls `f(tag, first)` for vectors that cover `count` elements, which must fill 16 bytes. The
/// last vector steps back to fit.
template <class U, class F>
HWY_INLINE void cover_with_vectors(int64_t count, const F& f) {
  const auto with = [&](auto d) {
    const auto step = static_cast<int64_t>(hn::MaxLanes(d));
    for (int64_t i = 0; i < count; i += step) f(d, std::min(i, count - step));
  };
  count * sizeof(U) >= 32 ? with(hn::CappedTag<U, 32 / sizeof(U)>()) : with(hn::Full128<U>());
}

/// Transposes `count` rows of two to four elements, which lie end to end.
template <class U>
void split_tuples(const U* src, int64_t count, int64_t ways, U* dst, int64_t pitch) {
  cover_with_vectors<U>(count, [=](auto d, int64_t i) {
    std::array<hn::Vec<decltype(d)>, 4> v;
    if (ways == 2) hn::LoadInterleaved2(d, src + 2 * i, v[0], v[1]);
    if (ways == 3) hn::LoadInterleaved3(d, src + 3 * i, v[0], v[1], v[2]);
    if (ways >= 4) hn::LoadInterleaved4(d, src + 4 * i, v[0], v[1], v[2], v[3]);
#pragma GCC unroll 4
    for (int64_t way = 0; way < 4; ++way) {
      if (way < ways) hn::StoreU(v[way], d, dst + way * pitch + i);
    }
  });
}

/// The reverse of `split_tuples`.
template <class U>
void join_tuples(const U* src, int64_t pitch, int64_t count, int64_t ways, U* dst) {
  cover_with_vectors<U>(count, [=](auto d, int64_t i) {
    const auto row = [&](int64_t way) { return hn::LoadU(d, src + way * pitch + i); };
    if (ways == 2) hn::StoreInterleaved2(row(0), row(1), d, dst + 2 * i);
    if (ways == 3) hn::StoreInterleaved3(row(0), row(1), row(2), d, dst + 3 * i);
    if (ways == 4) hn::StoreInterleaved4(row(0), row(1), row(2), row(3), d, dst + 4 * i);
  });
}

/// The longer side makes the inner loop.
template <class U>
void copy_one_by_one(Grid<const U> src, int64_t rows, int64_t columns, Grid<U> dst) {
  if (columns < 8 && columns < rows) {
    return copy_one_by_one<U>({src.data, src.step, src.pitch}, columns, rows,
                              {dst.data, dst.step, dst.pitch});
  }
  for (int64_t r = 0; r < rows; ++r) {
    const U* const from = src.row(r);
    U* const to = dst.row(r);
#pragma GCC unroll 4
    for (int64_t c = 0; c < columns; ++c) to[c * dst.step] = from[c * src.step];
  }
}

/// Copies contiguous rows, or if kRepeats fills each with its one element of src. A row is written
/// in pieces of kPiece elements, of which the last steps back to fit.
template <class U, bool kRepeats, int64_t kPiece = kLanes<U>>
void copy_in_pieces(Grid<const U> src, int64_t rows, int64_t columns, Grid<U> dst) {
  if constexpr (kPiece > 1) {
    if (columns < kPiece) return copy_in_pieces<U, kRepeats, kPiece / 2>(src, rows, columns, dst);
  }
  const hn::CappedTag<U, kPiece> d;
  const auto move = [&](int64_t r, int64_t c) {
    hn::StoreU(kRepeats ? hn::Set(d, *src.row(r)) : hn::LoadU(d, src.row(r) + c), d,
               dst.row(r) + c);
  };
  if (columns == kPiece) {
#pragma GCC unroll 4
    for (int64_t r = 0; r < rows; ++r) move(r, 0);
    return;
  }
  for (int64_t r = 0; r < rows; ++r) {
    move(r, 0);
    for (int64_t c = kPiece; kPiece == kLanes<U> && c < columns - kPiece; c += kPiece) move(r, c);
    move(r, columns - kPiece);
  }
}

/// For a src whose step is 2. The element after a row's last may not exist, so it is never read.
template <class U>
void copy_every_other(Grid<const U> src, int64_t rows, int64_t columns, Grid<U> dst) {
  for (int64_t r = 0; r < rows; ++r) {
    const U* const from = src.row(r);
    U* const to = dst.row(r);
    cover_with_vectors<U>(columns - 1, [=](auto d, int64_t i) {
      const U* const upper = from + 2 * i + hn::MaxLanes(d);
      hn::StoreU(hn::ConcatEven(d, hn::LoadU(d, upper), hn::LoadU(d, from + 2 * i)), d, to + i);
    });
    to[columns - 1] = from[2 * (columns - 1)];
  }
}

}  // namespace

template <class U>
void transpose(const U* src, int64_t src_pitch, int64_t rows, int64_t columns, U* dst,
               int64_t dst_pitch) {
  constexpr int kBlocks = kIsa == Isa::sse4 ? 1 : 2;
  constexpr int64_t kSide = 16 / sizeof(U);
  const auto is_tuple = [](int64_t ways, int64_t pitch) {
    return ways >= 2 && ways <= 4 && pitch == ways;
  };
  if (rows >= kBlocks * kSide && columns >= kSide) {
    transpose_by_squares<kBlocks>(src, src_pitch, rows, columns, dst, dst_pitch);
  } else if (is_tuple(columns, src_pitch) && rows >= kSide) {
    split_tuples(src, rows, columns, dst, dst_pitch);
  } else if (is_tuple(rows, dst_pitch) && columns >= kSide) {
    join_tuples(src, src_pitch, columns, rows, dst);
  } else if (rows >= kSide && columns >= kSide) {
    transpose_by_squares<1>(src, src_pitch, rows, columns, dst, dst_pitch);
  } else if ((rows == 1 && dst_pitch == 1) || (columns == 1 && src_pitch == 1)) {
    std::copy_n(src, rows * columns, dst);
  } else {
    copy_one_by_one<U>({src, src_pitch, 1}, rows, columns, {dst, 1, dst_pitch});
  }
}

template <class U>
void copy_matrix(Grid<const U> src, int64_t rows, int64_t columns, Grid<U> dst, bool stream) {
  const int64_t bytes = columns * int64_t{sizeof(U)};
  const bool is_long = bytes >= (stream ? 4 : 32) * kLine;
  if (dst.step != 1 || columns == 0) return copy_one_by_one(src, rows, columns, dst);
  if (src.step == 1) {
    if (!is_long) return copy_in_pieces<U, false>(src, rows, columns, dst);
    // The lines at the ends of a row are not streamed, and so must be read.
    for (int64_t r = 0; r < rows && stream; ++r) {
      for (const U* const end : {dst.row(r), dst.row(r) + columns}) {
        if (address_of(end) % kLine != 0) prefetch(end);
      }
    }
    for (int64_t r = 0; r < rows; ++r) copy_bytes(src.row(r), bytes, dst.row(r), stream);
  } else if (src.step == 0) {
    if (bytes < Writer::kCapacity) return copy_in_pieces<U, true>(src, rows, columns, dst);
    for (int64_t r = 0; r < rows; ++r) Writer(dst.row(r), stream).fill(*src.row(r), columns);
  } else if (src.pitch == 1 && rows > 1) {
    transpose(src.data, src.step, columns, rows, dst.data, dst.pitch);
  } else if (src.step == 2 && bytes > 16) {
    copy_every_other(src, rows, columns, dst);
  } else {
    copy_one_by_one(src, rows, columns, dst);
  }
}

void copy_bytes(const void* src, int64_t bytes, void* dst, bool stream) {
  const auto* const from = static_cast<const uint8_t*>(src);
  auto* const to = static_cast<uint8_t*>(dst);
  const int64_t head = bytes_to_alignment(dst, kLine);
  if (!stream || bytes < (head == 0 ? 1 : 4) * kLine) {
    std::memcpy(to, from, bytes);
    return;
  }
  const auto stream_line = [&](int64_t i) {
    const Tag<uint8_t> d;
    for (int64_t j = 0; j < kLine; j += kLanes<uint8_t>)
      hn::Stream(hn::LoadU(d, from + i + j), d, to + i + j);
  };
  if (head > 0) std::memcpy(to, from, head);
  const int64_t share = share_of_stream(bytes - head);
  int64_t i = head;
  for (; i < head + share; i += kLine) {
    for (int64_t s = 0; s < kStreams; ++s) stream_line(i + s * share);
  }
  for (i = head + kStreams * share; i + kLine <= bytes; i += kLine) stream_line(i);
  if (i < bytes) std::memcpy(to + i, from + i, bytes - i);
}

template void transpose(const uint8_t*, int64_t, int64_t, int64_t, uint8_t*, int64_t);
template void transpose(const uint16_t*, int64_t, int64_t, int64_t, uint16_t*, int64_t);
template void transpose(const uint32_t*, int64_t, int64_t, int64_t, uint32_t*, int64_t);
template void transpose(const uint64_t*, int64_t, int64_t, int64_t, uint64_t*, int64_t);
template void copy_matrix(Grid<const uint8_t>, int64_t, int64_t, Grid<uint8_t>, bool);
template void copy_matrix(Grid<const uint16_t>, int64_t, int64_t, Grid<uint16_t>, bool);
template void copy_matrix(Grid<const uint32_t>, int64_t, int64_t, Grid<uint32_t>, bool);
template void copy_matrix(Grid<const uint64_t>, int64_t, int64_t, Grid<uint64_t>, bool);

}  // namespace tenon::detail::x86::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
