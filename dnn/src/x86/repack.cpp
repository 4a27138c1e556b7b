#include "x86/repack.h"

#include "common/strided.h"
#include "x86/writer.h"

HWY_BEFORE_NAMESPACE();
namespace tenon::detail::x86::HWY_NAMESPACE {
namespace {

void copy_bytes(const Device& device, const uint8_t* src, uint8_t* dst, int64_t bytes) {
  const bool stream = should_stream(bytes);
  parallel_for(device, bytes, kTaskBytes, [&](int64_t begin, int64_t end) {
    Writer(dst + begin, stream).append(src + begin, end - begin);
  });
}

template <class T>
HWY_INLINE void copy_run(const T* src, int64_t src_step, T* dst, int64_t dst_step, int64_t n) {
  if (src_step == 1 && dst_step == 1 && n >= kLanes<T>) {
    std::memcpy(dst, src, n * sizeof(T));
  } else {
    for (int64_t i = 0; i < n; ++i) dst[i * dst_step] = src[i * src_step];
  }
}

/// For layouts that agree on which axis is innermost.
template <class T>
void copy_rows(const Device& device, const StridedPair& space, const T* src, T* dst) {
  parallel_for(device, space.dst.size, kTaskBytes / sizeof(T), [&](int64_t begin, int64_t end) {
    Cursor from(space.src, begin);
    Cursor to(space.dst, begin);
    for (int64_t left = end - begin, n = 0; left > 0; left -= n) {
      n = std::min(left, to.run());
      copy_run(src + from.offset(), space.src.inner_stride(), dst + to.offset(),
               space.dst.inner_stride(), n);
      from.advance(n);
      to.advance(n);
    }
  });
}

/// For layouts that do not: `across` is innermost in src. Square tiles use every cache line that
/// they touch, on both sides, while it is still cached.
template <class T>
void copy_tiles(const Device& device, const StridedPair& space, int across, const T* src, T* dst) {
  constexpr int64_t kSide = 2 * kLine / sizeof(T);
  const int along = space.dst.rank() - 1;
  const Shape& shape = space.dst.shape;
  const Strides& from = space.src.strides;
  const Strides& to = space.dst.strides;
  const Shape tiles =
      shape.with(across, ceil_div(shape[across], kSide)).with(along, ceil_div(shape[along], kSide));
  int64_t count = 1;
  for (const int64_t extent : tiles) count *= extent;

  constexpr int64_t kChunk = kTaskBytes / (kSide * kSide * sizeof(T));
  parallel_for(device, count, kChunk, [&](int64_t begin, int64_t end) {
    for (int64_t tile = begin; tile < end; ++tile) {
      Dims at = unravel(tile, tiles);
      at[across] *= kSide;
      at[along] *= kSide;
      const T* in = src;
      T* out = dst;
      for (int axis = 0; axis <= along; ++axis) {
        in += at[axis] * from[axis];
        out += at[axis] * to[axis];
      }
      const int64_t rows = std::min(kSide, shape[across] - at[across]);
      const int64_t columns = std::min(kSide, shape[along] - at[along]);
      for (int64_t row = 0; row < rows; ++row) {
        copy_run(in + row * from[across], from[along], out + row * to[across], to[along], columns);
      }
    }
  });
}

void copy(const Device& device, const ConstTensorND& src, const TensorND& dst) {
  if (dst.layout.empty()) return;
  const StridedPair space = StridedPair::for_copy(src.layout, dst.layout);
  if (space.src.is_contiguous() && space.dst.is_contiguous()) {
    return copy_bytes(device, src.as<uint8_t>(), dst.as<uint8_t>(), dst.layout.span_bytes());
  }
  visit_size(dst.layout.element_size(), [&]<class T>(T) {
    const int across = space.src.finest_axis();
    if (across == space.src.rank() - 1) return copy_rows(device, space, src.as<T>(), dst.as<T>());
    copy_tiles(device, space, across, src.as<T>(), dst.as<T>());
  });
}

}  // namespace
}  // namespace tenon::detail::x86::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

namespace tenon::detail::x86 {

template <>
void repack<simd::kIsa>(const Device& device, const ConstTensorND& src, const TensorND& dst) {
  simd::copy(device, src, dst);
}

}  // namespace tenon::detail::x86
