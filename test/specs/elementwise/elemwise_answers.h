#pragma once

#include "drivers/floats.h"

// The reference shares its formulas with the other backends, so every mode has an answer here.

namespace tenon::test::elemwise {

using Mode = Elemwise::Mode;
using Answers = std::vector<Answer<Elemwise>>;

/// From PyTorch in f64, with autograd for the gradients.
inline Answers answers_from_pytorch() {
  const HostTensor x = f32({4}, {-2.5, -0.25, 0.5, 3});
  const HostTensor positive = f32({4}, {0.125, 0.75, 2, 50});
  const HostTensor grad = f32({4}, {1.5, -2, 0.75, 1});
  const HostTensor saved = f32({4}, {0.125, 0.25, 0.5, 0.875});
  Answers all;
  const auto add = [&](Mode mode, const InputsOf<Elemwise, HostTensor>& in,
                       const std::vector<double>& dst) {
    all.push_back({to_string(mode), {mode}, in, {precisely({4}, dst)}, {}, rounded_once(8)});
  };
  add(Mode::pow, {positive, x}, {181.019336, 1.07456993, 1.41421356, 125000});
  add(Mode::reciprocal, {x}, {-0.4, -4, 2, 0.333333333});
  add(Mode::sqrt, {positive}, {0.353553391, 0.866025404, 1.41421356, 7.07106781});
  add(Mode::rsqrt, {positive}, {2.82842712, 1.15470054, 0.707106781, 0.141421356});
  add(Mode::exp, {x}, {0.0820849986, 0.778800783, 1.64872127, 20.0855369});
  add(Mode::log, {positive}, {-2.07944154, -0.287682072, 0.693147181, 3.91202301});
  add(Mode::sin, {x}, {-0.598472144, -0.247403959, 0.479425539, 0.141120008});
  add(Mode::cos, {x}, {-0.801143616, 0.968912422, 0.877582562, -0.989992497});
  add(Mode::erf, {x}, {-0.999593048, -0.27632639, 0.520499878, 0.99997791});
  add(Mode::tanh, {x}, {-0.986614298, -0.244918662, 0.462117157, 0.995054754});
  add(Mode::sigmoid, {x}, {0.07585818, 0.437823499, 0.622459331, 0.952574127});
  add(Mode::gelu, {x}, {-0.0155241633, -0.100323419, 0.345731231, 2.99595031});
  add(Mode::gelu_tanh, {x}, {-0.0150842661, -0.100324649, 0.34571401, 2.99636261});
  add(Mode::silu, {x}, {-0.18964545, -0.109455875, 0.311229666, 2.85772238});
  add(Mode::leaky_relu, {x, saved}, {-0.3125, -0.0625, 0.5, 3});
  add(Mode::swiglu, {x, grad}, {-0.284468175, 0.21891175, 0.233422249, 2.85772238});
  add(Mode::relu_backward, {grad, x}, {0, 0, 0.75, 1});
  add(Mode::leaky_relu_backward, {grad, x, saved}, {0.1875, -0.5, 0.75, 1});
  add(Mode::sigmoid_backward, {grad, saved}, {0.1640625, -0.375, 0.1875, 0.109375});
  add(Mode::tanh_backward, {grad, saved}, {1.4765625, -1.875, 0.5625, 0.234375});
  add(Mode::gelu_backward, {grad, x}, {-0.0564166289, -0.60925329, 0.650621343, 1.01194565});
  add(Mode::gelu_tanh_backward, {grad, x}, {-0.0569273643, -0.60929181, 0.650527428, 1.01158417});
  add(Mode::silu_backward, {grad, x}, {-0.149101667, -0.752579957, 0.55497089, 1.08810411});
  add(Mode::swiglu_backward, {grad, x, saved},
      {-0.0186377084, -0.188144989, 0.277485445, 0.952091093});
  return all;
}

/// Worked by hand, and the same in i32 and f32.
inline Answers exact_answers(DType dtype) {
  const HostTensor a({4}, dtype, {-6, 0, 2, 4});
  const HostTensor b({4}, dtype, {3, 5, 2, -1});
  const HostTensor c({4}, dtype, {4, 0, 0, 3});
  Answers all;
  const auto add = [&](Mode mode, const InputsOf<Elemwise, HostTensor>& in,
                       const std::vector<double>& dst) {
    const bool is_test = mode >= Mode::equal && mode <= Mode::logical_xor;
    all.push_back({to_string(mode) + " by hand in " + to_string(dtype),
                   {mode},
                   in,
                   {HostTensor({4}, is_test ? DType::boolean : dtype, dst)},
                   {},
                   kEqual});
  };
  add(Mode::identity, {a}, {-6, 0, 2, 4});
  add(Mode::min, {a, b}, {-6, 0, 2, -1});
  add(Mode::max, {a, b}, {3, 5, 2, 4});
  add(Mode::clamp, {a, b, c}, {3, 0, 0, 3});
  add(Mode::where, {c.cast(DType::boolean), a, b}, {-6, 5, 2, 4});
  add(Mode::equal, {a, b}, {0, 0, 1, 0});
  add(Mode::not_equal, {a, b}, {1, 1, 0, 1});
  add(Mode::less, {a, b}, {1, 1, 0, 0});
  add(Mode::less_equal, {a, b}, {1, 1, 1, 0});
  add(Mode::greater, {a, b}, {0, 0, 0, 1});
  add(Mode::greater_equal, {a, b}, {0, 0, 1, 1});
  add(Mode::logical_not, {a}, {0, 1, 0, 0});
  add(Mode::logical_and, {a, c}, {1, 0, 0, 1});
  add(Mode::logical_or, {a, c}, {1, 0, 1, 1});
  add(Mode::logical_xor, {a, c}, {0, 0, 1, 0});
  add(Mode::neg, {a}, {6, 0, -2, -4});
  add(Mode::abs, {a}, {6, 0, 2, 4});
  add(Mode::relu, {a}, {0, 0, 2, 4});
  add(Mode::add, {a, b}, {-3, 5, 4, 3});
  add(Mode::sub, {a, b}, {-9, -5, 0, 5});
  add(Mode::mul, {a, b}, {-18, 0, 4, -4});
  add(Mode::div, {a, b}, {-2, 0, 1, -4});
  add(Mode::fma, {a, b, c}, {-14, 0, 4, -1});
  return all;
}

inline Answers answers_at_the_edges() {
  const HostTensor far = f32({5}, {-kInf, -200, kNaN, 200, kInf});
  const HostTensor ones = filled({5}, 1);
  const HostTensor ramp = f32({5}, {0, 0, kNaN, 200, kInf});
  const HostTensor step = f32({5}, {0, 0, kNaN, 1, 1});
  Answers all;
  const auto add = [&](const std::string& name, const Elemwise& param,
                       const InputsOf<Elemwise, HostTensor>& in, const HostTensor& dst) {
    all.push_back({to_string(param.mode) + " " + name, param, in, {dst}, {}, kEqual});
  };
  for (const Mode mode : {Mode::relu, Mode::gelu, Mode::gelu_tanh, Mode::silu}) {
    add("far out", {mode}, {far}, ramp);
  }
  for (const Mode mode : {Mode::gelu_backward, Mode::gelu_tanh_backward, Mode::silu_backward}) {
    add("far out", {mode}, {ones, far}, step);
  }
  add("far out", {Mode::sigmoid}, {far}, step);
  add("far out", {Mode::exp}, {far}, f32({5}, {0, 0, kNaN, kInf, kInf}));
  add("far out", {Mode::tanh}, {far}, f32({5}, {-1, -1, kNaN, 1, 1}));
  add("far out", {Mode::erf}, {far}, f32({5}, {-1, -1, kNaN, 1, 1}));
  add("far out", {Mode::clamp, 0, 1}, {far}, step);
  add("of NaN", {Mode::max}, {zeros({5}), far}, ramp);
  add("of NaN", {Mode::min, kNaN}, {ones}, filled({5}, kNaN));
  add("at the edges", {Mode::log}, {f32({4}, {-1, 0, 1, kInf})}, f32({4}, {kNaN, -kInf, 0, kInf}));
  add("at the edges", {Mode::pow},
      {f32({5}, {kNaN, 1, -1, -2, 0}), f32({5}, {0, kNaN, kInf, 0.5, -1})},
      f32({5}, {1, 1, 1, kNaN, kInf}));
  add("of integers", {Mode::pow}, {i32({6}, {3, -2, 2, -1, 0, 2}), i32({6}, {4, 3, -1, -3, 0, 32})},
      i32({6}, {81, -8, 0, -1, 1, 0}));
  add("never traps", {Mode::div}, {i32({3}, {7, INT32_MIN, -7}), i32({3}, {0, -1, 2})},
      i32({3}, {0, INT32_MIN, -3}));
  add("wraps", {Mode::add, 1}, {i64({1}, {INT64_MAX})}, i64({1}, {INT64_MIN}));
  add("keeps its constant wide", {Mode::sub, 2049}, {filled({3}, 2048, DType::f16)},
      filled({3}, -1, DType::f16));
  add("broadcasts", {Mode::sub}, {iota({2, 1}), iota({3})}, f32({2, 3}, {0, -1, -2, 1, 0, -1}));
  add("of constants", {Mode::where, 7, -1}, {HostTensor({2}, DType::boolean, {0, 1})},
      i64({2}, {-1, 7}));

  constexpr int64_t kLanes = 19;
  HostTensor diagonal({kLanes, kLanes}, DType::f32);
  for (int64_t i = 0; i < kLanes; ++i) diagonal.set(i * (kLanes + 1), kNaN);
  add("of NaN in each lane", {Mode::relu}, {diagonal}, diagonal);
  all.push_back({"negated zeros", {Mode::neg}, {f32({2}, {0, -0.0})}, {f32({2}, {-0.0, 0})}});
  all.push_back({"absolute zeros", {Mode::abs}, {f32({2}, {0, -0.0})}, {f32({2}, {0, 0})}});
  return all;
}

inline Answers answers() {
  Answers all;
  for (const Answers& some : {answers_from_pytorch(), exact_answers(DType::i32),
                              exact_answers(DType::f32), answers_at_the_edges()}) {
    all.insert(all.end(), some.begin(), some.end());
  }
  return all;
}

}  // namespace tenon::test::elemwise
