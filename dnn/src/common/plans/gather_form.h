#pragma once

#include "common/plans/lookup.h"
#include "tenon/ops/gather.h"
#include "tenon/ops/gather_nd.h"

// GatherND, Gather and GatherElements are three ways in which an index names slices of a table.
// These functions check the arguments of each, and reduce it to a Lookup, which is all that kernels
// see. A scatter names its slices as the matching gather does, so it uses the same functions.

namespace tenon::detail {

/// The tensor that is indexed.
struct Table {
  const char* name;
  const TensorLayout& layout;
};

/// Checks the arguments, and returns the shape of all the slices together: that of a gather's
/// output, or of a scatter's updates. `name` is that tensor's, for messages.
Shape gathered_shape(const GatherND& form, Table table, const TensorLayout& index,
                     const char* name);
Shape gathered_shape(const Gather& form, Table table, const TensorLayout& index, const char* name);
Shape gathered_shape(const GatherElements& form, Table table, const TensorLayout& index,
                     const char* name);

/// The Lookup for arguments that `gathered_shape` has accepted.
Lookup make_lookup(const char* op, const GatherND& form, Table table, const TensorLayout& index);
Lookup make_lookup(const char* op, const Gather& form, Table table, const TensorLayout& index);
Lookup make_lookup(const char* op, const GatherElements& form, Table table,
                   const TensorLayout& index);

}  // namespace tenon::detail
