#include <cmath>
#include "drivers/floats.h"

namespace tenon::test::linear_cross_entropy {
namespace {

using Reduced = LossReduction;

const HintsOf<LinearCrossEntropy> kBoth = {.grad_src = LayoutHint{}, .grad_weight = LayoutHint{}};

/// Class 1 is ignored. The gradients are sums that cancel, and do so wholly when the contract
/// driver broadcasts the weight. So these cases check the loss, and `agrees_with_its_parts` the
/// gradients.
Case<LinearCrossEntropy> score(Reduced reduction, double smoothing, int64_t rows, int64_t classes,
                               int64_t dim, const DTypes& dtypes = {}) {
  const LinearCrossEntropy param{1, smoothing, reduction};
  return {to_string(param) + " of " + to_string(Dims{rows, classes, dim}),
          param,
          {data({rows, dim}, quarters(-0.5, 0.5)), data({classes, dim}, quarters(-0.25, 0.25)),
           indices({rows}, classes == 0 ? 1 : 0, std::max<int64_t>(classes - 1, 1))},
          dtypes,
          rounded_once(1, 100 + classes + rows)};
}

Case<LinearCrossEntropy> generate(Generator& random) {
  return score(static_cast<Reduced>(random.between(0, 2)), random.chance(0.5) ? 0 : 0.25,
               random.between(0, 20), random.between(3, 30), random.between(1, 9));
}

/// In a few chunks, of which the last is short. The gradient of 16-bit logits is rounded, so there
/// a sum has an error in each term.
void compare_with_parts(const Handle& handle, Generator& random, DType dtype, int64_t rows,
                        double smoothing) {
  const LinearCrossEntropy param{1, smoothing, static_cast<Reduced>(random.between(0, 2))};
  const HostTensor src = uniform(-1, 1).make({rows, 5}, dtype, random);
  const HostTensor weight = uniform(-1, 1).make({7, 5}, dtype, random);
  const HostTensor labels = indices({rows}, 0, 6)(dtype, random);
  const HostTensor scale = uniform(8, 16).make(
      param.reduction == Reduced::none ? Shape{rows} : Shape(), DType::f32, random);
  const auto got = run(handle, param, {src, weight, labels, scale}, kBoth);

  const Handle naive = Handle::naive();
  const auto times = [&](const HostTensor& a, const HostTensor& b) {
    return run(naive, MatrixMul{}, {a.cast(DType::f64), b.cast(DType::f64)}).dst;
  };
  const auto transposed = [](const HostTensor& x) { return HostTensor(x.view().permute({1, 0})); };
  const auto want =
      run(naive, CrossEntropy{-1, 1, param.label_smoothing, param.reduction},
          {times(src, transposed(weight)), labels, scale}, {.grad_logits = LayoutHint{}});
  const Tolerance of_sums = rounded_once(size_of(dtype) > 2    ? 32
                                         : dtype == DType::f16 ? 1 << 14
                                                               : 1 << 17);
  expect_same("loss", got.loss, want.loss, rounded_once(16));
  expect_same("grad_src", got.grad_src.value(), times(want.grad_logits.value(), weight), of_sums);
  expect_same("grad_weight", got.grad_weight.value(),
              times(transposed(want.grad_logits.value()), src), of_sums);
}

void agrees_with_its_parts(const Handle& handle, Generator& random) {
  const DType dtype = one_of(random, kFloats);
  const int64_t rows = random.chance(0.15) ? 530 : random.between(1, 20);
  compare_with_parts(handle, random, dtype, rows, random.chance(0.5) ? 0 : 0.25);
}

/// A GPU pads the seven classes to eight.
void agrees_with_many_16_bit_rows(const Handle& handle, Generator& random) {
  compare_with_parts(handle, random, one_of(random, kHalves), 270, 0);
}

void gradient(const Handle& handle, Generator& random) {
  const LinearCrossEntropy param{1, 0.2, static_cast<Reduced>(random.between(0, 2))};
  HostTensor src = sample({3, 2}, random);
  HostTensor weight = sample({4, 2}, random);
  const HostTensor labels = i64({3}, {2, 1, 0});
  const auto loss = [&] { return run(handle, param, {src, weight, labels}).loss; };
  check_gradient_by(
      src, loss,
      [&](const HostTensor& grad) {
        return run(handle, param, {src, weight, labels, grad}, {.grad_src = LayoutHint{}})
            .grad_src.value();
      },
      random);
  check_gradient_by(
      weight, loss,
      [&](const HostTensor& grad) {
        return run(handle, param, {src, weight, labels, grad}, {.grad_weight = LayoutHint{}})
            .grad_weight.value();
      },
      random);
}

void takes_less_memory_than_the_logits(const Handle& handle, Generator& /*random*/) {
  const TensorLayout src({8192, 768}, DType::f32);
  const TensorLayout weight({50257, 768}, DType::f32);
  const size_t bytes = handle.create_operator<LinearCrossEntropy>().get_workspace_in_bytes(
      {src, weight, {{8192}, DType::i64}}, kBoth);
  expect_that(bytes < size_t{8192} * 50257 * sizeof(float) / 4,
              "the workspace is under a quarter of the logits");
}

const HostTensor kSrc = f32({2, 2}, {2, 0, 4, 0});
const HostTensor kWeight = f32({2, 2}, {1, 8, 1, -8});

const bool kRegistered = register_spec<LinearCrossEntropy>({
    .dtypes = kFloats,
    .tolerance = rounded_once(4),
    .cases = {score(Reduced::mean, 0, 0, 3, 2), score(Reduced::none, 0, 3, 0, 2),
              score(Reduced::none, 0.125, 9, 131, 20),
              score(Reduced::mean, 0, 530, 5, 3, {DType::bf16, DType::f32})},
    .generate = generate,
    .answers = {{"an ignored row",
                 {},
                 {kSrc, kWeight, i64({2}, {0, -100})},
                 {precisely({}, {std::log(2)}), f32({2, 2}, {0, -8, 0, 0}),
                  f32({2, 2}, {-1, 0, 1, 0})},
                 kBoth},
                {"no rows",
                 {},
                 {zeros({0, 2}), kWeight, i64({0}, {})},
                 {zeros({}), zeros({0, 2}), zeros({2, 2})},
                 kBoth}},
    .layout_errors = {{{},
                       {kSrc, zeros({3, 1}), i64({2}, {0, 0})},
                       "weight f32[3,1] must be f32[3,2]"},
                      {{}, {kSrc, kWeight, i64({}, {0})}, "labels i64[] must be i32[2] or i64[2]"}},
    .index_errors =
        {{{}, {kSrc, kWeight, i32({2}, {0, 2})}, "labels[1] = 2 is out of range for 2 classes"},
         {{}, {kSrc, kWeight, i64({2}, {-1, 0})}, "labels[0] = -1 is out of range for 2 classes"}},
    .laws = {{"it agrees with its parts", agrees_with_its_parts},
             {"it agrees with them for many 16-bit rows", agrees_with_many_16_bit_rows},
             {"it takes less memory than the logits", takes_less_memory_than_the_logits}},
    .gradients = {{"src and weight", gradient}},
});

}  // namespace
}  // namespace tenon::test::linear_cross_entropy
