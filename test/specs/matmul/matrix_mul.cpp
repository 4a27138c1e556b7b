#include "specs/terms.h"

namespace tenon::test::matrix_mul {
namespace {

using Activation = MatrixMul::Activation;

Case<MatrixMul> product(const Shape& a, const Shape& b, unsigned extras = 0,
                        Activation activation = Activation::none, const DTypes& dtypes = {}) {
  const MatrixMul param{activation};
  Case<MatrixMul> made{to_string(param) + " of " + to_string(a) + " and " + to_string(b) +
                           ", extras " + std::to_string(extras),
                       param,
                       {terms(a), terms(b)},
                       dtypes_for(extras, dtypes)};
  const Shape dst = Handle::naive()
                        .create_operator(param)
                        .deduce_layout({{a, DType::f32}, {b, DType::f32}})
                        .dst.shape();
  if ((extras & kBias) != 0)
    made.inputs.bias = wide_if((extras & kWideBias) != 0, terms({b.back()}));
  if ((extras & kAddend) != 0)
    made.inputs.addend = wide_if((extras & kWideOutput) != 0, terms(dst));
  made.hints.dst = hint_for(extras);
  if (activation > Activation::relu) {
    // Where it is all far below 0, GELU is right only relative to its argument.
    made.inputs = {data(a, quarters(0, 1)), data(b, quarters(0, 0.5)),
                   data({b.back()}, quarters(-1, 1))};
    made.tolerance = rounded_once(8);
  }
  return made;
}

std::vector<Case<MatrixMul>> cases() {
  const DTypes one = {DType::f32};
  std::vector<Case<MatrixMul>> all = {
      product({2, 3}, {3, 3}), product({1, 1}, {1, 1}, kBias | kAddend), product({1, 40}, {40, 33}),
      product({33, 40}, {40, 1}, kAddend),
      product({3, 0}, {0, 5}, kBias | kAddend, Activation::relu), product({2, 3, 0}, {0, 5}),
      product({0, 4}, {4, 5}, kBias), product({0, 3, 4}, {1, 4, 5}, kAddend),
      product({4, 5, 6}, {6, 7}, kBias | kAddend), product({5, 6}, {4, 6, 7}, kBias),
      product({2, 1, 3, 4}, {3, 4, 5}, kAddend), product({2, 3, 7, 8}, {2, 3, 8, 9}, kWideOutput),
      product({7, 9}, {9, 19}, kBias, Activation::gelu),
      product({7, 9}, {9, 19}, kBias, Activation::gelu_tanh),
      product({390, 3}, {3, 70}, kBias, Activation::none, one),
      product({13, 5}, {5, 400}, kAddend, Activation::none, {DType::bf16}),
      product({3, 1100}, {1100, 17}, kBias | kAddend, Activation::relu, {DType::f16, DType::f32}),
      // A GPU copies these in aligned chunks, into small tiles and into large ones.
      product({72, 40}, {40, 16}, kBias | kAddend, Activation::none, {DType::bf16}),
      product({2, 72, 8}, {2, 8, 136}, kBias, Activation::gelu, {DType::f16}),
      // Thin products, whose depth or columns are cut for the threads.
      product({1, 2100}, {2100, 37}, kBias, Activation::none, {DType::bf16, DType::f64}),
      product({2, 8, 300}, {2, 300, 21}, kAddend, Activation::none, one),
      product({2, 70, 35}, {2, 35, 5}, kBias | kAddend, Activation::relu),
      product({5, 17}, {17, 1100}, 0, Activation::none, one),
      product({700, 2, 2}, {700, 2, 2}, 0, Activation::none, one)};
  for (const unsigned extras : {1U, 2U, 5U, 7U, 9U, 10U, 15U}) {
    all.push_back(
        product({8, 24}, {24, 18}, extras, extras % 3 == 0 ? Activation::relu : Activation::none));
  }
  return all;
}

Case<MatrixMul> generate(Generator& random) {
  Shape a;
  Shape b;
  for (int64_t i = random.between(-1, 2); i > 0; --i) {
    const int64_t extent = random.between(1, 3);
    a.push_back(random.chance(0.2) ? 1 : extent);
    b.push_back(random.chance(0.4) ? 1 : extent);
  }
  const int64_t depth = random.between(0, 12);
  a.append(Dims{random.between(1, 14), depth}.from(0));
  b.append(Dims{depth, random.between(1, 20)}.from(0));
  return product(a, b, random.bits() % 16,
                 random.chance(0.3) ? Activation::relu : Activation::none);
}

void gradient(const Handle& handle, Generator& random) {
  HostTensor a = sample({2, 3, 4}, random);
  HostTensor b = sample({2, 4, 5}, random);
  const auto times = [&](const HostTensor& x, const HostTensor& y) {
    return run(handle, MatrixMul{}, {x, y}).dst;
  };
  const auto turned = [](const HostTensor& x) { return HostTensor(x.view().permute({0, 2, 1})); };
  const auto dst = [&] { return times(a, b); };
  check_gradient_by(
      a, dst, [&](const HostTensor& grad) { return times(grad, turned(b)); }, random);
  check_gradient_by(
      b, dst, [&](const HostTensor& grad) { return times(turned(a), grad); }, random);
}

const bool kRegistered = register_spec<MatrixMul>({
    .dtypes = kFloats,
    .tolerance = kEqual,
    .cases = cases(),
    .generate = generate,
    .answers = {{"by hand",
                 {},
                 {f32({2, 2}, {1, 2, 3, 4}), f32({2, 2}, {5, 6, 7, 8}), f32({2}, {100, 200})},
                 {f32({2, 2}, {119, 222, 143, 250})}},
                {"the output is not read",
                 {},
                 {filled({3, 2}, 1), filled({2, 5}, 1)},
                 {filled({3, 5}, 2)}},
                {"no terms", {}, {zeros({3, 0}), zeros({0, 5})}, {zeros({3, 5})}},
                {"ReLU keeps NaN",
                 {Activation::relu},
                 {f32({3, 1}, {kNaN, -1, 2}), f32({1, 1}, {1})},
                 {f32({3, 1}, {kNaN, 0, 2})}},
                {"strict f32",
                 {},
                 {filled({32, 2}, kAboveOne), filled({2, 32}, 0.5)},
                 {filled({32, 32}, kAboveOne)}},
                {"16-bit accumulation",
                 {},
                 {filled({1, 5000}, 1, DType::f16), filled({5000, 2}, 1, DType::f16)},
                 {filled({1, 2}, 5000)}},
                {"one rounding, after the bias",
                 {},
                 {filled({1, 257}, 1, DType::bf16), filled({257, 1}, 1, DType::bf16),
                  f32({1}, {-256})},
                 {filled({1, 1}, 1)}}},
    .layout_errors =
        {{{},
          {zeros({2, 3}), zeros({4, 5})},
          "a f32[2,3] has 3 columns, but b f32[4,5] has 4 rows"},
         {{}, {zeros({3}), zeros({3, 5})}, "a f32[3] and b f32[3,5] must have rank 2 or more"},
         {{},
          {zeros({2, 1, 1}), zeros({3, 1, 1})},
          "the leading axes of a f32[2,1,1] and b f32[3,1,1] do not broadcast"},
         {{},
          {zeros({1, 1}), zeros({1, 1}, DType::f16)},
          "b f16[1,1] must have the dtype of a f32[1,1]"},
         {{}, {zeros({1, 1}, DType::i32), zeros({1, 1}, DType::i32)}, "a i32[1,1] must be a float"},
         {{}, {zeros({1, 1}), zeros({1, 2}), zeros({3})}, "bias f32[3] must be f32[2]"}},
    .gradients = {{"a and b", gradient}},
});

}  // namespace
}  // namespace tenon::test::matrix_mul
