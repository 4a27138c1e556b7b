#pragma once

#include "common/dispatch/kernel.h"
#include "tenon/ops/affine_grid.h"

namespace tenon::detail {

/// The pixels along one axis of a grid.
struct GridAxis {
  int64_t extent;
  int64_t span;  ///< The pixels from -1 to 1, but at least 1.

  GridAxis(int64_t pixels, bool align_corners)
      : extent(pixels), span(std::max<int64_t>(align_corners ? pixels - 1 : pixels, 1)) {}

  /// It divides, so that the centres are symmetric and the corners are exact.
  template <class W>
  TENON_HOST_DEVICE W centre(int64_t pixel) const {
    return static_cast<W>(2 * pixel + 1 - extent) / static_cast<W>(span);
  }
};

/// A batch of grids, or of their gradients.
struct GridBatch {
  GridBatch(const TensorLayout& grid, bool align_corners)
      : images(grid.shape()[0]),
        y(grid.shape()[1], align_corners),
        x(grid.shape()[2], align_corners),
        dtype(grid.dtype()) {}

  int64_t points() const { return y.extent * x.extent; }

  int64_t images;
  GridAxis y, x;
  DType dtype;
};

template <>
struct Problem<AffineGrid> : GridBatch {
  using Op = AffineGrid;
  static OutputsOf<Op, TensorLayout> deduce(const Op& op, const InputsOf<Op>& in,
                                            const HintsOf<Op>& hints);
  Problem(const Op& op, const InputsOf<Op>& /*in*/, const OutputsOf<Op>& out)
      : GridBatch(out.grid.layout, op.align_corners) {}
};

template <>
struct Problem<AffineGridBackward> : GridBatch {
  using Op = AffineGridBackward;
  static OutputsOf<Op, TensorLayout> deduce(const Op& op, const InputsOf<Op>& in,
                                            const HintsOf<Op>& hints);
  Problem(const Op& op, const InputsOf<Op>& in, const OutputsOf<Op>& /*out*/)
      : GridBatch(in.grad_grid.layout, op.align_corners) {}
};

inline constexpr Packing<AffineGrid, AffineGridBackward> kAffineGridPacking{
    .contiguous = {"theta", "grid", "grad_grid", "grad_theta"}};

}  // namespace tenon::detail
