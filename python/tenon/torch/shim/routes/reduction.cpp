// Routes for reductions.

#include "../routes.h"

namespace tenon::shim::reduction {
namespace {

using Mode = Reduce::Mode;
using OptionalDtype = std::optional<ScalarType>;

/// The axes that a call reduces, and the shape of its result.
struct Reduced {
  Axes axes;
  bool keepdims;
  at::DimVector shape;
};

/// The ways in which ATen names the axes. An empty list stands for all of them.
class Dimensions {
 public:
  Dimensions() = default;
  Dimensions(int64_t dim) : list_{dim} {}
  Dimensions(IntArrayRef list) : list_(list) {}
  Dimensions(const at::OptionalIntArrayRef& list) : list_(list.value_or(IntArrayRef())) {}

  /// Nothing if an axis is missing or named twice.
  std::optional<Reduced> of(const Tensor& x, bool keepdims) const {
    std::bitset<kMaxRank> named;
    for (const int64_t dim : list_) {
      const std::optional<int> axis = axis_of(x, dim);
      if (!axis || named[*axis]) return {};
      named.set(*axis);
    }
    Reduced reduced{list_.empty() ? Axes::all() : Axes(dims(list_)), keepdims, {}};
    for (int axis = 0; axis < x.dim(); ++axis) {
      const bool stays = !list_.empty() && !named[axis];
      if (stays || keepdims) reduced.shape.push_back(stays ? x.size(axis) : 1);
    }
    return reduced;
  }

  /// How many neighbours in the memory of a dense tensor are all reduced together, or all apart.
  int64_t innermost_run(const Tensor& x) const {
    std::array<int64_t, 2> least_stride = {x.numel(), x.numel()};  // Of kept and of reduced axes.
    for (int64_t axis = 0; axis < x.dim(); ++axis) {
      const auto is_it = [&](int64_t dim) { return dim == axis || dim == axis - x.dim(); };
      int64_t& least = least_stride[list_.empty() || std::ranges::any_of(list_, is_it) ? 1 : 0];
      if (x.size(axis) > 1) least = std::min(least, x.stride(axis));
    }
    return std::ranges::max(least_stride);
  }

 private:
  at::DimVector list_;
};

/// PyTorch adds up long runs of f32 or f64 with whole vectors, as Tenon does.
bool pytorch_sums_as_fast(const Call& call, const Tensor& x, const Dimensions& dimensions) {
  constexpr int64_t kLongRun = 64;
  const bool is_wide = x.scalar_type() == at::kFloat || x.scalar_type() == at::kDouble;
  return !call.always() && is_wide && x.is_non_overlapping_and_dense() &&
         dimensions.innermost_run(x) >= kLongRun;
}

Result<Tensor> reduce(const Call& call, Mode mode, const Tensor& x, const Dimensions& dimensions,
                      bool keepdims, ScalarType dtype, size_t which_result = 0) {
  const std::optional<Reduced> reduced = dimensions.of(x, keepdims);
  if (!reduced) return Decline::arguments;
  const Tensor* given = call.destination(which_result);
  if (given != nullptr && given->scalar_type() != dtype) return Decline::dtype;
  Tensor result = call.result(reduced->shape, dtype, at::MemoryFormat::Contiguous, which_result);
  call.run(Reduce{mode, reduced->axes, keepdims}, {input(x)}, {output(result)});
  return result;
}

/// Sums, means and products, which take a dtype to compute in.
template <Mode kMode>
Result<Tensor> accumulate(const Call& call, const Tensor& x, const Dimensions& dimensions,
                          bool keepdims, OptionalDtype asked) {
  const ScalarType usual = x.is_floating_point() ? x.scalar_type() : at::kLong;
  const ScalarType dtype = asked.value_or(usual);
  if (dtype != usual && (dtype != at::kFloat || !c10::isReducedFloatingType(usual)))
    return Decline::dtype;
  if (kMode == Mode::mean && !x.is_floating_point()) return Decline::dtype;
  if (kMode != Mode::product && pytorch_sums_as_fast(call, x, dimensions)) return Decline::slower;
  return reduce(call, kMode, x, dimensions, keepdims, dtype);
}

template <Mode kMode>
Result<Tensor> accumulate_all(const Call& call, const Tensor& x, OptionalDtype asked) {
  return accumulate<kMode>(call, x, {}, false, asked);
}

template <Mode kMode>
Result<Tensor> extreme(const Call& call, const Tensor& x, const Dimensions& dimensions,
                       bool keepdims) {
  return reduce(call, kMode, x, dimensions, keepdims, x.scalar_type());
}

template <Mode kMode>
Result<Tensor> extreme_of_all(const Call& call, const Tensor& x) {
  return extreme<kMode>(call, x, {}, false);
}

template <Mode kMode>
Result<Tensor> truth(const Call& call, const Tensor& x, const Dimensions& dimensions,
                     bool keepdims) {
  if (x.scalar_type() == at::kByte) return Decline::dtype;  // PyTorch gives bytes for bytes.
  return reduce(call, kMode, x, dimensions, keepdims, at::kBool);
}

template <Mode kMode>
Result<Tensor> truth_of_all(const Call& call, const Tensor& x) {
  return truth<kMode>(call, x, {}, false);
}

template <Mode kMode>
Result<Tensor> truth_over_list(const Call& call, const Tensor& x, at::OptionalIntArrayRef list,
                               bool keepdims) {
  if (list && list->empty()) return Decline::arguments;  // Here that reduces nothing.
  return truth<kMode>(call, x, list, keepdims);
}

Result<Tensor> log_sum_exp(const Call& call, const Tensor& x, IntArrayRef list, bool keepdims) {
  if (!x.is_floating_point()) return Decline::dtype;
  if (list.empty()) return Decline::arguments;
  return reduce(call, Mode::log_sum_exp, x, list, keepdims, x.scalar_type());
}

Result<Tensor> vector_norm(const Call& call, const Tensor& x, const at::Scalar& order,
                           const Dimensions& dimensions, bool keepdims, OptionalDtype asked) {
  if (!x.is_floating_point() || asked.value_or(x.scalar_type()) != x.scalar_type())
    return Decline::dtype;
  const std::optional<Reduced> reduced = dimensions.of(x, keepdims);
  if (!reduced || !order.equal(2)) return Decline::arguments;
  // For one element PyTorch takes the absolute value, which cannot overflow as a square can.
  if (c10::multiply_integers(reduced->shape) == x.numel()) return Decline::arguments;
  if (pytorch_sums_as_fast(call, x, dimensions)) return Decline::slower;
  Tensor result = call.result(reduced->shape, x.scalar_type());
  const Tensor squares = call.empty(reduced->shape, wide(x.scalar_type()));
  call.run(Reduce{Mode::sum_of_squares, reduced->axes, keepdims}, {input(x)}, {output(squares)});
  call.run(Elemwise{Elemwise::Mode::sqrt}, {input(squares)}, {output(squares)});
  call.run(Relayout{}, {input(squares)}, {output(result)});
  return result;
}

Result<Tensor> count_nonzero(const Call& call, const Tensor& x, IntArrayRef list) {
  const std::optional<Reduced> reduced = Dimensions(list).of(x, false);
  if (!reduced) return Decline::arguments;
  Tensor result = call.result(reduced->shape, at::kLong);
  call.run(CountNonZero{reduced->axes}, {input(x)}, {output(result)});
  return result;
}

Result<TwoTensors> both_extremes(const Call& call, const Tensor& x, std::optional<int64_t> dim,
                                 bool keepdims) {
  const Dimensions dimensions = dim ? Dimensions(*dim) : Dimensions();
  Result<Tensor> least = reduce(call, Mode::min, x, dimensions, keepdims, x.scalar_type(), 0);
  if (!least) return least.reason();
  Result<Tensor> most = reduce(call, Mode::max, x, dimensions, keepdims, x.scalar_type(), 1);
  if (!most) return most.reason();
  return TwoTensors(*least, *most);
}

/// The variance, or with `kRoot` the standard deviation, and the mean.
template <bool kRoot>
Result<TwoTensors> spread_and_mean(const Call& call, const Tensor& x, const Dimensions& dimensions,
                                   const std::optional<at::Scalar>& given, bool keepdims) {
  if (!x.is_floating_point()) return Decline::dtype;
  const std::optional<Reduced> reduced = dimensions.of(x, keepdims);
  if (!reduced) return Decline::arguments;
  const double correction = given.value_or(1).toDouble();
  const int64_t terms = x.numel() / c10::multiply_integers(reduced->shape);
  if (correction >= static_cast<double>(terms)) return Decline::arguments;  // PyTorch warns.
  const Tensor spread = call.result(reduced->shape, x.scalar_type());
  const Tensor mean = call.empty(reduced->shape, x.scalar_type());
  call.run(Variance{reduced->axes, correction, keepdims, kRoot}, {input(x)},
           {output(spread), output(mean)});
  return TwoTensors(spread, mean);
}

template <bool kRoot>
Result<Tensor> spread(const Call& call, const Tensor& x, const Dimensions& dimensions,
                      const std::optional<at::Scalar>& correction, bool keepdims) {
  Result<TwoTensors> both = spread_and_mean<kRoot>(call, x, dimensions, correction, keepdims);
  if (!both) return both.reason();
  return std::get<0>(*both);
}

}  // namespace

void add_routes(Table& table) {
  constexpr Rule kRule = rules::kReduction;
  // PyTorch turns a sum or a mean of all elements into one over a list of axes.
  table.add<accumulate<Mode::sum>, ops::sum_dim_IntList, ops::sum_IntList_out>(kRule);
  table.add<accumulate<Mode::mean>, ops::mean_dim, ops::mean_out>(kRule);
  table.add<accumulate<Mode::product>, ops::prod_dim_int, ops::prod_int_out>(kRule);
  table.add<accumulate_all<Mode::product>, ops::prod>(kRule);
  table.add<extreme<Mode::max>, ops::amax, ops::amax_out>(kRule);
  table.add<extreme<Mode::min>, ops::amin, ops::amin_out>(kRule);
  table.add<extreme_of_all<Mode::max>, ops::max, ops::max_unary_out>(kRule);
  table.add<extreme_of_all<Mode::min>, ops::min, ops::min_unary_out>(kRule);
  table.add<both_extremes, ops::aminmax>(kRule);
  table.add<truth<Mode::any>, ops::any_dim, ops::any_out>(kRule);
  table.add<truth<Mode::all>, ops::all_dim, ops::all_out>(kRule);
  table.add<truth_over_list<Mode::any>, ops::any_dims, ops::any_dims_out>(kRule);
  table.add<truth_over_list<Mode::all>, ops::all_dims, ops::all_dims_out>(kRule);
  table.add<truth_of_all<Mode::any>, ops::any, ops::any_all_out>(kRule);
  table.add<truth_of_all<Mode::all>, ops::all, ops::all_all_out>(kRule);
  table.add<log_sum_exp, ops::logsumexp, ops::logsumexp_out>(kRule);
  table.add<vector_norm, ops::linalg_vector_norm, ops::linalg_vector_norm_out>(kRule);
  table.add<count_nonzero, ops::count_nonzero_dim_IntList>(kRule);
  // PyTorch's variance divides for each element, so Tenon gains on small tensors too.
  constexpr Rule kSpread{1 << 10, rules::kNever};
  table.add<spread<false>, ops::var_correction, ops::var_correction_out>(kSpread);
  table.add<spread<true>, ops::std_correction, ops::std_correction_out>(kSpread);
  table.add<spread_and_mean<false>, ops::var_mean_correction>(kSpread);
  table.add<spread_and_mean<true>, ops::std_mean_correction>(kSpread);
}

}  // namespace tenon::shim::reduction
