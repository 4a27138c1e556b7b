#pragma once

#include "common/core/device.h"
#include "common/plans/index_rule.h"
#include "common/plans/strided.h"

// Where the data of a gather or a scatter lies. The table is the tensor that is indexed. A tuple is
// the coordinates that the index gives for one access, and a slice is the elements of the table
// that it names: a row for an embedding, or a single element for GatherElements. A slice's base is
// the share of its offset that comes from its own place in the output, such as its batch, and not
// from the index.

namespace tenon::detail {

/// The one problem behind gathers and scatters: `bases.size` slices of a table, each named by
/// a tuple of `rule.arity` coordinates. All offsets and strides are in elements.
///
///   slice i starts at  bases.offset_at(i) + sum over j of index[i % tuples, j] * strides[j]
///
/// The table may have any layout. Tuned kernels take the index, and the other side of the copy,
/// contiguous.
struct Lookup {
  IndexRule rule;
  Strided bases;
  Strides strides;
  Strided slice;
  int64_t element_size;
  /// The tuples in the index, if they have any coordinates. With more slices than that, it repeats.
  int64_t tuples;
  /// The slices fall into this many equal stretches, called batches. Slices of different batches
  /// never share an element of the table, so a scatter can run batches in parallel.
  int64_t batches = 1;
  /// Whether the index is contiguous but for its last axes, which are broadcast, as in the message
  /// passing of a graph network. Those axes have then become the slice, and have an extent of 1 in
  /// `rule.shape`. A kernel that takes the index as it lies moves whole rows instead of elements.
  bool index_is_broadcast = false;

  /// `bases` and `slice` start as single elements, for the operator to fill.
  Lookup(const char* op, const TensorLayout& index, const char* table_name,
         const TensorLayout& table, int first_axis, int arity, Bounds bounds)
      : rule{.op = op,
             .name = "index",
             .shape = index.shape(),
             .bounds = bounds,
             .target_dtype = table.dtype(),
             .target = table_name,
             .target_shape = table.shape(),
             .first_axis = first_axis,
             .arity = arity},
        strides(table.strides().from(first_axis).first(arity)),
        element_size(table.element_size()),
        tuples(arity > 0 ? index.numel() / arity : 0) {}

  int64_t count() const { return bases.size; }
  int64_t index_size() const { return tuples * rule.arity; }
  bool index_repeats() const { return rule.arity > 0 && tuples < count(); }
  /// The elements that are copied.
  int64_t moved() const { return bases.size * slice.size; }
};

/// The `declines` of a kernel that takes the index as it lies. `kDeclines` are its other reasons.
template <class Problem, auto... kDeclines>
const char* unless_index_is_broadcast(const Problem& lookup,
                                      [[maybe_unused]] const Device& device) {
  const char* reason =
      lookup.index_is_broadcast ? nullptr : "it is for an index whose last axes are broadcast";
  ((reason = reason != nullptr ? reason : kDeclines(lookup, device)), ...);
  return reason;
}

}  // namespace tenon::detail
