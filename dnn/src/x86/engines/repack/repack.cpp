#include "x86/engines/repack/repack.h"

#include "common/plans/strided.h"
#include "x86/simd/casts.h"

HWY_BEFORE_NAMESPACE();
namespace tenon::detail::x86::HWY_NAMESPACE {
namespace {

template <class T>
HWY_INLINE void copy_run(const T* src, int64_t src_step, T* dst, int64_t dst_step, int64_t n) {
  for (int64_t i = 0; i < n; ++i) dst[i * dst_step] = src[i * src_step];
}

/// For layouts that agree on which axis is innermost.
template <class T>
void copy_rows(const Device& device, const StridedPair& space, const T* src, T* dst, bool stream) {
  const int64_t src_step = space.src.inner_stride();
  const int64_t dst_step = space.dst.inner_stride();
  parallel_for(device, space.dst.size, kTaskBytes / sizeof(T), [&](int64_t begin, int64_t end) {
    Cursor from(space.src, begin);
    Cursor to(space.dst, begin);
    for (int64_t left = end - begin, n = 0; left > 0; left -= n) {
      n = std::min(left, to.run());
      const T* const in = src + from.offset();
      T* const out = dst + to.offset();
      if (dst_step == 1 && src_step == 1 && n >= kLanes<T>) {
        copy_bytes(in, n * int64_t{sizeof(T)}, out, stream);
      } else if (dst_step == 1 && src_step == 0 && n >= kLanes<T>) {
        Writer(out, stream && n * sizeof(T) >= Writer::kCapacity).fill(*in, n);
      } else {
        copy_run(in, src_step, out, dst_step, n);
      }
      from.advance(n);
      to.advance(n);
    }
    if (stream) hwy::FlushStream();
  });
}

/// For layouts that disagree on the innermost axis. The tensors are seen as a batch of matrices, in
/// which src has its smallest stride down a column (the axis `across`) and dst along a row. A tile
/// is transposed in the cache, so that both sides are read and written in whole cache lines.
template <class T>
class TiledCopy {
 public:
  TiledCopy(const StridedPair& space, int across, bool stream)
      : rows_(space.dst.shape[across]),
        columns_(space.dst.inner_extent()),
        src_row_(space.src.strides[across]),
        src_column_(space.src.inner_stride()),
        dst_row_(space.dst.strides[across]),
        dst_column_(space.dst.inner_stride()),
        width_(std::min(columns_, kCapacity / std::min(rows_, kReadRun))),
        height_(std::min(rows_, kCapacity / width_)),
        stream_(stream) {
    for (int axis = 0; axis + 1 < space.dst.rank(); ++axis) {
      if (axis != across)
        matrices_.push(space.dst.shape[axis], space.src.strides[axis], space.dst.strides[axis]);
    }
  }

  void run(const Device& device, const T* src, T* dst) const {
    const int64_t down = ceil_div(rows_, height_);
    const int64_t along = ceil_div(columns_, width_);
    const int64_t chunk = kTaskBytes / (height_ * width_ * sizeof(T));
    parallel_for(device, matrices_.dst.size * along * down, chunk, [&](int64_t begin, int64_t end) {
      for (int64_t tile = begin; tile < end; ++tile) {
        const int64_t matrix = tile / down / along;
        const int64_t row = tile % down * height_;
        const int64_t column = tile / down % along * width_;
        copy_tile(src + matrices_.src.offset_at(matrix) + row * src_row_ + column * src_column_,
                  dst + matrices_.dst.offset_at(matrix) + row * dst_row_ + column * dst_column_,
                  std::min(height_, rows_ - row), std::min(width_, columns_ - column));
      }
      if (stream_) hwy::FlushStream();
    });
  }

 private:
  static constexpr int64_t kCapacity = (64 << 10) / sizeof(T);
  static constexpr int64_t kReadRun = 256 / sizeof(T);

  void copy_tile(const T* src, T* dst, int64_t rows, int64_t columns) const {
    if (src_row_ != 1 || dst_column_ != 1) {
      for (int64_t r = 0; r < rows; ++r)
        copy_run(src + r * src_row_, src_column_, dst + r * dst_row_, dst_column_, columns);
      return;
    }
    // The lines at the ends of a row are not streamed, and so must be read.
    for (int64_t r = 0; r < rows && dst_row_ != columns; ++r) {
      for (const T* const end : {dst + r * dst_row_, dst + r * dst_row_ + columns}) {
        if (address_of(end) % kLine != 0) prefetch(end);
      }
    }
    alignas(kLine) std::array<T, kCapacity> turned;
    constexpr int64_t kBand = std::max<int64_t>(kLine / sizeof(T), 16);
    for (int64_t c = 0; c < columns; c += kBand) {
      const int64_t first = std::max<int64_t>(std::min(c, columns - kBand), 0);
      for (int64_t ahead = c + kBand; rows <= kReadRun && ahead < c + 2 * kBand; ++ahead) {
        for (int64_t byte = 0; byte < rows * int64_t{sizeof(T)}; byte += kLine)
          prefetch(src, ahead * src_column_ * int64_t{sizeof(T)} + byte);
      }
      transpose(src + first * src_column_, src_column_, std::min(kBand, columns), rows,
                turned.data() + first, columns);
    }
    if (dst_row_ == columns)
      return copy_bytes(turned.data(), rows * columns * sizeof(T), dst, stream_);
    for (int64_t r = 0; r < rows; ++r) {
      copy_bytes(turned.data() + r * columns, columns * sizeof(T), dst + r * dst_row_, stream_);
    }
  }

  StridedPair matrices_;
  int64_t rows_, columns_;
  int64_t src_row_, src_column_, dst_row_, dst_column_;  // Strides.
  int64_t width_, height_;                               // Of a tile.
  bool stream_;
};

void copy(const Device& device, const ConstTensorND& src, const TensorND& dst) {
  if (dst.layout.empty()) return;
  const StridedPair space = StridedPair::for_copy(src.layout, dst.layout);
  const bool stream = should_stream(dst);
  visit_size(dst.layout.element_size(), [&]<class T>(T) {
    const int across = space.src.finest_axis();
    if (across == space.src.rank() - 1) {
      return copy_rows(device, space, src.as<T>(), dst.as<T>(), stream);
    }
    TiledCopy<T>(space, across, stream).run(device, src.as<T>(), dst.as<T>());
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
