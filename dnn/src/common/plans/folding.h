#pragma once

#include "common/dispatch/rules.h"
#include "common/plans/strided.h"

// The geometry of a reduction over any set of axes. To fold is to combine elements, called terms,
// into one output, as a sum or a maximum does.
//
// The axes of src are put in memory order, and neighbours are merged where the strides allow, if
// both are kept or both are reduced. Kernels need special loops only for the innermost two that
// result. The kept one of those is called the lanes, since neighbouring outputs suit the lanes of a
// vector, and the reduced one is called the steps. All the axes further out only supply offsets.

namespace tenon::detail {

/// The axes of a reduction's `src`, in memory order and collapsed, as the two innermost groups and
/// the rest:
///
///   dst[kept, lane] = the fold over (reduced, step) of src[kept + reduced + lane + step]
///
/// For a dense `src`, one of `lanes` and `steps` has stride 1 and the other lies just outside it.
/// An empty `src` leaves all of them at their defaults.
struct Folding {
  /// `dst` may have kept the reduced axes or not.
  Folding(const TensorLayout& src, AxisSet reduced_axes, const TensorLayout& dst);

  /// The dense result of a reduction.
  static TensorLayout deduce_dst(const TensorLayout& src, AxisSet axes, bool keepdims, DType dtype);

  struct Axis {
    int64_t extent = 1, src_stride = 0, dst_stride = 0;
  };

  AxisSet axes;
  StridedPair kept;
  Strided reduced;
  Axis lanes, steps;
  /// Whether the innermost axis is reduced, so that each output folds contiguous runs.
  bool along_rows = true;

  int64_t terms() const { return reduced.size * steps.extent; }
};

}  // namespace tenon::detail
