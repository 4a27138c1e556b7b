#pragma once

#include "common/math/numbers.h"
#include "common/plans/lookup.h"

// A scatter as kernels see it. A Lookup says which slice of the table each update goes to, and this
// adds how it is folded in: it replaces the slice, or is combined with it by a reduction. Weighted
// Bincount and CsrToDense are stated in the same form, so that they can use the same engines.

namespace tenon::detail {

/// The one problem behind everything that folds contiguous updates into slices of a table.
struct Scattering : Lookup {
  /// Never add or mul for booleans, where those are max and min.
  Reduction reduction;
  DType table_dtype, update_dtype;
  /// The position on the one indexed axis that takes no updates, or -1.
  int64_t padding = -1;
  /// The least and the greatest offset of an element of the table.
  int64_t lowest, highest;

  Scattering(const Lookup& lookup, const TensorLayout& table, DType updates, Reduction given)
      : Lookup(lookup),
        reduction(given),
        table_dtype(table.dtype()),
        update_dtype(updates),
        lowest(-table.bytes_before_origin() / element_size),
        highest(lowest + table.span_bytes() / element_size - 1) {
    if (table_dtype != DType::boolean) return;
    if (given == Reduction::add) reduction = Reduction::max;
    if (given == Reduction::mul) reduction = Reduction::min;
  }

  /// Adds single elements, as many as `index` has, into a contiguous vector of their dtype.
  static Scattering sum_into(const char* op, const TensorLayout& vector, const TensorLayout& index,
                             Bounds bounds) {
    Lookup lookup(op, index, "dst", vector, 0, 1, bounds);
    lookup.bases.push(index.numel(), 0);
    return {lookup, vector, vector.dtype(), Reduction::add};
  }

  /// Whether there is nothing to do but to check the index.
  bool is_idle() const { return moved() == 0 || highest < lowest; }

  /// The dtype in which several updates of one slice are folded together.
  DType partial_dtype() const {
    return reduction == Reduction::none ? table_dtype : wide_dtype(table_dtype);
  }
};

/// The engines leave a mean to a kernel that calls them twice.
inline constexpr const char* kTakesNoMean = "it takes no mean";

/// What goes with a Scattering. `updates` and `index` are contiguous.
struct ScatterTensors {
  const void* updates;
  IndexArray index;
  void* table;
};

}  // namespace tenon::detail
