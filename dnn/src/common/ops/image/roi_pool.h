#pragma once

#include "common/dispatch/kernel.h"
#include "common/ops/image/boxes.h"
#include "tenon/ops/roi_pool.h"

namespace tenon::detail {

inline constexpr Packing<RoiPool, RoiPoolBackward> kRoiPoolPacking{
    .contiguous = {"boxes"}, .images = {"src", "grad_dst", "dst", "grad_src", "index"}};

template <>
struct Problem<RoiPool> : BoxPooling {
  using Op = RoiPool;
  static OutputsOf<Op, TensorLayout> deduce(const Op& op, const InputsOf<Op>& in,
                                            const HintsOf<Op>& hints);
  Problem(const Op& op, const InputsOf<Op>& in, const OutputsOf<Op>& out);

  IndexRule rule;
};

template <>
struct Problem<RoiPoolBackward> : BoxPooling {
  using Op = RoiPoolBackward;
  static OutputsOf<Op, TensorLayout> deduce(const Op& op, const InputsOf<Op>& in,
                                            const HintsOf<Op>& hints);
  Problem(const Op& op, const InputsOf<Op>& in, const OutputsOf<Op>& out);

  IndexRule rule;
};

/// Some neighbouring rows or columns of an image.
struct PixelInterval {
  int32_t begin, end;

  TENON_HOST_DEVICE int32_t size() const { return end - begin; }
};

/// The bins of one box along one axis. It rounds as torchvision does, to find the same edges.
template <class W>
class BinEdges {
 public:
  /// All of its bins are empty.
  BinEdges() = default;

  /// `low` and `high` are in pixels, and are not NaN.
  TENON_HOST_DEVICE BinEdges(W low, W high, int64_t bins, int64_t extent)
      : start_(nearest_pixel(low)),
        extent_(extent),
        bin_(static_cast<W>(std::max<int64_t>(nearest_pixel(high) - start_ + 1, 1)) /
             static_cast<W>(bins)) {}

  /// What bins first..last-1 cover of the image.
  TENON_HOST_DEVICE PixelInterval cover(int64_t first, int64_t last) const {
    return {inside(std::floor(static_cast<W>(first) * bin_)),
            inside(std::ceil(static_cast<W>(last) * bin_))};
  }
  TENON_HOST_DEVICE PixelInterval operator[](int64_t bin) const { return cover(bin, bin + 1); }

 private:
  TENON_HOST_DEVICE static int64_t nearest_pixel(W place) {
    return static_cast<int64_t>(std::round(std::min<W>(std::max<W>(place, -0x1p30), 0x1p30)));
  }

  TENON_HOST_DEVICE int32_t inside(W offset) const {
    const int64_t pixel = start_ + static_cast<int64_t>(offset);
    return static_cast<int32_t>(pixel < 0 ? 0 : pixel < extent_ ? pixel : extent_);
  }

  int64_t start_ = 0, extent_ = 0;
  W bin_ = 0;
};

/// The bins of one box. They are all empty if its batch index is bad, or a corner is NaN.
template <class W>
struct BinGrid {
  BinEdges<W> rows, columns;

  TENON_HOST_DEVICE static BinGrid of(const BoxPooling& pooling, int64_t sample,
                                      const Corners<W>& box, W scale) {
    const Corners<W> at{box.x1 * scale, box.y1 * scale, box.x2 * scale, box.y2 * scale};
    if (!is_inside(sample, pooling.samples) || std::isnan(at.x1) || std::isnan(at.y1) ||
        std::isnan(at.x2) || std::isnan(at.y2)) {
      return {};
    }
    return {{at.y1, at.y2, pooling.bins_down, pooling.height},
            {at.x1, at.x2, pooling.bins_across, pooling.width}};
  }
};

/// The distances in elements within one sample of an image, or within one box of its pooled bins.
struct PlaneSteps {
  int64_t pixel, channel;

  TENON_HOST_DEVICE static PlaneSteps of(const BoxPooling& pooling, int64_t pixels) {
    return pooling.channels_last ? PlaneSteps{pooling.channels, 1} : PlaneSteps{1, pixels};
  }
};

}  // namespace tenon::detail
