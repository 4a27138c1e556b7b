#include "drivers/floats.h"

namespace tenon::test::grad_norm {
namespace {

/// With `mixed`, every second gradient is f32.
Case<GradNorm> norm_of(const std::vector<Shape>& shapes, double max_norm, bool mixed = false,
                       const DTypes& dtypes = {}) {
  Case<GradNorm> made{to_string(GradNorm{max_norm}), {max_norm}, {}, dtypes};
  int64_t terms = 0;
  for (const Shape& shape : shapes) {
    const Input grad = data(shape, uniform(-2, 2));
    made.inputs.grads.push_back(mixed && made.inputs.grads.size() % 2 == 1 ? widened(grad) : grad);
    terms += count_of(shape);
  }
  made.name += " of " + std::to_string(terms) + " in " + std::to_string(shapes.size());
  made.tolerance = rounded_once(1, terms + 4);
  if (mixed) made.inputs.loss_scale = f32({}, {3});
  return made;
}

std::vector<Case<GradNorm>> cases() {
  const std::vector<Shape> model = {{7, 151}, {}, {0, 3}, {64}, {4, 3, 3, 3}, {19}};
  const DTypes wide_range = {DType::bf16, DType::f32};
  std::vector<Shape> many;
  for (int64_t i = 0; i < 300; ++i) many.push_back({i * 7 % 23});
  return {norm_of({}, 1),
          norm_of({{0}}, 1),
          norm_of(model, kInf),
          norm_of(model, 0),
          norm_of(model, 1, true),
          norm_of(many, 1, true, {DType::f16, DType::f32}),
          norm_of({{5}, {70001}, {4104}}, 1, false, wide_range),
          {"squares that overflow f32",
           {1},
           {{data({1031}, uniform(-1e30, 1e30))}},
           wide_range,
           rounded_once(1, 1031)},
          {"squares that underflow f32",
           {1},
           {{data({1031}, uniform(-1e-30, 1e-30))}},
           wide_range,
           rounded_once(1, 1031)}};
}

Case<GradNorm> generate(Generator& random) {
  std::vector<Shape> shapes(random.between(1, 5));
  for (Shape& shape : shapes) shape = random_shape(random, 0, 3);
  const double max_norm = 20 * random.unit();
  return norm_of(shapes, max_norm, random.chance(0.5));
}

void finds_one_bad_element(const Handle& handle, Generator& random) {
  const DType dtype = one_of(random, kFloats);
  std::vector<HostTensor> grads = {zeros({19}, dtype), zeros({1031}, dtype), zeros({3}, dtype)};
  HostTensor& grad = grads[random.between(0, 2)];
  const int64_t place = random.between(0, grad.numel() - 1);
  grad.set(place, one_of<double>(random, {kNaN, kInf, -kInf}));
  expect_that(run(handle, GradNorm{}, {grads}).non_finite.get(0) == 1, "non_finite is true");
}

void flags_a_norm_that_overflows(const Handle& handle, Generator& /*random*/) {
  const auto out = run(handle, GradNorm{}, {{filled({4}, 3e38)}});
  expect_that(out.norm.get(0) == kInf && out.non_finite.get(0) == 1, "the norm is not finite");
}

Answer<GradNorm> gives(const std::string& name, double max_norm,
                       const InputsOf<GradNorm, HostTensor>& in, double norm, double clip) {
  return {name,
          {max_norm},
          in,
          {precisely({}, {norm}), precisely({}, {clip}),
           filled({}, norm < kInf ? 0 : 1, DType::boolean)}};
}

const bool kRegistered = register_spec<GradNorm>({
    .dtypes = kFloats,
    .tolerance = rounded_once(2),
    .cases = cases(),
    .generate = generate,
    .answers = {gives("within the limit", 20, {{f32({2}, {3, -4}), f32({}, {12})}}, 13, 1),
                gives("clipped", 1, {{f32({2}, {24, -32})}, f32({}, {8})}, 5, 1 / (5 + 1e-6)),
                gives("nothing", 1, {}, 0, 1),
                gives("16-bit accumulation", kInf, {{filled({4900}, 512, DType::f16)}}, 35840, 1),
                gives("large squares", kInf, {{filled({4}, 0x1p100)}}, 0x1p101, 1),
                gives("infinity", 1, {{f32({2}, {1, -kInf})}}, kInf, 0),
                gives("NaN", 1, {{f32({2}, {kNaN, 1})}}, kNaN, kNaN)},
    .layout_errors = {{{-1}, {{zeros({2})}}, "max_norm = -1 must be at least 0"},
                      {{}, {{zeros({2}, DType::i32)}}, "grads[0] i32[2] must be a float"},
                      {{},
                       {{zeros({2}), zeros({2}, DType::f64)}},
                       "grads[1] f64[2] cannot go with grads[0] f32[2]: all are f64, or none"},
                      {{}, {{zeros({2})}, zeros({1})}, "loss_scale f32[1] must be f32[] or f64[]"}},
    .laws = {{"one bad element is found", finds_one_bad_element},
             {"a norm that overflows", flags_a_norm_that_overflows}},
});

}  // namespace
}  // namespace tenon::test::grad_norm
