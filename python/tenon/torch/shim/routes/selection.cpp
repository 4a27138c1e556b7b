// Routes for sorting, searching and scanning, and for the operators whose result has a size that
// depends on the data.

#include "../routes.h"

namespace tenon::shim::selection {
namespace {

Result<TwoTensors> sort_stably(const Call& call, const Tensor& x, std::optional<bool> /*stable*/,
                               int64_t dim, bool descending) {
  const std::optional<int> axis = axis_of(x, dim);
  if (!axis) return Decline::arguments;
  const auto result = [&](size_t i, ScalarType dtype) {
    if (call.destination(i) != nullptr || !x.is_non_overlapping_and_dense())
      return call.result(x.sizes(), dtype, at::MemoryFormat::Contiguous, i);
    return at::empty_strided(x.sizes(), x.strides(), x.options().dtype(dtype));
  };
  // PyTorch orders the axes of these results by the strides of x, even where x has gaps.
  if (!x.is_non_overlapping_and_dense() && !std::ranges::is_sorted(x.strides(), std::greater()))
    return Decline::tensor;
  const Tensor values = result(0, x.scalar_type()), index = result(1, at::kLong);
  call.run(Sort{*axis, descending}, {input(x)}, {output(values), output(index)});
  return TwoTensors(values, index);
}

Result<TwoTensors> sort_anyhow(const Call& call, const Tensor& x, int64_t dim, bool descending) {
  return sort_stably(call, x, true, dim, descending);
}

Result<TwoTensors> top_k(const Call& call, const Tensor& x, int64_t k, int64_t dim, bool largest,
                         bool /*sorted*/) {
  const std::optional<int> axis = axis_of(x, dim);
  if (!axis || k < 0 || k > x.size(*axis)) return Decline::arguments;
  if (x.scalar_type() == at::kBool) return Decline::dtype;
  const at::DimVector shape = resized(x, *axis, k);
  const Tensor values = call.result(shape, x.scalar_type());
  const Tensor index = call.second_result(shape, at::kLong);
  call.run(TopK{k, *axis, largest}, {input(x)}, {output(values), output(index)});
  return TwoTensors(values, index);
}

/// `Find` is Argmax or Argmin.
template <class Find>
Result<Tensor> position_of(const Call& call, const Tensor& x, std::optional<int64_t> dim,
                           bool keepdims) {
  if (x.scalar_type() == at::kBool) return Decline::dtype;
  if (!dim) {
    const Tensor flat = x.reshape({-1});
    Tensor index = call.result(at::DimVector(keepdims ? x.dim() : 0, 1), at::kLong);
    call.run(Find{0}, {input(flat)}, {output(index).reshape({})});
    return index;
  }
  const std::optional<int> axis = axis_of(x, *dim);
  if (!axis) return Decline::arguments;
  const auto extent = keepdims ? std::optional<int64_t>(1) : std::nullopt;
  Tensor index = call.result(resized(x, *axis, extent), at::kLong);
  call.run(Find{*axis, keepdims}, {input(x)}, {output(index)});
  return index;
}

template <class Find>
Result<TwoTensors> value_and_position(const Call& call, const Tensor& x, int64_t dim,
                                      bool keepdims) {
  const std::optional<int> axis = axis_of(x, dim);
  if (!axis) return Decline::arguments;
  if (x.scalar_type() == at::kBool) return Decline::dtype;
  const at::DimVector kept = resized(x, *axis, 1);
  const at::DimVector shape = keepdims ? kept : resized(x, *axis, {});
  const Tensor values = call.result(shape, x.scalar_type());
  const Tensor index = call.second_result(shape, at::kLong);
  if (values.is_alias_of(x) || index.is_alias_of(x)) return Decline::tensor;
  const TensorND positions = output(index).reshape(dims(kept));
  call.run(Find{*axis, true}, {input(x)}, {positions});
  call.run(GatherElements{*axis}, {input(x), positions}, {output(values).reshape(dims(kept))});
  return TwoTensors(values, index);
}

/// `Scan` is Cumsum or Cumprod.
template <class Scan>
Result<Tensor> running_total(const Call& call, const Tensor& x, int64_t dim,
                             std::optional<ScalarType> asked) {
  const std::optional<int> axis = axis_of(x, dim);
  if (!axis) return Decline::arguments;
  const ScalarType dtype = x.is_floating_point() ? x.scalar_type() : at::kLong;
  if (asked.value_or(dtype) != dtype) return Decline::dtype;
  Tensor result = call.result(x.sizes(), dtype);
  call.run(Scan{*axis}, {input(x)}, {output(result)});
  return result;
}

Result<Tensor> running_product(const Call& call, const Tensor& x, int64_t dim,
                               std::optional<ScalarType> asked) {
  // PyTorch shares out a few lines that lie side by side, where Tenon gives them all to one thread.
  constexpr int64_t kFewLines = 8;
  const std::optional<int> axis = axis_of(x, dim);
  if (!call.always() && axis && x.is_cpu() && x.stride(*axis) > 1 &&
      x.numel() <= kFewLines * x.size(*axis))
    return Decline::slower;
  return running_total<Cumprod>(call, x, dim, asked);
}

int64_t count_of_nonzeros(const Call& call, const ConstTensorND& x) {
  const Tensor count = call.empty({}, at::kLong);
  call.run(CountNonZero{}, {x}, {output(count)});
  return count.item<int64_t>();
}

Result<Tensor> nonzero(const Call& call, const Tensor& x) {
  if (x.dim() == 0) return Decline::tensor;
  const int64_t count = count_of_nonzeros(call, input(x));
  // PyTorch gives a new result with each axis's coordinates together.
  const bool is_new = call.destination() == nullptr || call.destination()->numel() == 0;
  Tensor index = call.result({count, x.dim()}, at::kLong);
  if (is_new) index.as_strided_({count, x.dim()}, {1, count});
  const Tensor total = call.empty({}, at::kLong);
  call.run(NonZero{.capacity = count}, {input(x)}, {output(index).permute({1, 0}), output(total)});
  return index;
}

Result<Tensor> masked_select(const Call& call, const Tensor& x, const Tensor& mask) {
  if (mask.scalar_type() != at::kBool) return Decline::dtype;
  if (!at::is_expandable_to(mask.sizes(), x.sizes())) return Decline::arguments;
  const int64_t count = count_of_nonzeros(call, input(mask).broadcast(dims(x.sizes())));
  Tensor values = call.result(count, x.scalar_type());
  const Tensor total = call.empty({}, at::kLong);
  call.run(CondTake{.capacity = count}, {input(x), input(mask)},
           {.values = output(values), .count = output(total)});
  return values;
}

Result<ThreeTensors> unique_values(const Call& call, const Tensor& x, bool /*sorted*/,
                                   bool wants_inverse, bool wants_counts) {
  // PyTorch keeps each NaN as a value of its own, and Tenon takes them all as one.
  if (x.is_floating_point() && x.isnan().any().item<bool>()) return Decline::arguments;
  if (x.scalar_type() == at::kBool || !x.is_cpu()) return Decline::dtype;
  const Tensor values = call.empty(x.numel(), x.scalar_type());
  const Tensor inverse = call.empty(x.sizes(), at::kLong);
  const Tensor counts = call.empty(x.numel(), at::kLong), total = call.empty({}, at::kLong);
  call.run(Unique{}, {input(x)},
           {output(values), output(inverse).reshape({x.numel()}), output(counts), output(total)});
  const auto found = [&](const Tensor& all) { return all.narrow(0, 0, total.item<int64_t>()); };
  return ThreeTensors(found(values).clone(), wants_inverse ? inverse : call.empty(0, at::kLong),
                      wants_counts ? found(counts).clone() : call.empty(0, at::kLong));
}

Result<Tensor> count_in_bins(const Call& call, const Tensor& index, const Tensor& weights,
                             int64_t least_bins) {
  const ScalarType dtype = weights.defined() ? weights.scalar_type() : at::kLong;
  if (weights.defined() && dtype != at::kFloat && dtype != at::kDouble) return Decline::dtype;
  if (index.scalar_type() != at::kLong && index.scalar_type() != at::kInt) return Decline::dtype;
  if (index.dim() != 1 || least_bins < 0) return Decline::arguments;
  const auto largest = index.max().item<int64_t>();
  if (largest == INT64_MAX) return Decline::arguments;
  const int64_t bins = std::max(largest + 1, least_bins);
  Tensor result = call.result(bins, dtype);
  call.run(Bincount{bins}, {input(index), optional_input(weights)}, {output(result)});
  return result;
}

}  // namespace

void add_routes(Table& table) {
  constexpr Rule kRule = rules::kSelection;
  table.add<sort_stably, ops::sort_stable, ops::sort_values_stable>(kRule);
  table.add<sort_anyhow, ops::sort, ops::sort_values>(kRule);
  table.add<top_k, ops::topk, ops::topk_values>(kRule);
  table.add<position_of<Argmax>, ops::argmax, ops::argmax_out>(kRule);
  table.add<position_of<Argmin>, ops::argmin, ops::argmin_out>(kRule);
  table.add<value_and_position<Argmax>, ops::max_dim, ops::max_dim_max>(kRule);
  table.add<value_and_position<Argmin>, ops::min_dim, ops::min_dim_min>(kRule);
  table.add<running_total<Cumsum>, ops::cumsum, ops::cumsum_, ops::cumsum_out>(rules::kScan);
  table.add<running_product, ops::cumprod, ops::cumprod_, ops::cumprod_out>(rules::kScan);
  table.add<nonzero, ops::nonzero, ops::nonzero_out>(kRule);
  table.add<masked_select, ops::masked_select, ops::masked_select_out>(kRule);
  table.add<unique_values, ops::_unique2>(kRule);
  table.add<count_in_bins, ops::bincount>(kRule);
}

}  // namespace tenon::shim::selection
