#pragma once

#include "common/dispatch/kernel.h"
#include "common/plans/windows.h"
#include "tenon/ops/unfold.h"

// In this namespace, `Fold` alone may name a step of a reduction, so the operator is `tenon::Fold`.

namespace tenon::detail {

inline constexpr Packing<Unfold, tenon::Fold> kUnfoldPacking{.contiguous = {"src", "dst"}};

/// The checked geometry of Unfold or Fold. An image with one or two spatial axes gains leading ones
/// of extent 1. The matrix is [planes, a tap on each axis, a window on each axis], where a tap is a
/// place in a window.
struct Unfolding {
  /// Checks the parameters against the image, which `name` names.
  Unfolding(const Unfold& op, const char* name, const TensorLayout& image);

  /// Tap `tap` of window `window` lies here on an axis, which may be in the padding.
  static int64_t pixel_of(const Windows& axis, int64_t window, int64_t tap) {
    return window * axis.stride + tap * axis.dilation - axis.before;
  }

  int64_t taps() const { return axes[0].size * axes[1].size * axes[2].size; }
  int64_t windows() const { return axes[0].count * axes[1].count * axes[2].count; }
  int64_t pixels() const { return axes[0].extent * axes[1].extent * axes[2].extent; }

  std::array<Windows, 3> axes{};
  int64_t planes = 0;
  DType dtype;
};

template <>
struct Problem<Unfold> : Unfolding {
  using Op = Unfold;
  static OutputsOf<Op, TensorLayout> deduce(const Op& op, const InputsOf<Op>& in,
                                            const HintsOf<Op>& hints);
  Problem(const Op& op, const InputsOf<Op>& in, const OutputsOf<Op>& out);
};

template <>
struct Problem<tenon::Fold> : Unfolding {
  using Op = tenon::Fold;
  static OutputsOf<Op, TensorLayout> deduce(const Op& op, const InputsOf<Op>& in,
                                            const HintsOf<Op>& hints);
  Problem(const Op& op, const InputsOf<Op>& in, const OutputsOf<Op>& out);
};

}  // namespace tenon::detail
