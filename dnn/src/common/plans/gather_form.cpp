#include "common/plans/gather_form.h"

#include "common/dispatch/rules.h"

namespace tenon::detail {
namespace {

void require_gathered_rank(size_t rank, Table table, const TensorLayout& index, const char* name) {
  require(rank <= kMaxRank, "{} {} and index {} give {} rank {}, which exceeds the limit of {}",
          table.name, table.layout, index, name, rank, kMaxRank);
}

void add_slice_axes(Lookup& lookup, const TensorLayout& table) {
  for (int axis = lookup.rule.first_axis + lookup.rule.arity; axis < table.rank(); ++axis) {
    lookup.slice.push(table.shape()[axis], table.strides()[axis]);
  }
}

/// The same layout with an extent of 1 from `first` on.
TensorLayout collapsed_from(int first, const TensorLayout& index) {
  Shape shape = index.shape();
  std::fill(shape.begin() + first, shape.end(), 1);
  return {shape, index.strides(), index.dtype()};
}

/// Where the last axes of an index start that are broadcast, and that follow the indexed one. It is
/// the rank if there are none, or if the rest of the index is not contiguous.
int first_broadcast_axis(const TensorLayout& index, int indexed) {
  if (index.is_contiguous() || index.empty()) return index.rank();
  int first = index.rank();
  while (first > indexed + 1 && (index.strides()[first - 1] == 0 || index.shape()[first - 1] == 1))
    --first;
  return collapsed_from(first, index).is_contiguous() ? first : index.rank();
}

}  // namespace

Shape gathered_shape(const GatherND& form, Table table, const TensorLayout& index,
                     const char* name) {
  const TensorLayout& src = table.layout;
  const int batch = form.batch_dims;
  require_index_dtype("index", index);
  require(index.rank() >= 1, "index {} needs a last axis to hold the coordinates", index);
  require(batch >= 0 && batch < index.rank() && batch <= src.rank(),
          "batch_dims = {} must be from 0 to {} for {} {} and index {}", batch,
          std::min(index.rank() - 1, src.rank()), table.name, src, index);
  for (int axis = 0; axis < batch; ++axis) {
    require(src.shape()[axis] == index.shape()[axis], "{} {} and index {} differ on batch axis {}",
            table.name, src, index, axis);
  }
  const int64_t arity = index.shape().back();
  require(arity <= src.rank() - batch,
          "index {} holds {} coordinates, but {} {} has {} axes after its {} batch axes", index,
          arity, table.name, src, src.rank() - batch, batch);

  const auto tuples = index.shape().first(index.rank() - 1);
  const auto slice = src.shape().from(batch + static_cast<int>(arity));
  require_gathered_rank(tuples.size() + slice.size(), table, index, name);
  return Shape(tuples).append(slice);
}

Shape gathered_shape(const Gather& form, Table table, const TensorLayout& index, const char* name) {
  const Shape& shape = table.layout.shape();
  const int axis = resolve_axis(form.axis, table.name, table.layout);
  require_index_dtype("index", index);
  require_gathered_rank(shape.size() - 1 + index.rank(), table, index, name);
  return Shape(shape.first(axis)).append(index.shape().from(0)).append(shape.from(axis + 1));
}

Shape gathered_shape(const GatherElements& form, Table table, const TensorLayout& index,
                     const char* /*name*/) {
  const int indexed = resolve_axis(form.axis, table.name, table.layout);
  require_index_dtype("index", index);
  require(index.rank() == table.layout.rank(), "index {} must have the rank of {} {}", index,
          table.name, table.layout);
  for (int axis = 0; axis < index.rank(); ++axis) {
    require(axis == indexed || index.shape()[axis] <= table.layout.shape()[axis],
            "index {} is larger than {} {} on axis {}", index, table.name, table.layout, axis);
  }
  return index.shape();
}

Lookup make_lookup(const char* op, const GatherND& form, Table table, const TensorLayout& index) {
  Lookup lookup(op, index, table.name, table.layout, form.batch_dims,
                static_cast<int>(index.shape().back()), form.bounds);
  for (int axis = 0; axis < index.rank() - 1; ++axis) {
    lookup.bases.push(index.shape()[axis],
                      axis < form.batch_dims ? table.layout.strides()[axis] : 0);
    if (axis < form.batch_dims) lookup.batches = lookup.count();
  }
  add_slice_axes(lookup, table.layout);
  return lookup;
}

Lookup make_lookup(const char* op, const Gather& form, Table table, const TensorLayout& index) {
  const int indexed = resolve_axis(form.axis, table.name, table.layout);
  Lookup lookup(op, index, table.name, table.layout, indexed, 1, form.bounds);
  for (int axis = 0; axis < indexed; ++axis) {
    lookup.bases.push(table.layout.shape()[axis], table.layout.strides()[axis]);
  }
  lookup.batches = lookup.count();
  lookup.bases.push(index.numel(), 0);
  add_slice_axes(lookup, table.layout);
  return lookup;
}

Lookup make_lookup(const char* op, const GatherElements& form, Table table,
                   const TensorLayout& index) {
  const int indexed = resolve_axis(form.axis, table.name, table.layout);
  const int kept = first_broadcast_axis(index, indexed);
  const TensorLayout tuples = kept < index.rank() ? collapsed_from(kept, index) : index;
  Lookup lookup(op, tuples, table.name, table.layout, indexed, 1, form.bounds);
  lookup.index_is_broadcast = kept < index.rank();
  for (int axis = 0; axis < index.rank(); ++axis) {
    if (axis == indexed) lookup.batches = lookup.count();
    (axis < kept ? lookup.bases : lookup.slice)
        .push(index.shape()[axis], axis == indexed ? 0 : table.layout.strides()[axis]);
  }
  return lookup;
}

}  // namespace tenon::detail
