#include "x86/simd/casts.h"

HWY_BEFORE_NAMESPACE();
namespace tenon::detail::x86::HWY_NAMESPACE {
namespace {

/// Elements at a time, where a cast needs a step between.
constexpr int64_t kCastBlock = 256;

template <class From, class To>
inline constexpr bool kOnlyRounds = std::is_same_v<Wide<From>, Wide<To>> &&
                                    sizeof(Wide<To>) >= sizeof(float);

template <class From, class To>
HWY_NOINLINE void cast_run(const From* HWY_RESTRICT src, int64_t count, To* HWY_RESTRICT dst,
                           bool stream) {
  if constexpr (kOnlyRounds<From, To>) {
    const Sink<To> sink{dst, stream};
    sink.for_lanes(count, [=](auto at) {
      prefetch_ahead(src + at.i, 1);
      sink.put(at, load(src, at));
    });
  } else if constexpr (std::is_same_v<To, Flag>) {
    auto* const bytes = reinterpret_cast<uint8_t*>(dst);
    for (int64_t i = 0; i < count; ++i) bytes[i] = src[i] != 0 ? 1 : 0;
  } else {
    // The compiler vectorises these, but for saturation and for f64 to 16 bits.
    for (int64_t i = 0; i < count; ++i) dst[i] = cast<To>(src[i]);
  }
}

void copy_strided(const void* src, int64_t src_stride, int64_t count, int64_t size, void* dst,
                  int64_t dst_stride) {
  visit_size(size, [&]<class U>(U) {
    for (int64_t i = 0; i < count; ++i) {
      static_cast<U*>(dst)[i * dst_stride] = static_cast<const U*>(src)[i * src_stride];
    }
  });
}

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

}  // namespace

template <class W>
void load_run(const ConstRun& src, int64_t count, W* dst, bool stream) {
  if (src.stride == 1) {
    return visit_element(src.dtype, [&]<class T>(T) {
      cast_run(static_cast<const T*>(src.data), count, dst, stream);
    });
  }
  std::array<uint64_t, kCastBlock> packed;
  if (src.stride == 0) {
    W value{};
    load_run({src.data, src.dtype}, 1, &value);
    for_lanes<W>(count, [=](auto at) { store(dst, at, Lanes<W>(value)); });
    return;
  }
  for (int64_t done = 0; done < count; done += kCastBlock) {
    const int64_t n = std::min(kCastBlock, count - done);
    copy_strided(src.at(done * src.stride).data, src.stride, n, size_of(src.dtype), packed.data(),
                 1);
    load_run({packed.data(), src.dtype}, n, dst + done);
  }
}

template <class W>
void store_run(const W* src, int64_t count, const Run& dst, bool stream) {
  if (dst.stride == 1) {
    return visit_element(
        dst.dtype, [&]<class T>(T) { cast_run(src, count, static_cast<T*>(dst.data), stream); });
  }
  std::array<uint64_t, kCastBlock> packed;
  for (int64_t done = 0; done < count; done += kCastBlock) {
    const int64_t n = std::min(kCastBlock, count - done);
    store_run(src + done, n, {packed.data(), dst.dtype}, /*stream=*/false);
    copy_strided(packed.data(), 1, n, size_of(dst.dtype), dst.at(done * dst.stride).data,
                 dst.stride);
  }
}

template <class U>
void transpose(const U* src, int64_t src_pitch, int64_t rows, int64_t columns, U* dst,
               int64_t dst_pitch) {
  constexpr int kBlocks = kIsa == Isa::sse4 ? 1 : 2;
  constexpr int64_t kSide = 16 / sizeof(U);
  constexpr int64_t kHeight = kBlocks * kSide;
  if (rows < kHeight || columns < kSide) {
    if (rows < columns) {
      for (int64_t r = 0; r < rows; ++r)
        copy_strided(src + r * src_pitch, 1, columns, sizeof(U), dst + r, dst_pitch);
    } else {
      for (int64_t c = 0; c < columns; ++c)
        copy_strided(src + c, src_pitch, rows, sizeof(U), dst + c * dst_pitch, 1);
    }
    return;
  }
  // The last square on each side steps back to fit, and so writes some elements twice.
  for (int64_t row = 0; row < rows; row += kHeight) {
    const int64_t r = std::min(row, rows - kHeight);
    for (int64_t column = 0; column < columns; column += kSide) {
      const int64_t c = std::min(column, columns - kSide);
      transpose_squares<kBlocks>(src + r * src_pitch + c, src_pitch, dst + c * dst_pitch + r,
                                 dst_pitch);
    }
  }
}

void copy_bytes(const void* src, int64_t bytes, void* dst, bool stream) {
  const auto* const from = static_cast<const uint8_t*>(src);
  auto* const to = static_cast<uint8_t*>(dst);
  int64_t i = bytes_to_alignment(dst, kLine);
  if (!stream || bytes < (i == 0 ? 1 : 4) * kLine) {
    std::memcpy(to, from, bytes);
    return;
  }
  std::memcpy(to, from, i);
  const Tag<uint8_t> d;
  for (; i + kLine <= bytes; i += kLine) {
    for (int64_t j = 0; j < kLine; j += kLanes<uint8_t>) {
      hn::Stream(hn::LoadU(d, from + i + j), d, to + i + j);
    }
  }
  std::memcpy(to + i, from + i, bytes - i);
}

template void load_run(const ConstRun&, int64_t, int32_t*, bool);
template void load_run(const ConstRun&, int64_t, int64_t*, bool);
template void load_run(const ConstRun&, int64_t, float*, bool);
template void load_run(const ConstRun&, int64_t, double*, bool);
template void store_run(const int32_t*, int64_t, const Run&, bool);
template void store_run(const int64_t*, int64_t, const Run&, bool);
template void store_run(const float*, int64_t, const Run&, bool);
template void store_run(const double*, int64_t, const Run&, bool);
template void transpose(const uint8_t*, int64_t, int64_t, int64_t, uint8_t*, int64_t);
template void transpose(const uint16_t*, int64_t, int64_t, int64_t, uint16_t*, int64_t);
template void transpose(const uint32_t*, int64_t, int64_t, int64_t, uint32_t*, int64_t);
template void transpose(const uint64_t*, int64_t, int64_t, int64_t, uint64_t*, int64_t);

}  // namespace tenon::detail::x86::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
