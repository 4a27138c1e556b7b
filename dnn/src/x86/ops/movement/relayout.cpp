#include "common/ops/movement/relayout.h"

#include "x86/engines/map/map.h"
#include "x86/simd/moves.h"
#include "x86/simd/runs.h"

HWY_BEFORE_NAMESPACE();
namespace tenon::detail::x86::HWY_NAMESPACE {
namespace {

/// Concat, for dense tensors whose axes are all in one order. Then dst is a matrix of bytes, and
/// each part is some of its columns. A task is a block of that matrix, so all parts share one
/// parallel loop, and each stretch of dst is written while it is in the cache, however narrow they
/// are.
class Joiner {
 public:
  explicit Joiner(const Call<Concat>& call)
      : call_(call),
        dst_(call.out.dst.layout),
        axis_(call.problem.axis),
        unit_(dst_.strides()[axis_] * dst_.element_size()),
        width_(dst_.shape()[axis_] * unit_) {}

  bool applies() const {
    if (dst_.empty() || dst_.shape()[axis_] == 1 || !dst_.is_dense() || unit_ <= 0) return false;
    return std::all_of(call_.in.src.begin(), call_.in.src.end(), [&](const ConstTensorND& part) {
      const TensorLayout& layout = part.layout;
      return (layout.is_contiguous() && dst_.is_contiguous()) ||
             layout.is_equivalent(dst_.dense_like(layout.shape(), layout.dtype()));
    });
  }

  void run() const {
    const Device& device = call_.device;
    const int64_t bytes = dst_.span_bytes();
    const int64_t rows = bytes / width_;
    const int64_t task = even_chunk(device, bytes, 1, kLine);
    // A block has several rows if its parts are narrow, so that each copy is worth its call.
    const int64_t mean_width = width_ / std::ssize(call_.in.src);
    const int64_t height = std::min(rows, std::max(task / width_, 1024 / (mean_width + 1) + 1));
    const int64_t block =
        task / width_ >= height ? width_ : ceil_div(task / height + 1, kLine) * kLine;
    const int64_t across = ceil_div(width_, block);
    parallel_for(device, ceil_div(rows, height) * across, 1, [&](int64_t i, int64_t /*end*/) {
      const int64_t end = std::min(i / across * height + height, rows);
      const int64_t band = std::max(kBandBytes / block, std::min<int64_t>(height, 16));
      for (int64_t row = i / across * height; row < end; row += band)
        copy_block(row, std::min(band, end - row), i % across * block, block);
      hwy::FlushStream();
    });
  }

 private:
  static constexpr int64_t kBandBytes = 16 << 10;

  void copy_block(int64_t row, int64_t rows, int64_t column, int64_t columns) const {
    const bool stream = should_stream(call_.out.dst);
    uint8_t* const dst = call_.out.dst.as<uint8_t>() + row * width_;
    int64_t start = 0;
    for (const ConstTensorND& part : call_.in.src) {
      const int64_t own = part.layout.shape()[axis_] * unit_;
      const int64_t begin = std::max(start, column);
      const int64_t end = std::min(start + own, column + columns);
      if (begin < end) {
        copy_matrix<uint8_t>({part.as<uint8_t>() + row * own + (begin - start), own, 1}, rows,
                             end - begin, {dst + begin, width_, 1}, stream);
      }
      if ((start += own) >= column + columns) return;
    }
  }

  const Call<Concat>& call_;
  const TensorLayout& dst_;
  int axis_;
  int64_t unit_, width_;  // The bytes of one position on the axis, and of all.
};

void concat(const Call<Concat>& call) {
  const Joiner joiner(call);
  joiner.applies() ? joiner.run() : concat_by_repacking(call);
}

}  // namespace
}  // namespace tenon::detail::x86::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

namespace tenon::detail {

template <>
KernelTable<Relayout> kernel_table<Relayout, Backend::x86, x86::simd::kIsa>() {
  static constexpr auto kTable = relayout_kernels<x86::simd::map, /*kMapTransposes=*/true>(
      {"x86.copy", "x86.cast", "x86.copy_and_cast"});
  return kTable;
}

template <>
KernelTable<Concat> kernel_table<Concat, Backend::x86, x86::simd::kIsa>() {
  static constexpr Kernel<Concat> kTable[] = {{.name = "x86.copy", .run = x86::simd::concat}};
  return kTable;
}

}  // namespace tenon::detail
