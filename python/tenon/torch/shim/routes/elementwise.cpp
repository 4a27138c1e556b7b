// Routes for the arithmetic, the functions and the tests that Elemwise computes.

#include "../formula.h"
#include "../routes.h"

namespace tenon::shim::elementwise {
namespace {

// Operators of one operand.

/// Integers become floats.
template <Mode kMode>
Result<Tensor> real_function(const Call& call, const Tensor& x) {
  return compute(call, {kMode, as_float(x.scalar_type())}, {x});
}

template <Mode kMode>
Result<Tensor> same_dtype_function(const Call& call, const Tensor& x) {
  return compute(call, {kMode, x.scalar_type()}, {x});
}

// Operators of two or three.

template <Mode kMode>
Result<Tensor> promoted(const Call& call, Operand a, Operand b) {
  return compute(call, {kMode, common_dtype({a, b})}, {a, b});
}

/// Integers become floats.
template <Mode kMode>
Result<Tensor> real_pair(const Call& call, const Tensor& a, const Tensor& b) {
  return compute(call, {kMode, as_float(common_dtype({a, b}))}, {a, b});
}

/// PyTorch has an error for an integer over zero, where Tenon gives 0.
Result<Tensor> whole_division(const Call& call, Mode mode, const Tensor& a, const Tensor& b) {
  const ScalarType dtype = common_dtype({a, b});
  if (!c10::isFloatingType(dtype) && !(b.is_cpu() && b.to(dtype).all().item<bool>()))
    return Decline::arguments;
  return compute(call, {mode, dtype}, {a, b});
}

template <Mode kMode>
Result<Tensor> division(const Call& call, const Tensor& a, const Tensor& b) {
  return whole_division(call, kMode, a, b);
}

Result<Tensor> lerp(const Call& call, const Tensor& from, const Tensor& to, Operand weight) {
  if (!have_one_dtype(from, to, weight.tensor() != nullptr ? *weight.tensor() : to))
    return Decline::dtype;
  return compute(call, {Mode::lerp, from.scalar_type()}, {from, to, weight});
}

/// a + sign * alpha * b.
template <int kSign>
Result<Tensor> add_scaled(const Call& call, const Tensor& a, const Tensor& b,
                          const at::Scalar& alpha) {
  const ScalarType dtype = common_dtype({a, b});
  if (kSign < 0 && (a.scalar_type() == at::kBool || b.scalar_type() == at::kBool))
    return Decline::dtype;
  if (alpha.isBoolean() || (alpha.isFloatingPoint() && !c10::isFloatingType(dtype)))
    return Decline::arguments;
  if (alpha.equal(1)) return compute(call, {kSign > 0 ? Mode::add : Mode::sub, dtype}, {a, b});
  const at::Scalar factor = kSign > 0 ? alpha : -alpha;
  return compute(call, {Mode::fma, dtype, {1, 2, 0}}, {a, b, factor});
}

Result<Tensor> multiply(const Call& call, const Tensor& a, const Tensor& b) {
  const ScalarType dtype = common_dtype({a, b});
  Formula formula{dtype == at::kBool ? Mode::logical_and : Mode::mul, dtype};
  if (Operand(a).is_constant()) formula.order = {1, 0};
  return compute(call, formula, {a, b});
}

Result<Tensor> divide_rounding(const Call& call, const Tensor& a, const Tensor& b,
                               std::optional<std::string_view> rounding) {
  if (!rounding) return real_pair<Mode::div>(call, a, b);
  if (rounding == "floor") return whole_division(call, Mode::floor_div, a, b);
  if (rounding != "trunc" || c10::isFloatingType(common_dtype({a, b}))) return Decline::arguments;
  return whole_division(call, Mode::div, a, b);
}

Result<Tensor> power_of_number(const Call& call, const Tensor& x, const at::Scalar& exponent) {
  const ScalarType dtype = common_dtype({x, exponent});
  const double value = exponent.toDouble();
  if (value < 0 && !c10::isFloatingType(dtype)) return Decline::arguments;
  // PyTorch takes roots for these, which differ from the power at -0 and at -inf.
  if (std::abs(value) == 0.5)
    return compute(call, {value > 0 ? Mode::sqrt : Mode::rsqrt, dtype}, {x});
  // It has cheap formulas for small whole powers too.
  if (value == 2 && dtype == x.scalar_type()) return compute(call, {Mode::mul, dtype}, {x, x});
  if (!call.always() && value == std::trunc(value) && value >= -2 && value <= 3)
    return Decline::slower;
  return compute(call, {Mode::pow, dtype}, {x, exponent});
}

/// `Limit` is an optional number, or a tensor that may be undefined.
template <class Limit>
Result<Tensor> clamp(const Call& call, const Tensor& x, const Limit& low, const Limit& high) {
  const auto operand = [](const Limit& limit) -> std::optional<Operand> {
    if constexpr (std::is_same_v<Limit, Tensor>) {
      if (limit.defined()) return limit;
    } else {
      if (limit && !limit->isComplex()) return *limit;
    }
    return {};
  };
  const std::optional<Operand> b = operand(low), c = operand(high);
  if (x.scalar_type() == at::kBool) return Decline::dtype;
  if (b && c) return compute(call, {Mode::clamp, common_dtype({x, *b, *c})}, {x, *b, *c});
  if (b) return promoted<Mode::max>(call, x, *b);
  if (c) return promoted<Mode::min>(call, x, *c);
  return Decline::arguments;
}

template <Mode kMode>
Result<Tensor> clamp_one_side(const Call& call, const Tensor& x, Operand limit) {
  if (x.scalar_type() == at::kBool) return Decline::dtype;
  return promoted<kMode>(call, x, limit);
}

Result<Tensor> where(const Call& call, const Tensor& mask, const Tensor& a, const Tensor& b) {
  if (mask.scalar_type() != at::kBool) return Decline::dtype;
  return compute(call, {Mode::where, common_dtype({a, b})}, {mask, a, b});
}

Result<Tensor> masked_fill(const Call& call, const Tensor& x, const Tensor& mask, Operand value) {
  if (mask.scalar_type() != at::kBool) return Decline::dtype;
  if (!value.is_constant() || !at::is_expandable_to(mask.sizes(), x.sizes()))
    return Decline::arguments;
  return compute(call, {Mode::where, x.scalar_type(), {1, 2, 0}}, {x, mask, value});
}

Result<Tensor> addcmul(const Call& call, const Tensor& x, const Tensor& a, const Tensor& b,
                       const at::Scalar& factor) {
  if (!factor.equal(1)) return Decline::arguments;
  return compute(call, {Mode::fma, common_dtype({x, a, b}), {1, 2, 0}}, {x, a, b});
}

template <Mode kMode, class... Overloads>
void add_real(Table& table) {
  table.add<real_function<kMode>, Overloads...>(rules::kMap);
}

template <Mode kMode, class... Overloads>
void add_same_dtype(Table& table) {
  table.add<same_dtype_function<kMode>, Overloads...>(rules::kMap);
}

void add_unary_routes(Table& table) {
  add_same_dtype<Mode::neg, ops::neg, ops::neg_, ops::neg_out>(table);
  add_same_dtype<Mode::abs, ops::abs, ops::abs_, ops::abs_out>(table);
  add_same_dtype<Mode::floor, ops::floor, ops::floor_, ops::floor_out>(table);
  add_same_dtype<Mode::ceil, ops::ceil, ops::ceil_, ops::ceil_out>(table);
  add_same_dtype<Mode::round, ops::round, ops::round_, ops::round_out>(table);
  add_same_dtype<Mode::trunc, ops::trunc, ops::trunc_, ops::trunc_out>(table);
  add_same_dtype<Mode::sign, ops::sign, ops::sign_, ops::sign_out>(table);
  add_same_dtype<Mode::logical_not, ops::logical_not, ops::logical_not_, ops::logical_not_out>(
      table);
  add_same_dtype<Mode::bitwise_not, ops::bitwise_not, ops::bitwise_not_, ops::bitwise_not_out>(
      table);
  add_same_dtype<Mode::sign, ops::sgn, ops::sgn_, ops::sgn_out>(table);
  add_same_dtype<Mode::isnan, ops::isnan>(table);
  add_same_dtype<Mode::isinf, ops::isinf>(table);
  add_real<Mode::reciprocal, ops::reciprocal, ops::reciprocal_, ops::reciprocal_out>(table);
  add_real<Mode::sqrt, ops::sqrt, ops::sqrt_, ops::sqrt_out>(table);
  add_real<Mode::rsqrt, ops::rsqrt, ops::rsqrt_, ops::rsqrt_out>(table);
  add_real<Mode::exp, ops::exp, ops::exp_, ops::exp_out>(table);
  add_real<Mode::expm1, ops::expm1, ops::expm1_, ops::expm1_out>(table);
  add_real<Mode::exp2, ops::exp2, ops::exp2_, ops::exp2_out>(table);
  add_real<Mode::log, ops::log, ops::log_, ops::log_out>(table);
  add_real<Mode::log1p, ops::log1p, ops::log1p_, ops::log1p_out>(table);
  add_real<Mode::log2, ops::log2, ops::log2_, ops::log2_out>(table);
  add_real<Mode::log10, ops::log10, ops::log10_, ops::log10_out>(table);
  add_real<Mode::sin, ops::sin, ops::sin_, ops::sin_out>(table);
  add_real<Mode::cos, ops::cos, ops::cos_, ops::cos_out>(table);
  add_real<Mode::tan, ops::tan, ops::tan_, ops::tan_out>(table);
  add_real<Mode::asin, ops::asin, ops::asin_, ops::asin_out>(table);
  add_real<Mode::acos, ops::acos, ops::acos_, ops::acos_out>(table);
  add_real<Mode::atan, ops::atan, ops::atan_, ops::atan_out>(table);
  add_real<Mode::sinh, ops::sinh, ops::sinh_, ops::sinh_out>(table);
  add_real<Mode::cosh, ops::cosh, ops::cosh_, ops::cosh_out>(table);
  add_real<Mode::tanh, ops::tanh, ops::tanh_, ops::tanh_out>(table);
  add_real<Mode::asinh, ops::asinh, ops::asinh_, ops::asinh_out>(table);
  add_real<Mode::acosh, ops::acosh, ops::acosh_, ops::acosh_out>(table);
  add_real<Mode::atanh, ops::atanh, ops::atanh_, ops::atanh_out>(table);
  add_real<Mode::erf, ops::erf, ops::erf_, ops::erf_out>(table);
  add_real<Mode::erfc, ops::erfc, ops::erfc_, ops::erfc_out>(table);
  add_real<Mode::erfinv, ops::erfinv, ops::erfinv_, ops::erfinv_out>(table);
  add_same_dtype<Mode::relu, ops::relu, ops::relu_>(table);
  add_real<Mode::sigmoid, ops::sigmoid, ops::sigmoid_, ops::sigmoid_out>(table);
}

// PyTorch turns the overloads of these that take a number into those that take a tensor.
void add_arithmetic_routes(Table& table) {
  table.add<add_scaled<1>, ops::add_Tensor, ops::add__Tensor, ops::add_out>(rules::kMap);
  table.add<add_scaled<-1>, ops::sub_Tensor, ops::sub__Tensor, ops::sub_out>(rules::kMap);
  table.add<multiply, ops::mul_Tensor, ops::mul__Tensor, ops::mul_out>(rules::kMap);
  table.add<real_pair<Mode::div>, ops::div_Tensor, ops::div__Tensor, ops::div_out>(rules::kMap);
  table.add<divide_rounding, ops::div_Tensor_mode, ops::div__Tensor_mode, ops::div_out_mode>(
      rules::kMap);
  table.add<division<Mode::floor_div>, ops::floor_divide, ops::floor_divide__Tensor,
            ops::floor_divide_out>(rules::kMap);
  table.add<division<Mode::remainder>, ops::remainder_Tensor, ops::remainder__Tensor,
            ops::remainder_Tensor_out>(rules::kMap);
  table.add<division<Mode::fmod>, ops::fmod_Tensor, ops::fmod__Tensor, ops::fmod_Tensor_out>(
      rules::kMap);
  table.add<real_pair<Mode::copysign>, ops::copysign_Tensor, ops::copysign__Tensor,
            ops::copysign_out>(rules::kMap);
  table.add<real_pair<Mode::atan2>, ops::atan2, ops::atan2_, ops::atan2_out>(rules::kMap);
  table.add<promoted<Mode::logaddexp>, ops::logaddexp, ops::logaddexp_out>(rules::kMap);
  table.add<lerp, ops::lerp_Tensor, ops::lerp__Tensor, ops::lerp_Tensor_out, ops::lerp_Scalar,
            ops::lerp__Scalar, ops::lerp_Scalar_out>(rules::kMap);
  table.add<addcmul, ops::addcmul, ops::addcmul_, ops::addcmul_out>(rules::kMap);
  table.add<promoted<Mode::pow>, ops::pow_Tensor_Tensor, ops::pow__Tensor,
            ops::pow_Tensor_Tensor_out>(rules::kMap);
  table.add<power_of_number, ops::pow_Tensor_Scalar, ops::pow__Scalar, ops::pow_Tensor_Scalar_out>(
      rules::kMap);
}

void add_choosing_routes(Table& table) {
  table.add<promoted<Mode::max>, ops::maximum, ops::maximum_out>(rules::kMap);
  table.add<promoted<Mode::min>, ops::minimum, ops::minimum_out>(rules::kMap);
  table.add<clamp<std::optional<at::Scalar>>, ops::clamp, ops::clamp_, ops::clamp_out>(rules::kMap);
  table.add<clamp<Tensor>, ops::clamp_Tensor, ops::clamp__Tensor, ops::clamp_Tensor_out>(
      rules::kMap);
  table.add<clamp_one_side<Mode::max>, ops::clamp_min, ops::clamp_min_, ops::clamp_min_out,
            ops::clamp_min_Tensor, ops::clamp_min__Tensor, ops::clamp_min_Tensor_out>(rules::kMap);
  table.add<clamp_one_side<Mode::min>, ops::clamp_max, ops::clamp_max_, ops::clamp_max_out,
            ops::clamp_max_Tensor, ops::clamp_max__Tensor, ops::clamp_max_Tensor_out>(rules::kMap);
  table.add<where, ops::where_self, ops::where_self_out>(rules::kMap);
  // The functional form is a copy and then this.
  table.add<masked_fill, ops::masked_fill__Scalar, ops::masked_fill__Tensor>(rules::kMap);
}

void add_testing_routes(Table& table) {
  table.add<promoted<Mode::equal>, ops::eq_Tensor, ops::eq_Scalar, ops::eq_Tensor_out,
            ops::eq_Scalar_out>(rules::kMap);
  table.add<promoted<Mode::not_equal>, ops::ne_Tensor, ops::ne_Scalar, ops::ne_Tensor_out,
            ops::ne_Scalar_out>(rules::kMap);
  table.add<promoted<Mode::less>, ops::lt_Tensor, ops::lt_Scalar, ops::lt_Tensor_out,
            ops::lt_Scalar_out>(rules::kMap);
  table.add<promoted<Mode::less_equal>, ops::le_Tensor, ops::le_Scalar, ops::le_Tensor_out,
            ops::le_Scalar_out>(rules::kMap);
  table.add<promoted<Mode::greater>, ops::gt_Tensor, ops::gt_Scalar, ops::gt_Tensor_out,
            ops::gt_Scalar_out>(rules::kMap);
  table.add<promoted<Mode::greater_equal>, ops::ge_Tensor, ops::ge_Scalar, ops::ge_Tensor_out,
            ops::ge_Scalar_out>(rules::kMap);
  table.add<promoted<Mode::logical_and>, ops::logical_and, ops::logical_and_, ops::logical_and_out>(
      rules::kMap);
  table.add<promoted<Mode::logical_or>, ops::logical_or, ops::logical_or_, ops::logical_or_out>(
      rules::kMap);
  table.add<promoted<Mode::logical_xor>, ops::logical_xor, ops::logical_xor_, ops::logical_xor_out>(
      rules::kMap);
}

void add_bit_routes(Table& table) {
  table.add<promoted<Mode::bitwise_and>, ops::bitwise_and_Tensor, ops::bitwise_and__Tensor,
            ops::bitwise_and_Tensor_out>(rules::kMap);
  table.add<promoted<Mode::bitwise_or>, ops::bitwise_or_Tensor, ops::bitwise_or__Tensor,
            ops::bitwise_or_Tensor_out>(rules::kMap);
  table.add<promoted<Mode::bitwise_xor>, ops::bitwise_xor_Tensor, ops::bitwise_xor__Tensor,
            ops::bitwise_xor_Tensor_out>(rules::kMap);
  table.add<promoted<Mode::shift_left>, ops::bitwise_left_shift_Tensor,
            ops::bitwise_left_shift__Tensor, ops::bitwise_left_shift_Tensor_out,
            ops::__lshift___Tensor, ops::__lshift___Scalar, ops::__ilshift___Tensor,
            ops::__ilshift___Scalar>(rules::kMap);
  table.add<promoted<Mode::shift_right>, ops::bitwise_right_shift_Tensor,
            ops::bitwise_right_shift__Tensor, ops::bitwise_right_shift_Tensor_out,
            ops::__rshift___Tensor, ops::__rshift___Scalar, ops::__irshift___Tensor,
            ops::__irshift___Scalar>(rules::kMap);
}

}  // namespace

void add_routes(Table& table) {
  add_unary_routes(table);
  add_arithmetic_routes(table);
  add_choosing_routes(table);
  add_testing_routes(table);
  add_bit_routes(table);
}

}  // namespace tenon::shim::elementwise
