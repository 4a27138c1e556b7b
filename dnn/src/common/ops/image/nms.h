#pragma once

#include "common/dispatch/kernel.h"
#include "common/ops/image/boxes.h"
#include "tenon/ops/nms.h"

namespace tenon::detail {

template <>
struct Problem<Nms> {
  static OutputsOf<Nms, TensorLayout> deduce(const Nms& op, const InputsOf<Nms>& in,
                                             const HintsOf<Nms>& hints);
  Problem(const Nms& op, const InputsOf<Nms>& in, const OutputsOf<Nms>& out);

  int64_t boxes;
  DType dtype, score_dtype;
  bool has_classes;
  /// It is rounded down to the dtype in which the boxes are computed. So a number of that dtype is
  /// above it exactly when it is above the threshold that was given.
  double threshold;
};

inline constexpr Packing<Nms> kNmsPacking{.contiguous = {"boxes", "scores", "classes", "index"}};

/// A box with its area. Every backend must round as this does, or they would keep different boxes.
template <class W>
struct SizedBox {
  W x1, y1, x2, y2, area;

  TENON_HOST_DEVICE static SizedBox of(const Corners<W>& box) {
    return {box.x1, box.y1, box.x2, box.y2, area_of(box.x2 - box.x1, box.y2 - box.y1)};
  }

  /// Whether their intersection over union is above a threshold, which is not negative.
  TENON_HOST_DEVICE bool overlaps(const SizedBox& other, W threshold) const {
    const W width = common_length(x1, x2, other.x1, other.x2);
    const W height = common_length(y1, y2, other.y1, other.y2);
    if (!(width > 0 && height > 0)) return false;
    const W both = area_of(width, height);
    return both / (area + other.area - both) > threshold;
  }

 private:
  TENON_HOST_DEVICE static W common_length(W low, W high, W other_low, W other_high) {
    return (high < other_high ? high : other_high) - (low > other_low ? low : other_low);
  }

  /// On a GPU, a plain product would be fused into the sum that follows, and so not be rounded.
  TENON_HOST_DEVICE static W area_of(W width, W height) {
#ifdef __CUDA_ARCH__
    if constexpr (std::is_same_v<W, float>) {
      return __fmul_rn(width, height);
    } else {
      return __dmul_rn(width, height);
    }
#else
    return width * height;
#endif
  }
};

}  // namespace tenon::detail
