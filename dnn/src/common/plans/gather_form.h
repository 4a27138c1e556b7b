#pragma once

#include "common/plans/lookup.h"
#include "tenon/ops/gather.h"
#include "tenon/ops/gather_nd.h"

// The three ways in which an index names slices of a table. A scatter is analysed as its gather.

namespace tenon::detail {

/// The tensor that is indexed.
struct Table {
  const char* name;
  const TensorLayout& layout;
};

/// Checks the arguments, and returns the shape of the slices together, which `name` has.
Shape gathered_shape(const GatherND& form, Table table, const TensorLayout& index,
                     const char* name);
Shape gathered_shape(const Gather& form, Table table, const TensorLayout& index, const char* name);
Shape gathered_shape(const GatherElements& form, Table table, const TensorLayout& index,
                     const char* name);

/// For arguments that have passed that.
Lookup make_lookup(const char* op, const GatherND& form, Table table, const TensorLayout& index);
Lookup make_lookup(const char* op, const Gather& form, Table table, const TensorLayout& index);
Lookup make_lookup(const char* op, const GatherElements& form, Table table,
                   const TensorLayout& index);

}  // namespace tenon::detail
