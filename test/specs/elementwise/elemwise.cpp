#include "common/plans/mapping.h"
#include "specs/elementwise/elemwise_answers.h"
#include "support/backends.h"

namespace tenon::test::elemwise {
namespace {

using detail::arity_of;
using detail::kind_of;
using detail::ModeKind;

/// Where to try a mode on floats, and how close it must come.
struct Accuracy {
  double lowest = -4, highest = 4;
  double ulps = 0;       ///< 0 for a mode that is one operation of IEEE 754.
  bool cancels = false;  ///< Near a root or in a tail. Its error is then relative to the largest.
};

Accuracy accuracy_of(Mode mode) {
  using enum Elemwise::Mode;
  // clang-format off
  switch (mode) {
    case sqrt: return {0, 100};
    case rsqrt: return {0, 100, 2};
    case exp: case expm1: return {-104, 89, 4};
    case exp2: return {-151, 129, 2};
    case log: case log2: case log10: return {0, 4, 4};
    case log1p: return {-1, 4, 4};
    case pow: return {0.01, 8, 4};
    case floor_div: return {-4, 4, 1};
    case erf: case tanh: case atan: case atan2: case asinh: return {-5, 5, 4};
    case asin: case acos: case atanh: case erfinv: return {-1, 1, 4};
    case acosh: return {1, 9, 4};
    case sinh: case cosh: return {-12, 12, 4};
    case erfc: return {-3, 9, 4};
    case erfcinv: return {0, 2, 4};
    case tan: return {-100, 100, 4};
    case sigmoid: case logsigmoid: return {-30, 30, 6};
    case silu: case swiglu: case mish: case elu: return {-8, 8, 6};
    case hardsigmoid: case hardswish: case hardsigmoid_backward: return {-4, 4, 2};
    case hardswish_backward: return {-4, 4, 3};
    case relu6: case relu6_backward: return {-2, 8};
    case softplus: case softplus_backward: return {-2, 2, 8};
    case elu_backward: case logsigmoid_backward: return {-6, 6, 6};
    case sigmoid_backward: return {0, 1, 2};
    case tanh_backward: return {-1, 1, 2};
    case fma: case lerp: case logaddexp: return {-4, 4, 2, true};
    case sin: case cos: return {-100, 100, 4, true};
    case gelu: case gelu_tanh: case geglu: return {-6, 6, 6, true};
    case gelu_backward: case gelu_tanh_backward: case silu_backward: case mish_backward:
    case swiglu_backward: case geglu_backward: return {-6, 6, 8, true};
    default: return {};
  }
  // clang-format on
}

DTypes dtypes_of(Mode mode) {
  DTypes taken;
  for (const DType dtype : kAllDTypes) {
    if (detail::takes(mode, dtype)) taken.push_back(dtype);
  }
  return std::ssize(taken) == std::ssize(kAllDTypes) ? DTypes{} : taken;
}

/// `operand(position)` makes those tensors that the mode has and `param` does not replace.
Case<Elemwise> apply(const std::string& name, const Elemwise& param,
                     const std::function<Input(int)>& operand) {
  const Accuracy accuracy = accuracy_of(param.mode);
  Case<Elemwise> made{to_string(param.mode) + " of " + name,
                      param,
                      {operand(0)},
                      dtypes_of(param.mode),
                      accuracy.cancels ? rounded_once(accuracy.ulps) : relative(accuracy.ulps)};
  if (param.mode == Mode::where) made.inputs.a = in_dtype(DType::boolean, made.inputs.a);
  if (arity_of(param.mode) > 1 && !param.b) made.inputs.b = operand(1);
  if (arity_of(param.mode) > 2 && !param.c) made.inputs.c = operand(2);
  return made;
}

Case<Elemwise> on_shapes(const Elemwise& param, const std::array<Shape, 3>& shapes,
                         const Accuracy& range) {
  const std::string name = to_string(shapes[0]) + ", " +
                           (param.b ? to_string(*param.b) : to_string(shapes[1])) + ", " +
                           (param.c ? to_string(*param.c) : to_string(shapes[2]));
  return apply(name, param, [&](int i) {
    if (param.mode == Mode::where && i == 0) return data(shapes[i], sparse(0.5));
    if (detail::gives_boolean(param.mode)) return tied(shapes[i], 2);
    if (kind_of(param.mode) == ModeKind::shift && i == 1)
      return data(shapes[i], uniform_int(0, 70));
    return numbers(shapes[i], range.lowest, range.highest);
  });
}

Case<Elemwise> plain(const Elemwise& param, const std::array<Shape, 3>& shapes,
                     const DTypes& dtypes = {}) {
  Case<Elemwise> made = on_shapes(param, shapes, accuracy_of(param.mode));
  if (!dtypes.empty()) made.dtypes = dtypes;
  return made;
}

/// Every combination of them. But where a mode takes several steps, of which one could overflow in
/// f32 and not in the reference, only the function's argument is special.
Case<Elemwise> on_specials(Mode mode) {
  const double ulps = accuracy_of(mode).ulps;
  const bool combines = ulps == 0 || mode == Mode::pow || mode == Mode::floor_div ||
                        mode == Mode::atan2 || mode == Mode::logaddexp;
  const int argument = kind_of(mode) == ModeKind::gradient ? 1 : 0;
  const Shape shape = Shape::filled(combines ? std::max(arity_of(mode), 2) : 2, kSpecials);
  Case<Elemwise> made = apply("specials", {mode}, [&](int i) {
    if (combines) return specials(shape, count_of(Shape::filled(i, kSpecials)));
    return i == argument ? specials(shape) : numbers(shape, 0.5, 1);
  });
  made.tolerance = relative(ulps);
  return made;
}

void add_cases_of(Mode mode, std::vector<Case<Elemwise>>& all) {
  const Shape blocks = {7, 151};
  const Shape small = {9, 24};
  const Accuracy accuracy = accuracy_of(mode);
  all.push_back(plain({mode}, {blocks, blocks, blocks}));
  all.push_back(on_specials(mode));
  if (accuracy.ulps > 0 && !accuracy.cancels) {
    all.push_back(plain({mode}, {small, small, small}, kHalves));
    all.back().tolerance = relative(0.51);  // Computed in f32, and rounded once.
  }
  if (arity_of(mode) == 1) return;
  const Scalar constant = detail::takes_boolean(mode) ? 1 : 3;
  all.push_back(plain({mode}, {small, Shape{24}, Shape{9, 1}}));
  all.push_back(plain({mode, constant}, {small, small, small}));
  if (arity_of(mode) == 3) all.push_back(plain({mode, {}, constant}, {small, small, small}));
}

std::vector<Case<Elemwise>> cases() {
  const DTypes two = {DType::bf16, DType::f32};
  const Shape tasks = {70001};
  std::vector<Case<Elemwise>> all = {
      plain({Mode::add}, {Shape{}, {}}),
      plain({Mode::add}, {Shape{3, 0}, {3, 1}}),
      plain({Mode::sub}, {Shape{}, {5, 37}}),
      plain({Mode::sub}, {Shape{37, 1}, {1, 40}}),
      plain({Mode::mul}, {Shape{700, 3}, {3}}),
      plain({Mode::mul}, {Shape{700, 3}, {700, 1}}),
      plain({Mode::add}, {Shape{2, 19, 5, 8}, {19, 1, 1}}),
      plain({Mode::add}, {Shape{3, 5, 7, 7}, {5, 1, 1}}),  // Vectors cross from plane to plane.
      // Rows that are whole vectors, and rows whose last vector goes over some elements again.
      plain({Mode::mul}, {Shape{2, 70, 64}, {70, 1}}),
      plain({Mode::clamp, {}, 1}, {Shape{45, 1}, {45, 77}, {}}),
      plain({Mode::where}, {Shape{45, 1}, {77}, {3, 45, 77}}),
      plain({Mode::sub}, {Shape{3, 1, 1}, {3, 11, 9}}),
      plain({Mode::clamp}, {Shape{2, 1, 3, 1, 2, 1, 3, 1}, {2, 1, 3, 1, 2, 1, 3}, {}}),
      plain({Mode::clamp, -0.5, 2}, {Shape{1031}}, kFloats),
      plain({Mode::add}, {Shape{90, 768}, {768}}, two),
      plain({Mode::less}, {tasks, tasks}, {DType::f32}),
      plain({Mode::silu}, {tasks}, {DType::f32}),
      plain({Mode::where, 0.5, -kInf}, {Shape{1031}}, {DType::f32}),
      plain({Mode::where, 1, 0}, {Shape{1031}}, {DType::i64}),
  };
  for (const Mode mode : {Mode::pow, Mode::div, Mode::floor_div, Mode::remainder, Mode::fmod}) {
    all.push_back(apply("small integers", {mode}, [](int) {
      return data({9, 24}, uniform_int(-5, 5));
    }));
  }
  // Vectors divide i64 up to 2^51, and take remainders of f32 for quotients up to 2^23.
  for (const Mode mode : {Mode::div, Mode::floor_div, Mode::remainder}) {
    all.push_back(apply("integers around 2^51", {mode}, [](int i) {
      const int64_t reach = i == 0 ? int64_t{17} << 47 : 1000;
      return data({9, 24}, uniform_int(-reach, reach));
    }));
    all.back().dtypes = {DType::i64};
  }
  for (const Mode mode : {Mode::floor_div, Mode::remainder, Mode::fmod}) {
    all.push_back(apply("quotients around 2^23", {mode, double{0.1F}}, [](int) {
      return numbers({9, 24}, -9e5, 9e5);
    }));
    all.back().dtypes = {DType::f32, DType::f64};
  }
  for (const Mode mode : {Mode::add, Mode::swiglu}) {
    for (const DType of_dst : {DType::bf16, DType::f32}) {
      Case<Elemwise>& mixed = all.emplace_back(plain({mode}, {Shape{9, 72}, {72}}, {DType::bf16}));
      mixed.name += ", mixed to " + to_string(of_dst);
      mixed.inputs.b = widened(mixed.inputs.b.value());
      mixed.hints.dst.dtype = of_dst;
      mixed.tolerance = relative(of_dst == DType::bf16 ? 0.51 : 6);
    }
  }
  for (const double exponent : {-1.0, -0.5, 0.0, 0.5, 2.0}) {
    all.push_back(apply("specials to " + to_string(Scalar(exponent)), {Mode::pow, exponent},
                        [](int) { return specials({3 * kSpecials}); }));
    all.back().dtypes = kFloats;
  }
  for (const Mode mode : {Mode::sqrt, Mode::rsqrt, Mode::log, Mode::sin, Mode::cos, Mode::erf,
                          Mode::tanh, Mode::exp, Mode::reciprocal, Mode::round, Mode::round_away,
                          Mode::tan, Mode::log1p, Mode::asinh, Mode::fmod}) {
    all.push_back(apply("any bits", {mode}, [](int) { return data({8, 256}); }));
  }
  // Rounding the exponent, which is up to 17 here, costs about as many ULPs as its size, thrice.
  for (const Mode mode : {Mode::gelu, Mode::gelu_tanh}) {
    all.push_back(on_shapes({mode}, {Shape{200}}, {-5, -2}));
    all.back().tolerance = relative(64);
  }
  for (size_t mode = 0; mode < detail::kElemwiseModes; ++mode) {
    add_cases_of(static_cast<Mode>(mode), all);
  }
  return all;
}

Case<Elemwise> generate(Generator& random) {
  const auto mode = static_cast<Mode>(random.bits() % detail::kElemwiseModes);
  const Shape whole = random_shape(random, 0, 5);
  std::array<Shape, 3> shapes = {whole, whole, whole};
  for (Shape& shape : shapes) {
    if (random.chance(0.5)) continue;
    shape = Shape(whole.from(static_cast<int>(random.between(0, whole.size()))));
    for (int64_t& extent : shape) extent = random.chance(0.3) ? 1 : extent;
  }
  const Accuracy accuracy = accuracy_of(mode);
  return on_shapes({mode}, shapes, accuracy.cancels ? Accuracy{0.25, 0.75} : accuracy);
}

Law gradient(Mode forward, Mode backward) {
  const auto check = [=](const Handle& handle, Generator& random) {
    InputsOf<Elemwise, HostTensor> in{uniform(-4, 4).make({9}, DType::f64, random)};
    if (arity_of(forward) == 2) in.b = sample({9}, random);
    const auto dst = [&] { return run(handle, Elemwise{forward}, in).dst; };
    const bool from_dst = forward == Mode::sigmoid || forward == Mode::tanh;
    const auto of_a = [&](const HostTensor& grad) {
      return run(handle, Elemwise{backward}, {grad, from_dst ? dst() : in.a, in.b}).dst;
    };
    check_gradient_by(in.a, dst, of_a, random);
    if (forward != Mode::swiglu && forward != Mode::geglu) return;
    const auto of_b = [&](const HostTensor& grad) {
      return run(handle, Elemwise{forward}, {in.a, grad}).dst;
    };
    check_gradient_by(*in.b, dst, of_b, random);
  };
  return {to_string(backward), check};
}

/// Of each mode X that has an X_backward.
std::vector<Law> gradients() {
  constexpr auto kNames = enum_names(Mode{});
  std::vector<Law> all;
  for (size_t i = 0; i < kNames.size(); ++i) {
    const auto* const found = std::ranges::find(kNames, std::string(kNames[i]) + "_backward");
    if (found == kNames.end()) continue;
    all.push_back(gradient(static_cast<Mode>(i), static_cast<Mode>(found - kNames.begin())));
  }
  return all;
}

/// The drivers run an operator in place only on its first partner. This tries the other operands,
/// and one tensor as all of them.
void replaces_any_operand(const Handle& handle, Generator& random) {
  const Shape shape = {random.between(1, 70), random.between(1, 900)};
  const DType dtype = one_of(random, kFloats);
  const auto draw = [&] { return quarters(-2, 2).make(shape, dtype, random); };
  const std::array<HostTensor, 3> values = {draw(), draw(), draw()};
  const auto op = handle.create_operator<Elemwise>({Mode::fma});
  for (const auto [a, b, c] : {std::array{1, 0, 2}, {1, 2, 0}, {0, 0, 1}, {0, 0, 0}}) {
    const std::array<DeviceTensor, 3> x = {DeviceTensor(handle, values[0]),
                                           DeviceTensor(handle, values[1]),
                                           DeviceTensor(handle, values[2])};
    op.exec({x[a].tensor(), x[b].tensor(), x[c].tensor()}, {x[0].tensor()});
    const HostTensor want = run(handle, Elemwise{Mode::fma}, {values[a], values[b], values[c]}).dst;
    expect_that(x[0].read() == want, "the result in place is the result out of place");
  }
}

void mixes_only_on_request(const Handle& handle, Generator& /*random*/) {
  const auto add = [&](DType a, DType b, std::optional<DType> dst) {
    run(handle, Elemwise{Mode::add}, {zeros({2}, a), zeros({2}, b)}, {{dst}});
  };
  expect_refusal(
      "Elemwise: b f32[2] must be f16, as the other operands are; to mix precisions, name the "
      "dtype of dst",
      [&] { add(DType::f16, DType::f32, {}); });
  expect_refusal("Elemwise: b bf16[2] must be f16, as the other operands are",
                 [&] { add(DType::f16, DType::bf16, DType::f32); });
}

std::vector<Refusal<Elemwise>> refusals() {
  const HostTensor x = zeros({2, 3});
  const HostTensor bytes = zeros({2}, DType::u8);
  return {{{Mode::add}, {x}, "mode add needs b"},
          {{Mode::relu}, {x, x}, "mode relu takes no b"},
          {{Mode::fma}, {x, x}, "mode fma needs c"},
          {{Mode::add, 1, 2}, {x}, "mode add takes no c"},
          {{Mode::add, 1}, {x, x}, "b is given as a tensor and as a constant"},
          {{Mode::add}, {x, zeros({2})}, "b f32[2] does not broadcast with [2,3]"},
          {{Mode::add}, {x, bytes}, "b u8[2] must be f32, as the other operands are"},
          {{Mode::where}, {x, x, x}, "a f32[2,3] must be boolean"},
          {{Mode::exp}, {bytes}, "mode exp takes floats, not a u8[2]"},
          {{Mode::neg}, {zeros({2}, DType::boolean)}, "mode neg takes numbers, not a boolean[2]"},
          {{Mode::bitwise_not}, {x}, "mode bitwise_not takes integers, not a f32[2,3]"},
          {{Mode::shift_left, 1},
           {zeros({2}, DType::boolean)},
           "mode shift_left takes integers, not a boolean[2]"},
          {{Mode::elu_backward}, {x}, "mode elu_backward needs b"},
          {{Mode::elu, 1, 1}, {x}, "mode elu takes no c"},
          {{Mode::add, 256}, {bytes}, "b = 256 must be an integer that fits u8"},
          {{Mode::clamp, 0, 0.5}, {bytes}, "c = 0.5 must be an integer that fits u8"}};
}

const bool kRegistered = register_spec<Elemwise>({
    .cases = cases(),
    .generate = generate,
    .answers = answers(),
    .layout_errors = refusals(),
    .laws = {{"dst may be any operand", replaces_any_operand},
             {"precisions mix only on request", mixes_only_on_request}},
    .gradients = gradients(),
});

}  // namespace
}  // namespace tenon::test::elemwise
