#include <cmath>

#include "specs/rows.h"

namespace tenon::test::softmax {
namespace {

int64_t length_of(const Softmax& param, const Shape& shape) {
  return shape[param.axis < 0 ? param.axis + shape.size() : param.axis];
}

/// The exponential's own error, and then that of the sum.
Tolerance tolerance_of(int64_t length) { return rounded_once(1, 36 + length); }

Case<Softmax> forward(const Softmax& param, const Shape& shape, const DTypes& dtypes = {}) {
  return {to_string(param) + " of " + to_string(shape),
          param,
          {data(shape, uniform(-6, 4))},
          dtypes,
          tolerance_of(length_of(param, shape))};
}

/// A line of dst adds up to about a half. With a whole, a constant grad_dst would cancel to
/// nothing.
Case<SoftmaxBackward> backward(const Softmax& param, const Shape& shape,
                               const DTypes& dtypes = {}) {
  const int64_t length = length_of(param, shape);
  const double low = 0.25 / static_cast<double>(length);
  const Rng dst = param.log ? uniform(std::log(low), std::log(3 * low)) : uniform(low, 3 * low);
  return {to_string(param) + " of " + to_string(shape),
          {param.axis, param.log},
          {data(shape, uniform(-1, 2)), data(shape, dst)},
          dtypes,
          rounded_once(2, 36 + length)};
}

template <class Op>
using Maker = Case<Op> (*)(const Softmax&, const Shape&, const DTypes&);

template <class Op>
std::vector<Case<Op>> cases(Maker<Op> make) {
  const DTypes two = {DType::f16, DType::f32};
  std::vector<Case<Op>> all;
  for (const bool log : {false, true}) {
    for (const auto& [shape, dtypes] : rows_of_each_size())
      all.push_back(make({-1, log}, shape, dtypes));
    all.push_back(make({1, log}, {2, 21, 37}, {}));
    all.push_back(make({0, log}, {700, 3}, two));
    all.push_back(make({0, log}, {3, 2056}, two));
    all.push_back(make({1, log}, {2, 300, 40}, {DType::bf16}));
    all.push_back(make({0, log}, {4200, 17}, two));  // Columns that are cut into parts.
  }
  return all;
}

std::vector<Case<Softmax>> forward_cases() {
  std::vector<Case<Softmax>> all = cases<Softmax>(forward);
  for (const Softmax& param : {Softmax{1}, Softmax{1, true}, Softmax{0}, Softmax{0, true}}) {
    const std::string name = to_string(param);
    all.push_back({name + " of specials",
                   param,
                   {sprinkled(data({19, 37}, uniform(-4, 4)), {kNaN, kInf, -kInf, -kInf, -kInf})}});
    all.push_back({name + " far above zero", param, {data({19, 37}, uniform(29990, 30000))}});
    all.push_back({name + " far below zero", param, {data({19, 37}, uniform(-30000, -29000))}});
  }
  return all;
}

template <class Op>
Case<Op> generate(Maker<Op> make, Generator& random) {
  const Shape shape = random_shape(random, 1, 4);
  return make({random_axis(random, shape), random.chance(0.5)}, shape, {});
}

/// -inf, and then 1000 twice.
Answer<Softmax> masked(const Shape& shape, int axis) {
  HostTensor src = filled(shape, -kInf);
  HostTensor dst = zeros(shape);
  for (int64_t i = src.numel() - 2 * src.numel() / shape[axis]; i < src.numel(); ++i) {
    src.set(i, 1000);
    dst.set(i, 0.5);
  }
  return {"masked " + to_string(shape), {axis}, {src}, {dst}};
}

std::vector<Answer<Softmax>> answers() {
  return {masked({70}, 0),
          masked({20001}, 0),
          masked({70, 19}, 0),
          masked({4200, 8}, 0),
          {"lines with no answer",
           {},
           {f32({4, 2}, {kNaN, 1, 1, kInf, -kInf, -kInf, 7, 7})},
           {f32({4, 2}, {kNaN, kNaN, kNaN, kNaN, kNaN, kNaN, 0.5, 0.5})}},
          {"logarithms do not underflow",
           {-1, true},
           {f32({3}, {-1000, -kInf, 0})},
           {f32({3}, {-1000, -kInf, 0})}},
          {"16-bit accumulation", {}, {zeros({4096}, DType::f16)}, {filled({4096}, 0x1p-12)}},
          {"rows in PyTorch",
           {},
           {wave({2, 3})},
           {precisely({2, 3}, {0.112719205, 0.648654237, 0.238626558, 0.665240956, 0.244728471,
                               0.0900305732})}},
          {"logarithms of columns in PyTorch",
           {0, true},
           {wave({2, 3})},
           {precisely({2, 3}, {-2.57888973, -0.57593942, -0.57593942, -0.0788897343, -0.82593942,
                               -0.82593942})}}};
}

void gradient(const Handle& handle, Generator& random) {
  for (const bool log : {false, true}) {
    HostTensor src = sample({2, 3, 4}, random);
    const int axis = random_axis(random, src.shape());
    const auto dst = [&] { return run(handle, Softmax{axis, log}, {src}).dst; };
    const auto of_src = [&](const HostTensor& grad) {
      return run(handle, SoftmaxBackward{axis, log}, {grad, dst()}).grad_src;
    };
    check_gradient_by(src, dst, of_src, random);
  }
}

const bool kRegistered = register_spec<Softmax>({
    .dtypes = kFloats,
    .tolerance = tolerance_of(37),
    .cases = forward_cases(),
    .generate = [](Generator& random) { return generate<Softmax>(forward, random); },
    .answers = answers(),
    .layout_errors = {{{2}, {zeros({2, 3})}, "axis 2 is out of range for src f32[2,3]"},
                      {{}, {zeros({})}, "axis -1 is out of range for src f32[]"},
                      {{}, {zeros({2}, DType::i32)}, "src i32[2] must be a float"}},
});

const bool kBackwardRegistered = register_spec<SoftmaxBackward>({
    .dtypes = kFloats,
    .tolerance = rounded_once(4),
    .cases = cases<SoftmaxBackward>(backward),
    .generate = [](Generator& random) { return generate<SoftmaxBackward>(backward, random); },
    .answers = {{"by hand",
                 {},
                 {f32({3}, {4, -8, 2}), f32({3}, {0.25, 0.25, 0.5})},
                 {f32({3}, {1, -2, 1})}},
                {"a masked logarithm",
                 {-1, true},
                 {f32({2}, {3, 5}), f32({2}, {-kInf, 0})},
                 {f32({2}, {3, -3})}},
                {"16-bit accumulation",
                 {},
                 {filled({4096}, 1, DType::f16), filled({4096}, 0x1p-12, DType::f16)},
                 {zeros({4096})}}},
    .layout_errors = {{{}, {zeros({3}), zeros({2})}, "grad_dst f32[3] must be f32[2]"},
                      {{1}, {zeros({2}), zeros({2})}, "axis 1 is out of range for dst f32[2]"}},
    .gradients = {{"src", gradient}},
});

}  // namespace
}  // namespace tenon::test::softmax
