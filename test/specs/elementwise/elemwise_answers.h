#pragma once

#include <cmath>
#include <numbers>

#include "drivers/floats.h"

// The reference shares its formulas with the other backends, so every mode has an answer here.

namespace tenon::test::elemwise {

using Mode = Elemwise::Mode;
using Answers = std::vector<Answer<Elemwise>>;

/// From PyTorch in f64, with autograd for the gradients. `erfcinv` is from SciPy.
inline Answers answers_from_pytorch() {
  const HostTensor x = f32({4}, {-2.5, -0.25, 0.5, 3});
  const HostTensor positive = f32({4}, {0.125, 0.75, 2, 50});
  const HostTensor grad = f32({4}, {1.5, -2, 0.75, 1});
  const HostTensor saved = f32({4}, {0.125, 0.25, 0.5, 0.875});
  const HostTensor unit = f32({4}, {-0.9990234375, -0.25, 0.5, 0.875});
  const HostTensor large = f32({4}, {1.125, 2, 3, 50});
  const HostTensor wide = f32({4}, {-3.5, -0.25, 2, 7});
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
  add(Mode::lerp, {x, grad, saved}, {-2, -0.6875, 0.625, 1.25});
  add(Mode::expm1, {x}, {-0.917915001, -0.221199217, 0.648721271, 19.0855369});
  add(Mode::exp2, {x}, {0.176776695, 0.840896415, 1.41421356, 8});
  add(Mode::log1p, {positive}, {0.117783036, 0.559615788, 1.09861229, 3.93182563});
  add(Mode::log2, {positive}, {-3, -0.415037499, 1, 5.64385619});
  add(Mode::log10, {positive}, {-0.903089987, -0.124938737, 0.301029996, 1.69897});
  add(Mode::logaddexp, {x, grad}, {1.51814993, -0.0897758496, 1.32593942, 3.12692801});
  add(Mode::tan, {x}, {0.747022297, -0.255341921, 0.54630249, -0.142546543});
  add(Mode::asin, {unit}, {-1.52659856, -0.252680255, 0.523598776, 1.06543582});
  add(Mode::acos, {unit}, {3.09739488, 1.82347658, 1.04719755, 0.50536051});
  add(Mode::atan, {x}, {-1.19028995, -0.244978663, 0.463647609, 1.24904577});
  add(Mode::atan2, {x, grad}, {-1.03037683, -3.01723766, 0.588002604, 1.24904577});
  add(Mode::sinh, {x}, {-6.05020448, -0.252612317, 0.521095305, 10.0178749});
  add(Mode::cosh, {x}, {6.13228948, 1.0314131, 1.12762597, 10.067662});
  add(Mode::asinh, {x}, {-1.64723115, -0.247466462, 0.481211825, 1.81844646});
  add(Mode::acosh, {large}, {0.494932923, 1.3169579, 1.76274717, 4.60507017});
  add(Mode::atanh, {unit}, {-3.81206529, -0.255412812, 0.549306144, 1.3540251});
  add(Mode::erfc, {x}, {1.99959305, 1.27632639, 0.479500122, 2.2090497e-05});
  add(Mode::erfinv, {unit}, {-2.33146777, -0.225312055, 0.476936276, 1.08478704});
  add(Mode::erfcinv, {saved}, {1.08478704, 0.813419848, 0.476936276, 0.111235452});
  add(Mode::softplus, {x, saved}, {4.3924389, 2.64954153, 1.65187884, 3.07992709});
  add(Mode::logsigmoid, {x}, {-2.57888973, -0.82593942, -0.474076984, -0.0485873516});
  add(Mode::elu, {x, saved}, {-0.114739375, -0.0552998042, 0.5, 3});
  add(Mode::hardswish, {wide}, {0, -0.114583333, 1.66666667, 7});
  add(Mode::hardsigmoid, {wide}, {0, 0.458333333, 0.833333333, 1});
  add(Mode::hardtanh, {x}, {-1, -0.25, 0.5, 1});
  add(Mode::relu6, {wide}, {0, 0, 2, 6});
  add(Mode::mish, {x}, {-0.196816204, -0.129926964, 0.375245211, 2.986535});
  add(Mode::geglu, {x, saved}, {-0.00194052041, -0.0250808546, 0.172865615, 2.62145652});
  add(Mode::softplus_backward, {grad, x, saved},
      {0.633756952, -0.968760169, 0.421632376, 0.932453309});
  add(Mode::logsigmoid_backward, {grad, x}, {1.38621273, -1.124353, 0.283155502, 0.0474258732});
  add(Mode::elu_backward, {grad, x, saved}, {0.0153909372, -0.389400392, 0.75, 1});
  add(Mode::hardswish_backward, {grad, wide}, {0, -0.833333333, 0.875, 1});
  add(Mode::hardsigmoid_backward, {grad, wide}, {0, -0.333333343, 0.125000004, 0});
  add(Mode::hardtanh_backward, {grad, x}, {0, -2, 0.75, 0});
  add(Mode::relu6_backward, {grad, wide}, {0, 0, 0.75, 0});
  add(Mode::mish_backward, {grad, x}, {-0.164615359, -0.879631203, 0.664818282, 1.02110691});
  add(Mode::geglu_backward, {grad, x, saved},
      {-0.00705207861, -0.152313323, 0.325310672, 0.885452441});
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
  add(Mode::sign, {a}, {-1, 0, 1, 1});
  add(Mode::floor, {a}, {-6, 0, 2, 4});
  const HostTensor sevens({4}, dtype, {7, -7, 7, -7});
  const HostTensor threes({4}, dtype, {3, 3, -3, -3});
  add(Mode::floor_div, {sevens, threes}, {2, -3, -3, 2});
  add(Mode::remainder, {sevens, threes}, {1, 2, -2, -1});
  add(Mode::fmod, {sevens, threes}, {1, -1, 1, -1});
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
  for (const Mode mode : {Mode::relu, Mode::gelu, Mode::gelu_tanh, Mode::silu, Mode::softplus,
                          Mode::hardswish, Mode::mish}) {
    add("far out", {mode}, {far}, ramp);
  }
  for (const Mode mode :
       {Mode::gelu_backward, Mode::gelu_tanh_backward, Mode::silu_backward, Mode::softplus_backward,
        Mode::elu_backward, Mode::hardswish_backward, Mode::mish_backward}) {
    add("far out", {mode}, {ones, far}, step);
  }
  add("far out", {Mode::sigmoid}, {far}, step);
  add("far out", {Mode::exp}, {far}, f32({5}, {0, 0, kNaN, kInf, kInf}));
  add("far out", {Mode::tanh}, {far}, f32({5}, {-1, -1, kNaN, 1, 1}));
  add("far out", {Mode::erf}, {far}, f32({5}, {-1, -1, kNaN, 1, 1}));
  add("far out", {Mode::clamp, 0, 1}, {far}, step);
  add("far out", {Mode::erfc}, {far}, f32({5}, {2, 2, kNaN, 0, 0}));
  add("far out", {Mode::logsigmoid}, {far}, f32({5}, {-kInf, -200, kNaN, 0, 0}));
  add("far out", {Mode::logaddexp, -kInf}, {far}, far);
  add("far out", {Mode::logaddexp, kInf}, {far}, f32({5}, {kInf, kInf, kNaN, kInf, kInf}));
  add("far out", {Mode::floor_div, 2}, {far}, f32({5}, {kNaN, -100, kNaN, 100, kNaN}));
  add("far out", {Mode::floor_div}, {ones, far}, f32({5}, {-1, -1, kNaN, 0, 0}));
  add("far out", {Mode::remainder}, {ones, far}, f32({5}, {-kInf, -199, kNaN, 1, 1}));
  const HostTensor poles = f32({5}, {kNaN, -kInf, 0, kInf, kNaN});
  add("at its ends", {Mode::erfinv}, {f32({5}, {-2, -1, 0, 1, 2})}, poles);
  add("at its ends", {Mode::erfcinv}, {f32({5}, {3, 2, 1, 0, -1})}, poles);
  add("at its corners", {Mode::hardswish_backward}, {filled({2}, 1), f32({2}, {-3, 3})},
      f32({2}, {0, 1}));
  add("at its corners", {Mode::relu6_backward}, {filled({2}, 1), f32({2}, {0, 6})}, zeros({2}));
  add("of boolean", {Mode::bitwise_not}, {HostTensor({2}, DType::boolean, {0, 1})},
      HostTensor({2}, DType::boolean, {1, 0}));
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

/// Each of these is compared bit for bit, so that the sign of a zero counts.
inline Answers answers_in_bits() {
  Answers all;
  const auto add = [&](const Elemwise& param, const InputsOf<Elemwise, HostTensor>& in,
                       const HostTensor& dst) {
    all.push_back(
        {to_string(param.mode) + " in bits, " + std::to_string(all.size()), param, in, {dst}});
  };
  const HostTensor halves = f32({6}, {-2.5, -0.5, 0.5 - 0x1p-25, 0.5, 1.5, 0x1p23 + 1});
  add({Mode::floor}, {halves}, f32({6}, {-3, -1, 0, 0, 1, 0x1p23 + 1}));
  add({Mode::ceil}, {halves}, f32({6}, {-2, -0.0, 1, 1, 2, 0x1p23 + 1}));
  add({Mode::round}, {halves}, f32({6}, {-2, -0.0, 0, 0, 2, 0x1p23 + 1}));
  add({Mode::round_away}, {halves}, f32({6}, {-3, -1, 0, 1, 2, 0x1p23 + 1}));
  add({Mode::trunc}, {halves}, f32({6}, {-2, -0.0, 0, 0, 1, 0x1p23 + 1}));

  const HostTensor tiny = f32({4}, {0, -0.0, 0x1p-149, -0x1p-149});
  for (const Mode mode : {Mode::expm1, Mode::log1p, Mode::tan, Mode::asin, Mode::atan, Mode::sinh,
                          Mode::asinh, Mode::atanh, Mode::erfinv, Mode::elu}) {
    add({mode}, {tiny}, tiny);
  }
  add({Mode::copysign}, {filled({4}, -2), tiny}, f32({4}, {2, -2, 2, -2}));
  add({Mode::sign}, {f32({4}, {-0.0, kNaN, 0x1p-149, -kInf})}, f32({4}, {0, 0, 1, -1}));
  add({Mode::floor_div, 3}, {tiny}, f32({4}, {0, -0.0, 0, -1}));
  add({Mode::fmod, 3}, {f32({3}, {-6, 6, 0x1p100})}, f32({3}, {-0.0, 0, 1}));
  add({Mode::floor_div, 0.1}, {f32({1}, {1})}, f32({1}, {9}));  // 1 / 0.1 rounds up to 10.
  constexpr double kPi = std::numbers::pi;
  add({Mode::atan2},
      {f32({6}, {0, -0.0, 0, -0.0, kInf, -1}), f32({6}, {0, 0, -0.0, -1, -kInf, -kInf})},
      f32({6}, {0, -0.0, kPi, -kPi, 0.75 * kPi, -kPi}));
  add({Mode::exp2}, {f32({4}, {-149, -1, 0, 127})}, f32({4}, {0x1p-149, 0.5, 1, 0x1p127}));
  add({Mode::log2}, {f32({4}, {0x1p-149, 0.5, 1, 0x1p127})}, f32({4}, {-149, -1, 0, 127}));
  add({Mode::log10}, {f32({5}, {1, 10, 100, 1000, 1e10})}, f32({5}, {0, 1, 2, 3, 10}));
  add({Mode::lerp, 0.1}, {f32({2}, {1e8, 1e8}), {}, f32({2}, {0, 1})}, f32({2}, {1e8, 0.1}));

  const HostTensor odd = f32({4}, {kNaN, -kInf, kInf, 3e38});
  add({Mode::isnan}, {odd}, HostTensor({4}, DType::boolean, {1, 0, 0, 0}));
  add({Mode::isinf}, {odd}, HostTensor({4}, DType::boolean, {0, 1, 1, 0}));
  return all;
}

/// The same for each width of signed integer.
inline Answers answers_of_integers(DType dtype) {
  const double width = 8.0 * size_of(dtype);
  const double lowest = -std::exp2(width - 1);
  const auto four = [&](const std::vector<double>& values) {
    return HostTensor({4}, dtype, values);
  };
  Answers all;
  const auto add = [&](Mode mode, const InputsOf<Elemwise, HostTensor>& in,
                       const std::vector<double>& dst) {
    all.push_back({to_string(mode) + " of " + to_string(dtype), {mode}, in, {four(dst)}});
  };
  const HostTensor dividends = four({7, -7, lowest, lowest}), divisors = four({0, 0, -1, 2});
  add(Mode::floor_div, {dividends, divisors}, {0, 0, lowest, lowest / 2});
  add(Mode::remainder, {dividends, divisors}, {0, 0, 0, 0});
  add(Mode::fmod, {dividends, divisors}, {0, 0, 0, 0});
  add(Mode::shift_left, {four({-3, 1, 1, 1}), four({2, width - 1, width, -1})},
      {-12, lowest, 0, 0});
  add(Mode::shift_right, {four({-13, -5, 5, 5}), four({2, width, width, -1})}, {-4, -1, 0, 0});
  const HostTensor a = four({12, -1, 0, -8}), b = four({10, 5, 5, -3});
  add(Mode::bitwise_not, {a}, {-13, 0, -1, 7});
  add(Mode::bitwise_and, {a, b}, {8, 5, 0, -8});
  add(Mode::bitwise_or, {a, b}, {14, -1, 5, -3});
  add(Mode::bitwise_xor, {a, b}, {6, -6, 5, 5});
  return all;
}

inline Answers answers() {
  Answers all;
  for (const Answers& some :
       {answers_from_pytorch(), exact_answers(DType::i32), exact_answers(DType::f32),
        answers_at_the_edges(), answers_in_bits(), answers_of_integers(DType::i8),
        answers_of_integers(DType::i32), answers_of_integers(DType::i64)}) {
    all.insert(all.end(), some.begin(), some.end());
  }
  return all;
}

}  // namespace tenon::test::elemwise
