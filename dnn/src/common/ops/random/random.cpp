#include "common/ops/random/random.h"

#include <algorithm>
#include <utility>

#include "common/dispatch/define.h"
#include "common/dispatch/rules.h"

namespace tenon::detail {
namespace {

using Distribution = Random::Distribution;

/// The neighbour of a value of T, above or below it.
template <class T>
double next_to(T value, bool above) {
  return visit_size(sizeof(T), [&]<class Bits>(Bits bits) {
    std::memcpy(&bits, &value, std::min(sizeof(T), sizeof(Bits)));
    constexpr auto kSign = static_cast<Bits>(Bits{1} << (8 * sizeof(Bits) - 1));
    if (widen(value) == 0) bits = above ? 0 : kSign;
    bits += (bits < kSign) == above ? 1 : -1;
    std::memcpy(static_cast<void*>(&value), &bits, std::min(sizeof(T), sizeof(Bits)));
    return static_cast<double>(widen(value));
  });
}

/// The least value of a float dtype that is `bound` or more.
double first_from(double bound, DType dtype) {
  return visit_float(dtype, [&]<class T>(T) -> double {
    const T near = cast<T>(bound);
    return widen(near) < bound ? next_to(near, true) : widen(near);
  });
}

/// The greatest that is less than `bound`.
double last_before(double bound, DType dtype) {
  return visit_float(dtype, [&]<class T>(T) -> double {
    const T near = cast<T>(bound);
    return widen(near) < bound ? widen(near) : next_to(near, false);
  });
}

Uniform<double> plan_uniform(const Random& op, DType dtype) {
  require(op.low < op.high, "low = {} must be less than high = {}", op.low, op.high);
  const double range = op.high - op.low;
  visit_float(dtype, [&]<class T>(T) {
    require(std::isfinite(widen(cast<T>(op.low))) && std::isfinite(widen(cast<T>(op.high))) &&
                std::isfinite(static_cast<Wide<T>>(range)),
            "the range from {} to {} is too wide for {}", op.low, op.high, dtype);
  });
  const Uniform<double> plan{op.low / range, range, first_from(op.low, dtype),
                             last_before(op.high, dtype)};
  require(plan.lowest <= plan.highest, "no {} lies from {} up to {}", dtype, op.low, op.high);
  return plan;
}

int64_t whole_bound(const char* name, double value) {
  require(std::abs(value) <= 0x1p53 && value == std::floor(value),
          "{} = {} must be a whole number within 2^53 of 0", name, value);
  return static_cast<int64_t>(value);
}

UniformIntegers plan_integers(const Random& op, DType dtype) {
  const int64_t lowest = op.lowest ? *op.lowest : whole_bound("low", op.low);
  const int64_t highest = op.highest ? *op.highest : whole_bound("high", op.high) - 1;
  require(lowest <= highest, "there is no integer from {} to {}", lowest, highest);
  const bool fits = visit_dtype(dtype, [&]<class T>(T) {
    if constexpr (std::is_integral_v<T> && !std::is_same_v<T, bool>) {
      return std::in_range<T>(lowest) && std::in_range<T>(highest);
    } else {
      return false;
    }
  });
  require(fits, "dst of {} must be of an integer dtype that holds {} and {}", dtype, lowest,
          highest);
  return UniformIntegers::between(lowest, highest);
}

Support plan_support(const Random& op, DType dtype) {
  constexpr double kEndless = std::numeric_limits<double>::infinity();
  if (op.distribution == Distribution::truncated_normal) {
    const Support support{first_from(op.low, dtype), -first_from(-op.high, dtype)};
    require(support.least <= support.most, "no {} lies from {} to {}", dtype, op.low, op.high);
    return support;
  }
  if (op.distribution == Distribution::poisson) return {0, kEndless};
  // The least value is normal in the dtype's wide type, so that its logarithm is finite even for a
  // caller who flushes denormals.
  return {first_from(dtype == DType::f64 ? 0x1p-1022 : 0x1p-126, dtype),
          op.distribution == Distribution::beta ? last_before(1, dtype) : kEndless};
}

/// A parameter that a tensor can replace, and the distributions that have it.
struct Replaceable {
  const char *name, *tensor_name;
  double Random::*number;
  std::optional<ConstTensorND> InputsOf<Random>::*tensor;
  std::array<std::optional<Distribution>, 3> distributions;

  bool is_of(Distribution distribution) const {
    return std::ranges::count(distributions, distribution) > 0;
  }
};

constexpr Replaceable kReplaceables[] = {
    {"probability",
     "probabilities",
     &Random::probability,
     &InputsOf<Random>::probabilities,
     {Distribution::bernoulli}},
    {"alpha",
     "alphas",
     &Random::alpha,
     &InputsOf<Random>::alphas,
     {Distribution::gamma, Distribution::beta}},
    {"beta", "betas", &Random::beta, &InputsOf<Random>::betas, {Distribution::beta}},
    {"rate",
     "rates",
     &Random::rate,
     &InputsOf<Random>::rates,
     {Distribution::exponential, Distribution::gamma, Distribution::poisson}}};

/// The extents of both, stretched as NumPy would. Where they do not broadcast, those of `a` stay.
Shape stretched(const Shape& a, const Shape& b) {
  Shape shape = Shape::filled(std::max(b.size() - a.size(), 0), 1).append(a);
  for (int from = 0, to = shape.size() - b.size(); from < b.size(); ++from, ++to) {
    if (shape[to] == 1) shape[to] = b[from];
  }
  return shape;
}

/// The layout of dst, from the hint and from the tensors of parameters, which this checks.
TensorLayout layout_of_draws(const Random& op, const InputsOf<Random>& in, LayoutHint hint) {
  Shape common;
  for (const Replaceable& parameter : kReplaceables) {
    const std::optional<ConstTensorND>& tensor = in.*parameter.tensor;
    if (!tensor) continue;
    require(parameter.is_of(op.distribution), "the distribution {} takes no {}", op.distribution,
            parameter.tensor_name);
    require_float(parameter.tensor_name, tensor->layout);
    if (!hint.dtype) hint.dtype = tensor->layout.dtype();
    common = stretched(common, tensor->layout.shape());
    require_broadcast(parameter.tensor_name, tensor, hint.shape.value_or(common),
                      {tensor->layout.dtype()});
  }
  if (op.distribution == Distribution::bits) hint.dtype = DType::i32;
  const DType usual = op.distribution == Distribution::integer ? DType::i64 : DType::f32;
  return {hint.shape.value_or(common), hint.dtype.value_or(usual)};
}

void check_replaceable_numbers(const Random& op, DType dtype) {
  double least = kSmallestParameter;
  if (op.distribution == Distribution::bernoulli || op.distribution == Distribution::poisson)
    least = 0;
  // This one is computed in f32.
  if (op.distribution == Distribution::exponential && dtype != DType::f64) least = 1e-37;
  const double most = op.distribution == Distribution::bernoulli ? 1 : kLargestParameter;
  for (const Replaceable& parameter : kReplaceables) {
    if (parameter.is_of(op.distribution))
      require_within(parameter.name, op.*parameter.number, least, most);
  }
}

}  // namespace

auto Problem<Random>::deduce(const Op& op, const InputsOf<Op>& in, const HintsOf<Op>& hints)
    -> OutputsOf<Op, TensorLayout> {
  require_scalar("offset", in.offset, {DType::i64});
  const TensorLayout dst = layout_of_draws(op, in, hints.dst);
  const Distribution kind = op.distribution;
  check_replaceable_numbers(op, dst.dtype());
  if (kind == Distribution::poisson) {
    require(is_float(dst.dtype()) || is_index(dst.dtype()), "dst {} must be a float, i32 or i64",
            dst);
  } else if (kind != Distribution::bits && kind != Distribution::integer &&
             kind != Distribution::bernoulli) {
    require_float("dst", dst);
  }
  if (kind == Distribution::normal || kind == Distribution::truncated_normal) {
    require(std::isfinite(op.mean), "mean = {} must be finite", op.mean);
    require_within("std", op.std, 0);
  }
  static_cast<void>(Problem(op, in, {TensorND(nullptr, dst)}));  // Planning checks the bounds.
  return {dst};
}

Problem<Random>::Problem(const Op& op, const InputsOf<Op>& /*in*/, const OutputsOf<Op>& out)
    : dtype(out.dst.layout.dtype()) {
  switch (op.distribution) {
    case Distribution::uniform: uniform_ = plan_uniform(op, dtype); break;
    case Distribution::integer: integers = plan_integers(op, dtype); break;
    case Distribution::truncated_normal:
      require(op.low < op.high, "low = {} must be less than high = {}", op.low, op.high);
      require(op.std > 0, "std = {} must be above 0", op.std);
      truncation = Truncation::of(op);
      [[fallthrough]];
    case Distribution::exponential:
    case Distribution::gamma:
    case Distribution::beta:
    case Distribution::poisson: support = plan_support(op, dtype); break;
    case Distribution::normal:
    case Distribution::bits:
    case Distribution::bernoulli: break;
  }
}

std::array<DrawParameter, 2> parameters_of(const Call<Random>& call) {
  const Shape& shape = call.out.dst.layout.shape();
  std::array<DrawParameter, 2> all;
  DrawParameter* next = all.data();
  for (const Replaceable& parameter : kReplaceables) {
    if (!parameter.is_of(call.param.distribution)) continue;
    const std::optional<ConstTensorND>& tensor = call.in.*parameter.tensor;
    *next = {call.param.*parameter.number, tensor};
    if (tensor && !call.out.dst.layout.empty()) {
      const Strides strides = tensor->layout.broadcast(shape).strides();
      for (int axis = 0; axis < shape.size(); ++axis) next->space.push(shape[axis], strides[axis]);
    }
    ++next;
  }
  return all;
}

Dropping::Dropping(double probability, DType of_src)
    : threshold(static_cast<uint32_t>(std::lround(probability * 0x1p16))),
      scale(probability < 1 ? 1 / (1 - probability) : 0),
      dtype(of_src) {}

TensorLayout Dropping::deduce(double probability, const char* name, const TensorLayout& src,
                              const std::optional<ConstTensorND>& offset) {
  require_within("probability", probability, 0, 1);
  require_float(name, src);
  require_scalar("offset", offset, {DType::i64});
  return src.dense_like(src.shape(), src.dtype());
}

}  // namespace tenon::detail

template struct tenon::detail::Defined<tenon::Random>;
template struct tenon::detail::Defined<tenon::Dropout>;
template struct tenon::detail::Defined<tenon::DropoutBackward>;
