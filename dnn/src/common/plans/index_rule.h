#pragma once

#include <optional>

#include "common/math/arithmetic.h"
#include "tenon/parameters.h"
#include "tenon/tensor.h"

// Which values an index tensor may hold, and the error for one that breaks the rule. Unlike shapes,
// these can be checked only while a kernel runs. Every backend uses the same IndexRule to find the
// first bad value and to word the message, so all report the same error.

namespace tenon::detail {

/// `value` as a position on an axis of `extent`. The result may be outside it: see `is_inside`.
TENON_HOST_DEVICE constexpr int64_t wrapped(int64_t value, int64_t extent, Bounds bounds) {
  return bounds == Bounds::wrap && value < 0 ? value + extent : value;
}

TENON_HOST_DEVICE constexpr bool is_inside(int64_t position, int64_t extent) {
  return static_cast<uint64_t>(position) < static_cast<uint64_t>(extent);
}

/// A contiguous index tensor of either width.
struct IndexArray {
  const void* data = nullptr;
  bool wide = true;

  IndexArray() = default;
  explicit IndexArray(const ConstTensorND& tensor)
      : data(tensor.data), wide(tensor.layout.dtype() == DType::i64) {}
  explicit IndexArray(const int32_t* values) : data(values), wide(false) {}
  explicit IndexArray(const int64_t* values) : data(values) {}

  /// Calls `f(values)` with a pointer of the right type.
  template <class F>
  decltype(auto) visit(F&& f) const {
    return wide ? f(static_cast<const int64_t*>(data)) : f(static_cast<const int32_t*>(data));
  }

  TENON_HOST_DEVICE int64_t operator[](int64_t position) const {
    return wide ? static_cast<const int64_t*>(data)[position]
                : static_cast<const int32_t*>(data)[position];
  }
};

/// What the values of an index tensor must satisfy, and all that a message about one needs. It is
/// plain data: a GPU kernel takes it as an argument and hands it back with a fault, so the host
/// can word the error long after the call, even for a graph replay. The strings are literals.
struct IndexRule {
  enum class Kind : uint8_t {
    coordinates,  ///< Tuples of `arity` positions on the axes of `target` from `first_axis` on.
    offsets,      ///< They start at 0 or above, never decrease, and are at most `limit`.
    columns,      ///< They are in 0..limit-1.
    labels,       ///< They are in 0..limit-1, or are `ignored`.
    lengths,      ///< They are in 0..limit.
    counts,       ///< The same, where `limit` only keeps their sum from overflowing.
  };

  const char* op = "";
  const char* name = "";
  Shape shape{};
  Kind kind = Kind::coordinates;
  Bounds bounds = Bounds::strict;
  DType target_dtype = DType::f32;
  const char* target = "";
  Shape target_shape{};
  int first_axis = 0;
  int arity = 1;
  int64_t limit = 0;
  int64_t ignored = 0;

  /// For an index whose values are each in 0..n-1, where n is the extent of one axis of `table`.
  static IndexRule of_positions(const char* op, const char* name, const TensorLayout& index,
                                const char* table_name, const TensorLayout& table, int axis = 0) {
    return {.op = op,
            .name = name,
            .shape = index.shape(),
            .target_dtype = table.dtype(),
            .target = table_name,
            .target_shape = table.shape(),
            .first_axis = axis};
  }

  /// The extent that coordinate `j` of a tuple is held against.
  TENON_HOST_DEVICE int64_t extent(int j) const { return target_shape[first_axis + j]; }

  /// Whether `value` may stand at a row-major position, after `previous` (0 before the first).
  TENON_HOST_DEVICE bool allows(int64_t position, int64_t value, int64_t previous) const {
    if (kind == Kind::offsets) return value >= 0 && value >= previous && value <= limit;
    if (kind == Kind::lengths || kind == Kind::counts) return value >= 0 && value <= limit;
    if (kind == Kind::columns) return is_inside(value, limit);
    if (kind == Kind::labels) return is_inside(value, limit) || value == ignored;
    const int64_t n = extent(arity == 1 ? 0 : static_cast<int>(position % arity));
    return bounds == Bounds::skip || is_inside(wrapped(value, n, bounds), n);
  }

  /// What `allows` needs as `previous`.
  TENON_HOST_DEVICE int64_t previous(IndexArray values, int64_t position) const {
    return kind == Kind::offsets && position > 0 ? values[position - 1] : 0;
  }
};

/// A value that broke a rule.
struct IndexFault {
  IndexRule rule;
  int64_t position = 0, value = 0, previous = 0;
};

[[noreturn]] void throw_index_error(const IndexFault& fault);

/// Throws for the first of values[begin:end] that breaks the rule, if one does. Tuned kernels only
/// notice that some index was bad, and leave finding the first to this.
void check_indices(const IndexRule& rule, IndexArray values, int64_t begin, int64_t end);

}  // namespace tenon::detail
