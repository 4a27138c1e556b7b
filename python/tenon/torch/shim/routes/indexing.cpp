// Routes for gathers and scatters. After a bad index Tenon has applied no update, so PyTorch's own
// kernel can then run on the same arguments, and raises its own exception.

#include "../routes.h"

namespace tenon::shim::indexing {
namespace {

using IndexList = c10::List<std::optional<Tensor>>;

bool is_index(const Tensor& x) {
  return x.scalar_type() == at::kLong || x.scalar_type() == at::kInt;
}

/// The shape of `x` with the axes of `index` in place of `count` of its own.
at::DimVector gathered_shape(const Tensor& x, int axis, int count, IntArrayRef index) {
  at::DimVector shape(x.sizes().slice(0, axis));
  shape.append(index.begin(), index.end());
  shape.append(x.sizes().begin() + axis + count, x.sizes().end());
  return shape;
}

/// A gather from a large tensor may still be small.
bool moves_too_little(const Call& call, IntArrayRef shape) {
  return !call.always() && c10::multiply_integers(shape) < rules::kIndexing.cpu;
}

Result<Tensor> select_slices(const Call& call, const Tensor& x, int64_t dim, const Tensor& index) {
  const std::optional<int> axis = axis_of(x, dim);
  if (!axis || index.dim() != 1) return Decline::arguments;
  const at::DimVector shape = resized(x, *axis, index.numel());
  // Along the contiguous axis of a matrix, both sides move one element at a time.
  const bool picks_columns = x.dim() > 1 && *axis > 0 && x.stride(*axis) == 1;
  if (moves_too_little(call, shape) || (picks_columns && !call.always())) return Decline::slower;
  Tensor result = call.result(shape, x.scalar_type());
  call.run(Gather{*axis, Bounds::strict}, {input(x), input(index)}, {output(result)});
  return result;
}

Result<Tensor> gather_elements(const Call& call, const Tensor& x, int64_t dim, const Tensor& index,
                               bool /*sparse_grad*/) {
  const std::optional<int> axis = axis_of(x, dim);
  if (!axis) return Decline::arguments;
  const bool has_short_rows = index.dim() > 1 && index.size(-1) < 8 && index.stride(-1) != 0;
  if (moves_too_little(call, index.sizes()) || (has_short_rows && !call.always()))
    return Decline::slower;
  Tensor result = call.result(index.sizes(), x.scalar_type());
  call.run(GatherElements{*axis, Bounds::strict}, {input(x), input(index)}, {output(result)});
  return result;
}

Result<Tensor> take_flat(const Call& call, const Tensor& x, const Tensor& index) {
  if (index.scalar_type() != at::kLong) return Decline::dtype;
  if (!x.is_contiguous()) return Decline::tensor;
  if (moves_too_little(call, index.sizes())) return Decline::slower;
  Tensor result = call.result(index.sizes(), x.scalar_type());
  call.run(Gather{}, {input(x).reshape({x.numel()}), input(index)}, {output(result)});
  return result;
}

/// Advanced indexing that Tenon can do: by one tensor on any axis, or by several on the first axes.
struct Subscripts {
  int axis = 0, count = 0;
  std::array<Tensor, kMaxRank> tensors;

  static std::optional<Subscripts> of(const Tensor& x, const IndexList& list) {
    if (std::ssize(list) > x.dim()) return {};
    Subscripts found;
    for (int i = 0; i < std::ssize(list); ++i) {
      const Tensor index = list.get(i).value_or(Tensor());
      if (!index.defined()) continue;
      if (found.count == 0) found.axis = i;
      const bool is_next = found.count == 0 || (found.axis == 0 && i == found.count &&
                                                index.sizes() == found.tensors[0].sizes());
      if (!is_next || !is_index(index) || index.dim() == 0 || !index.is_contiguous()) return {};
      found.tensors[found.count++] = index;
    }
    return found.count > 0 ? std::optional(found) : std::nullopt;
  }

  at::DimVector shape_from(const Tensor& x) const {
    return gathered_shape(x, axis, count, tensors[0].sizes());
  }
  /// The coordinates side by side, as GatherND takes them.
  Tensor stacked() const { return at::stack(at::TensorList(tensors.data(), count), -1); }
};

Result<Tensor> index_by_tensors(const Call& call, const Tensor& x, const IndexList& list) {
  const std::optional<Subscripts> subscripts = Subscripts::of(x, list);
  if (!subscripts) return Decline::arguments;
  // The result of any other follows the order of its axes in memory.
  if (!std::ranges::is_sorted(x.strides(), std::greater())) return Decline::tensor;
  const at::DimVector shape = subscripts->shape_from(x);
  if (moves_too_little(call, shape)) return Decline::slower;
  Tensor result = call.result(shape, x.scalar_type());
  if (subscripts->count == 1) {
    call.run(Gather{subscripts->axis}, {input(x), input(subscripts->tensors[0])}, {output(result)});
  } else {
    call.run(GatherND{}, {input(x), input(subscripts->stacked())}, {output(result)});
  }
  return result;
}

Result<Tensor> put_by_tensors(const Call& call, const Tensor& x, const IndexList& list,
                              const Tensor& values, bool accumulate, bool /*unsafe*/) {
  const std::optional<Subscripts> subscripts = Subscripts::of(x, list);
  if (!subscripts) return Decline::arguments;
  if (!have_one_dtype(x, values)) return Decline::dtype;
  const at::DimVector shape = subscripts->shape_from(x);
  if (!at::is_expandable_to(values.sizes(), shape)) return Decline::arguments;
  if (values.device() != x.device()) return Decline::tensor;
  if (moves_too_little(call, shape)) return Decline::slower;
  const Reduction reduction = accumulate ? Reduction::add : Reduction::none;
  const ConstTensorND updates = input(values).broadcast(dims(shape));
  if (subscripts->count == 1) {
    call.run(Scatter{subscripts->axis, reduction},
             {input(x), input(subscripts->tensors[0]), updates}, {output(x)});
  } else {
    call.run(ScatterND{0, reduction}, {input(x), input(subscripts->stacked()), updates},
             {output(x)});
  }
  return x;
}

/// How a scatter combines its updates.
struct Combining {
  Reduction reduction = Reduction::none;
  bool includes_self = true;  ///< If not, an element that gets any update loses its own value.
};

std::optional<Combining> combining_named(std::string_view name, bool includes_self) {
  if (name == "sum") return Combining{Reduction::add, includes_self};
  if (name == "prod") return Combining{Reduction::mul, includes_self};
  if (name == "mean" && includes_self) return Combining{Reduction::mean};
  if (name == "amax") return Combining{Reduction::max, includes_self};
  if (name == "amin") return Combining{Reduction::min, includes_self};
  return {};
}

/// A tensor that holds one element. Nothing if the value does not fit the dtype of `like`.
std::optional<Tensor> element_like(const Call& call, const Tensor& like, const at::Scalar& value) {
  const std::optional<Scalar> element = constant_in(like.scalar_type(), value);
  if (!element) return {};
  Tensor tensor = call.empty({}, like.scalar_type());
  call.run(Fill{*element}, {}, {output(tensor)});
  return tensor;
}

/// `Op` is Scatter or ScatterElements.
template <class Op>
Result<Tensor> scatter_into(const Call& call, const Tensor& x, int axis, const Tensor& index,
                            const ConstTensorND& updates, Combining how,
                            Bounds bounds = Bounds::strict) {
  if (call.is_in_place() && !call.always() && updates.layout.numel() < rules::kIndexing.cpu)
    return Decline::slower;
  Tensor result = call.result(x.sizes(), x.scalar_type());
  ConstTensorND data = input(x);
  if (!how.includes_self) {
    // First put there what does not change the outcome: 0, 1, or any one of the updates.
    const bool is_sum = how.reduction == Reduction::add;
    const std::optional<Tensor> neutral = is_sum || how.reduction == Reduction::mul
                                              ? element_like(call, x, is_sum ? 0 : 1)
                                              : std::nullopt;
    const ConstTensorND first =
        neutral ? input(*neutral).broadcast(updates.layout.shape()) : updates;
    call.run(Op{axis, Reduction::none, bounds}, {data, input(index), first}, {output(result)});
    data = input(result);
  }
  call.run(Op{axis, how.reduction, bounds}, {data, input(index), updates}, {output(result)});
  return result;
}

Result<Tensor> update_slices(const Call& call, const Tensor& x, int64_t dim, const Tensor& index,
                             const Tensor& source, std::optional<Combining> how) {
  const std::optional<int> axis = axis_of(x, dim);
  if (!axis || !how || index.dim() != 1) return Decline::arguments;
  if (!have_one_dtype(x, source)) return Decline::dtype;
  if (source.is_alias_of(x)) return Decline::tensor;
  return scatter_into<Scatter>(call, x, *axis, index, input(source), *how);
}

Result<Tensor> add_slices(const Call& call, const Tensor& x, int64_t dim, const Tensor& index,
                          const Tensor& source, const at::Scalar& alpha) {
  if (!alpha.equal(1) && !(alpha.isBoolean() && alpha.toBool())) return Decline::arguments;
  return update_slices(call, x, dim, index, source, Combining{Reduction::add});
}

Result<Tensor> copy_slices(const Call& call, const Tensor& x, int64_t dim, const Tensor& index,
                           const Tensor& source) {
  if (index.scalar_type() != at::kLong) return Decline::dtype;
  return update_slices(call, x, dim, index, source, Combining{});
}

Result<Tensor> reduce_slices(const Call& call, const Tensor& x, int64_t dim, const Tensor& index,
                             const Tensor& source, std::string_view name, bool includes_self) {
  if (name == "sum") return Decline::arguments;
  if (x.scalar_type() == at::kBool) return Decline::dtype;
  return update_slices(call, x, dim, index, source, combining_named(name, includes_self));
}

Result<Tensor> fill_slices(const Call& call, const Tensor& x, int64_t dim, const Tensor& index,
                           const at::Scalar& value) {
  const std::optional<int> axis = axis_of(x, dim);
  if (!axis || index.dim() != 1 || index.scalar_type() != at::kLong) return Decline::arguments;
  const std::optional<Tensor> element = element_like(call, x, value);
  if (!element) return Decline::arguments;
  const ConstTensorND updates = input(*element).broadcast(dims(resized(x, *axis, index.numel())));
  return scatter_into<Scatter>(call, x, *axis, index, updates, {}, Bounds::wrap);
}

Result<Tensor> update_elements(const Call& call, const Tensor& x, int64_t dim, const Tensor& index,
                               const Tensor& source, std::optional<Combining> how) {
  const std::optional<int> axis = axis_of(x, dim);
  if (!axis || !how || source.dim() != index.dim() || index.dim() == 0) return Decline::arguments;
  if (!have_one_dtype(x, source)) return Decline::dtype;
  if (source.is_alias_of(x)) return Decline::tensor;
  // Tenon sums 16-bit updates in f32, which costs more unless whole rows share an index.
  if (!call.always() && c10::isReducedFloatingType(x.scalar_type()) && index.stride(-1) != 0)
    return Decline::slower;
  // PyTorch lets the source be larger than the index.
  if (!std::ranges::equal(index.sizes(), source.sizes(), std::less_equal()))
    return Decline::arguments;
  const ConstTensorND whole = input(source);
  const TensorLayout used(dims(index.sizes()), whole.layout.strides(), whole.layout.dtype());
  return scatter_into<ScatterElements>(call, x, *axis, index, {whole.data, used}, *how);
}

template <Reduction kReduction>
Result<Tensor> scatter_elements(const Call& call, const Tensor& x, int64_t dim, const Tensor& index,
                                const Tensor& source) {
  return update_elements(call, x, dim, index, source, Combining{kReduction});
}

Result<Tensor> reduce_elements(const Call& call, const Tensor& x, int64_t dim, const Tensor& index,
                               const Tensor& source, std::string_view name, bool includes_self) {
  return update_elements(call, x, dim, index, source, combining_named(name, includes_self));
}

Result<Tensor> fill_elements(const Call& call, const Tensor& x, int64_t dim, const Tensor& index,
                             const at::Scalar& value) {
  const std::optional<Tensor> element = element_like(call, x, value);
  if (!element) return Decline::arguments;
  return update_elements(call, x, dim, index, element->expand(index.sizes()), Combining{});
}

}  // namespace

void add_routes(Table& table) {
  constexpr Rule kRule = rules::kIndexing;
  table.add<select_slices, ops::index_select, ops::index_select_out>(kRule);
  table.add<gather_elements, ops::gather, ops::gather_out>(kRule);
  table.add<take_flat, ops::take, ops::take_out>(kRule);
  table.add<index_by_tensors, ops::index_Tensor, ops::index_Tensor_out>(kRule);
  table.add<put_by_tensors, ops::_index_put_impl_>(kRule);
  table.add<add_slices, ops::index_add, ops::index_add_, ops::index_add_out>(kRule);
  table.add<copy_slices, ops::index_copy, ops::index_copy_, ops::index_copy_out>(kRule);
  table.add<reduce_slices, ops::index_reduce, ops::index_reduce_, ops::index_reduce_out>(kRule);
  table.add<fill_slices, ops::index_fill__int_Scalar>(kRule);
  table.add<scatter_elements<Reduction::none>, ops::scatter_src, ops::scatter__src,
            ops::scatter_src_out>(kRule);
  table.add<scatter_elements<Reduction::add>, ops::scatter_add, ops::scatter_add_,
            ops::scatter_add_out>(kRule);
  table.add<reduce_elements, ops::scatter_reduce_two, ops::scatter_reduce__two,
            ops::scatter_reduce_two_out>(kRule);
  table.add<fill_elements, ops::scatter_value, ops::scatter__value, ops::scatter_value_out>(kRule);
}

}  // namespace tenon::shim::indexing
