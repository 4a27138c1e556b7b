#pragma once

#include <optional>

#include "common/plans/gather_form.h"
#include "naive/elements.h"

// For an element `at` of a gather's result, or of a scatter's updates, `picked` gives the element
// of the table that goes with it, unless its index points outside.

namespace tenon::detail::naive {

/// Appends a coordinate for the next axis of the table, and returns whether it is inside.
inline bool push_coordinate(Dims& in_table, const IndexRule& rule, int64_t value) {
  const int64_t extent = rule.target_shape[in_table.size()];
  in_table.push_back(wrapped(value, extent, rule.bounds));
  return is_inside(in_table.back(), extent);
}

inline std::optional<Dims> picked(const GatherND& /*form*/, const IndexRule& rule,
                                  const ConstTensorND& index, const Dims& at) {
  const int tuple_axes = index.layout.rank() - 1;
  Dims in_table(at.first(rule.first_axis));
  for (int64_t j = 0; j < rule.arity; ++j) {
    Dims in_index(at.first(tuple_axes));
    in_index.push_back(j);
    if (!push_coordinate(in_table, rule, load_index(index, in_index))) return std::nullopt;
  }
  return in_table.append(at.from(tuple_axes));
}

inline std::optional<Dims> picked(const Gather& /*form*/, const IndexRule& rule,
                                  const ConstTensorND& index, const Dims& at) {
  const Dims in_index(at.from(rule.first_axis).first(index.layout.rank()));
  Dims in_table(at.first(rule.first_axis));
  if (!push_coordinate(in_table, rule, load_index(index, in_index))) return std::nullopt;
  return in_table.append(at.from(rule.first_axis + in_index.size()));
}

inline std::optional<Dims> picked(const GatherElements& /*form*/, const IndexRule& rule,
                                  const ConstTensorND& index, const Dims& at) {
  Dims in_table(at.first(rule.first_axis));
  if (!push_coordinate(in_table, rule, load_index(index, at))) return std::nullopt;
  return in_table.append(at.from(rule.first_axis + 1));
}

}  // namespace tenon::detail::naive
