#pragma once

#include "drivers/floats.h"

// What the specs of the four normalisations share. A set is the elements that have one mean.

namespace tenon::test::norms {

enum Option : unsigned {
  kWeight = 1,
  kBias = 2,
  kResidual = 4,
  kWide = 8,      ///< The parameters are f32 beside 16-bit data.
  kSum = 16,      ///< LayerNorm and RmsNorm give `sum`, if there is a residual.
  kRunning = 16,  ///< BatchNorm has running statistics.
  kAddends = 16,  ///< Backward, the gradients of the parameters accumulate.
  kAll = 31,
};

inline bool has(unsigned options, Option option) { return (options & option) != 0; }

/// Mostly the common ones, in a cycle whose length is prime.
inline unsigned options_in_turn(size_t turn) {
  constexpr std::array<unsigned, 5> kCycle = {kAll, kWeight | kBias, kWeight | kBias | kWide,
                                              kAll & ~kWide, kResidual};
  return kCycle[turn % kCycle.size()];
}

inline std::string name_of(const std::string& param, const Shape& shape, unsigned options) {
  return param + " of " + to_string(shape) + ", options " + std::to_string(options);
}

/// A few operations on each element, after sums of `terms`.
inline Tolerance tolerance_of(int64_t terms) { return rounded_once(2, 16 + terms); }

/// Small sets are positive, so that their mean does not cancel, and coarse, so that their spread
/// is never tiny.
inline Input activations(const Shape& shape, int64_t set_size) {
  return data(shape, set_size < 256 ? quarters(0.25, 3) : uniform(-1, 3));
}

inline Input gradients(const Shape& shape, int64_t set_size) {
  return data(shape, uniform(set_size < 256 ? 0.25 : -1, 2));
}

inline Input parameter(const Shape& shape, unsigned options, double lowest, double highest) {
  const Input values = data(shape, uniform(lowest, highest));
  return has(options, kWide) ? widened(values) : values;
}

template <class Op>
Case<Op> forward_case(const Op& param, const Shape& shape, const Shape& parameters,
                      int64_t set_size, unsigned options, const DTypes& dtypes) {
  Case<Op> made{name_of(to_string(param), shape, options),
                param,
                {activations(shape, set_size)},
                dtypes,
                tolerance_of(set_size)};
  if (has(options, kWeight)) made.inputs.weight = parameter(parameters, options, 0.5, 1.5);
  if (has(options, kBias)) made.inputs.bias = parameter(parameters, options, 0.125, 0.375);
  if (has(options, kResidual)) made.inputs.residual = data(shape, quarters(0, 0.75));
  return made;
}

/// The statistics are not those of src. With the true ones, a constant grad_dst, as the contract
/// driver makes, would cancel to nothing. The `gradients` laws use the true ones.
template <class Op>
Case<Op> backward_case(const Op& param, const Shape& shape, const Shape& parameters,
                       const Shape& statistics, unsigned options, const DTypes& dtypes) {
  const int64_t set_size = count_of(shape) / std::max<int64_t>(count_of(statistics), 1);
  const int64_t sharers = count_of(shape) / std::max<int64_t>(count_of(parameters), 1);
  Case<Op> made{name_of(to_string(param), shape, options),
                param,
                {gradients(shape, set_size), activations(shape, set_size)},
                dtypes,
                tolerance_of(std::max(set_size, sharers))};
  InputsOf<Op, Input>& in = made.inputs;
  if constexpr (requires { in.mean; }) {
    in.mean = widened(data(statistics, uniform(-1.5, -1)));
    in.rstd = widened(data(statistics, uniform(0.5, 0.75)));
  } else {
    in.rstd = widened(data(statistics, uniform(0.125, 0.25)));
  }
  const Input addend = parameter(parameters, options, 1, 9);
  if (has(options, kWeight)) {
    in.weight = parameter(parameters, options, 0.5, 1.5);
    made.hints.grad_weight = LayoutHint{};
    if (has(options, kAddends)) in.weight_addend = addend;
  }
  if (has(options, kBias)) {
    made.hints.grad_bias = LayoutHint{};
    if (has(options, kAddends)) in.bias_addend = addend;
  }
  return made;
}

/// The same case on data that a careless variance, or a careless NaN, gets wrong.
template <class Op>
void add_hard_data(const Case<Op>& plain, const Shape& shape, std::vector<Case<Op>>& all) {
  const Input outlier([=](DType dtype, Generator& random) {
    HostTensor src = uniform(0, 2).make(shape, dtype, random);
    src.set(0, 1000);
    return src;
  });
  const auto add = [&](const std::string& name, const Input& src, DType dtype) {
    all.push_back(plain);
    all.back().name += name;
    all.back().inputs.src = src;
    all.back().dtypes = {dtype};
  };
  add(" with a large mean", data(shape, quarters(29998, 30002)), DType::f32);
  add(" with an outlier first", outlier, DType::f32);
  add(" with squares beyond f16", data(shape, uniform(1000, 60000)), DType::f16);
  add(" with a NaN", sprinkled(plain.inputs.src, {kNaN}), DType::bf16);
}

/// Holds `backward(grad_dst)`, which gives all the gradients, against `dst()`, which reads `in`.
template <class Inputs, class Backward>
void check_shared_gradients(Inputs& in, const std::function<HostTensor()>& dst,
                            const Backward& backward, Generator& random) {
  using Grad = const HostTensor&;
  check_gradient_by(
      in.src, dst, [&](Grad grad) { return backward(grad).grad_src; }, random);
  check_gradient_by(
      in.weight.value(), dst, [&](Grad grad) { return backward(grad).grad_weight.value(); },
      random);
  check_gradient_by(
      in.bias.value(), dst, [&](Grad grad) { return backward(grad).grad_bias.value(); }, random);
}

}  // namespace tenon::test::norms
