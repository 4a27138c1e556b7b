#include <cmath>

#include "drivers/floats.h"

namespace tenon::test::variance {
namespace {

constexpr double kNone = std::numeric_limits<double>::quiet_NaN();

struct Form {
  Shape shape;
  Axes axes;
  DTypes dtypes{};
};

/// Both sides of each threshold in how the terms are cut.
std::vector<Form> forms() {
  const DTypes narrow = {DType::bf16, DType::f32}, wide = {DType::f64};
  return {{{3, 0}, {1}},
          {{0, 3}, {1}},
          {{5, 7}, Axes(Dims())},
          {{131, 3}, {1}},
          {{9, 7}, {1}},
          {{9, 15}, {1}},
          {{9, 16}, {1}},
          {{4, 5, 3, 7}, {0, 2}},
          {{50, 3, 5}, {0, 2}, narrow},
          {{5, 1023}, {1}, narrow},
          {{2, 3, 1024}, {0, 2}, {DType::f16, DType::f64}},
          {{66001}, {0}, {DType::f16, DType::f32, DType::f64}},
          {{23001, 3}, {0}, {DType::f32}},
          {{3, 301, 5}, {1}, wide},
          {{130, 259}, {0}, narrow},
          {{9, 2050}, {0}, {DType::f16, DType::f64}}};
}

Variance drawn(Generator& random, const Shape& shape) {
  Dims axes;
  for (int axis = 0; axis < shape.size(); ++axis) {
    if (random.chance(0.5)) axes.push_back(random.chance(0.5) ? axis : axis - shape.size());
  }
  return {random.chance(0.2) ? Axes::all() : Axes(axes),
          one_of<double>(random, {0, 1, 1, 0.5, -2, 3}), random.chance(0.5), random.chance(0.5)};
}

Case<Variance> forward(const Variance& param, const Shape& shape, const DTypes& dtypes = {}) {
  return {
      to_string(param) + " of " + to_string(shape), param, {data(shape, uniform(1, 4))}, dtypes};
}

std::vector<Case<Variance>> cases() {
  std::vector<Case<Variance>> all = {
      {"widened", {{1}}, {data({3, 70}, uniform(1, 4))}, kHalves, {}, {LayoutHint{DType::f32}}},
      {"a large mean", {{0}}, {data({300, 20}, uniform(1e6, 1e6 + 1))}, {DType::f32, DType::f64}},
      {"specials",
       {{1}, 1, false, true},
       {sprinkled(data({9, 30}, uniform(1, 4)), {kInf, -kInf, kNone})}}};
  for (const Form& form : forms())
    all.push_back(forward({form.axes, 1, false, all.size() % 2 == 0}, form.shape, form.dtypes));
  return all;
}

Case<Variance> generate(Generator& random) {
  const Shape shape = random_shape(random, 0, 4);
  return forward(drawn(random, shape), shape);
}

/// `first`, and then `even` and `odd` in turn.
HostTensor alternating(const Shape& shape, DType dtype, double first, double even, double odd) {
  HostTensor x(shape, dtype);
  for (int64_t i = 0; i < x.numel(); ++i) x.set(i, i == 0 ? first : i % 2 == 0 ? even : odd);
  return x;
}

Answer<Variance> deviation(const std::string& name, const HostTensor& src, double dst,
                           double mean) {
  return {
      name, {.correction = 0, .root = true}, {src}, {precisely({}, {dst}), precisely({}, {mean})}};
}

std::vector<Answer<Variance>> answers() {
  const HostTensor x = f32({2, 3}, {1, 2, 6, 4, 4, 4});
  const auto halves = [](DType dtype, double a, double b) {
    return alternating({3000}, dtype, a, a, b);
  };
  return {
      {"rows", {{1}}, {x}, {f32({2}, {7, 0}), f32({2}, {3, 4})}},
      {"columns", {{0}, 0, true, true}, {x}, {f32({1, 3}, {1.5, 1, 1}), f32({1, 3}, {2.5, 3, 5})}},
      {"no degrees of freedom", {{1}, 3}, {x}, {precisely({2}, {kInf, kNone}), f32({2}, {3, 4})}},
      deviation("nothing", zeros({0}), kNone, kNone),
      deviation("infinity", f32({2}, {1, kInf}), kNone, kNone),
      deviation("equal elements", filled({70001}, 0.1, DType::f64), 0, 0.1),
      deviation("a large mean", halves(DType::f32, 0x1p24 - 3, 0x1p24 - 1), 1, 0x1p24 - 2),
      deviation("a large mean in f64", halves(DType::f64, 0x1p53 - 3, 0x1p53 - 1), 1, 0x1p53 - 2),
      deviation("the top of f32", halves(DType::f32, 0x1.8p127, -0x1p127), 0x1.4p127, 0x1p125),
      deviation("the bottom of f32", halves(DType::f32, 0x3p-120, 0x1p-120), 0x1p-120, 0x2p-120),
      deviation("the top of f64", halves(DType::f64, 0x1.8p1023, -0x1p1023), 0x1.4p1023, 0x1p1021),
      deviation("an outlier comes first", alternating({4097}, DType::f64, 0.1, 4097.1, 4097.1), 64,
                4096.1)};
}

const bool kRegistered = register_spec<Variance>({
    .dtypes = kFloats,
    .tolerance = rounded_once(32),
    .cases = cases(),
    .generate = generate,
    .answers = answers(),
    .layout_errors = {{{{2}}, {zeros({2, 3})}, "axis 2 is out of range for src f32[2,3]"},
                      {{}, {i32({2}, {1, 2})}, "src i32[2] must be a float"},
                      {{.correction = kInf}, {zeros({2})}, "correction = inf must be finite"}},
    .images = true,
});

Case<VarianceBackward> backward(const Variance& param, const Shape& shape, const DTypes& dtypes,
                                bool has_grad_mean) {
  const Shape reduced = Handle::naive()
                            .create_operator(param)
                            .deduce_layout({TensorLayout(shape, DType::f32)})
                            .dst.shape();
  const Input grad = data(reduced, uniform(1, 2));
  return {to_string(param) + " of " + to_string(shape),
          {param.axes, param.correction, param.keepdims, param.root},
          {grad, data(shape, uniform(1, 4)),
           has_grad_mean ? std::optional(widened(grad)) : std::nullopt},
          dtypes};
}

std::vector<Case<VarianceBackward>> backward_cases() {
  std::vector<Case<VarianceBackward>> all;
  for (const Form& form : forms()) {
    const Variance param{form.axes, 1, false, all.size() % 2 == 0};
    all.push_back(backward(param, form.shape, form.dtypes, all.size() % 3 == 0));
  }
  return all;
}

Case<VarianceBackward> generate_backward(Generator& random) {
  const Shape shape = random_shape(random, 0, 4);
  return backward(drawn(random, shape), shape, {}, random.chance(0.5));
}

std::vector<Answer<VarianceBackward>> backward_answers() {
  const VarianceBackward root{.correction = 0, .root = true};
  return {{"with the mean",
           {},
           {f32({}, {2}), f32({3}, {1, 2, 6}), f32({}, {3})},
           {f32({3}, {-3, -1, 7})}},
          {"a mean that f32 cannot hold",
           {},
           {f32({}, {1}), f32({2}, {0x1p24F - 2, 0x1p24F - 1})},
           {f32({2}, {-1, 1})}},
          {"a deviation of 0", root, {f32({}, {1}), f32({2}, {3, 3})}, {zeros({2})}},
          {"no degrees of freedom",
           {.correction = 2},
           {f32({}, {1}), f32({2}, {1, 2})},
           {precisely({2}, {kNone, kNone})}},
          {"the top of f64",
           root,
           {precisely({}, {1024}), precisely({2}, {0x1.8p1023, -0x1.8p1023})},
           {precisely({2}, {512, -512})}}};
}

void gradient(const Handle& handle, Generator& random) {
  for (const bool root : {false, true}) {
    const Variance param{{0, 2}, one_of<double>(random, {0, 1}), random.chance(0.5), root};
    const VarianceBackward back{param.axes, param.correction, param.keepdims, root};
    HostTensor x = sample({2, 3, 4}, random);
    check_gradient_by(
        x, [&] { return run(handle, param, {x}).dst; },
        [&](const HostTensor& grad) {
          return run(handle, back, {grad, x}).grad_src;
        },
        random);
    check_gradient_by(
        x, [&] { return run(handle, param, {x}).mean; },
        [&](const HostTensor& grad) {
          return run(handle, back, {zeros(grad.shape(), DType::f64), x, grad}).grad_src;
        },
        random);
  }
}

const bool kBackwardRegistered = register_spec<VarianceBackward>({
    .dtypes = kFloats,
    .tolerance = rounded_once(32),
    .cases = backward_cases(),
    .generate = generate_backward,
    .answers = backward_answers(),
    .layout_errors = {{{{1}}, {zeros({3}), zeros({2, 3})}, "grad_dst f32[3] must be f32[2]"},
                      {{}, {zeros({}), zeros({2}), zeros({1})}, "grad_mean f32[1] must be f32[]"}},
    .gradients = {{"src, through each result", gradient}},
    .images = true,
});

}  // namespace
}  // namespace tenon::test::variance
