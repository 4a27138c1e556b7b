#include <cmath>
#include "specs/terms.h"

namespace tenon::test::rope {
namespace {

Case<Rope> rotate(const Rope& param, const Shape& src, int64_t pairs,
                  const std::optional<Shape>& positions, const DTypes& dtypes = {}) {
  const Input table = wide_if(pairs % 2 == 0, terms({src[2] + 3, pairs}));
  Case<Rope> made{to_string(param) + " of " + to_string(src) + " by " + std::to_string(pairs),
                  param,
                  {terms(src), table, table},
                  dtypes};
  if (positions) made.inputs.positions = indices(*positions, 0, src[2] + 2);
  return made;
}

std::vector<Case<Rope>> cases() {
  std::vector<Case<Rope>> all = {rotate({}, {0, 2, 3, 4}, 2, {}),
                                 rotate({}, {1, 2, 3, 4}, 0, Shape{3})};
  for (const bool interleaved : {false, true}) {
    all.push_back(rotate({interleaved}, {2, 3, 5, 64}, 32, Shape{2, 5}));
    all.push_back(rotate({interleaved, true}, {1, 2, 3, 91}, 19, {}));
    all.push_back(rotate({interleaved}, {2, 4, 70, 128}, 64, Shape{70}, {DType::bf16}));
  }
  return all;
}

Case<Rope> generate(Generator& random) {
  const Shape src{random.between(1, 3), random.between(1, 3), random.between(1, 5),
                  random.between(1, 40)};
  const Rope param{random.chance(0.5), random.chance(0.5)};
  const int64_t pairs = random.between(0, src[3] / 2);
  return rotate(param, src, pairs,
                one_of<std::optional<Shape>>(
                    random, {std::nullopt, Shape{src[0], src[2]}, Shape{src[0], 1}, Shape()}));
}

void inverse_is_gradient(const Handle& handle, Generator& random) {
  const bool interleaved = random.chance(0.5);
  HostTensor src = sample({1, 2, 2, 5}, random);
  const HostTensor cos = sample({2, 2}, random);
  const HostTensor sin = sample({2, 2}, random);
  check_gradient_by(
      src,
      [&] {
        return run(handle, Rope{interleaved}, {src, cos, sin}).dst;
      },
      [&](const HostTensor& grad) {
        return run(handle, Rope{interleaved, true}, {grad, cos, sin}).dst;
      },
      random);
}

const HostTensor kVector = f32({1, 1, 1, 5}, {1, 2, 3, 4, 5});
const HostTensor kCos = f32({2, 2}, {kNaN, kNaN, 0, 1});
const HostTensor kSin = f32({2, 2}, {kNaN, kNaN, 1, 0});
const HostTensor kSecond = i64({}, {1});

const bool kRegistered = register_spec<Rope>({
    .dtypes = kFloats,
    .tolerance = relative(0.5),
    .cases = cases(),
    .generate = generate,
    .answers =
        {{"halves", {}, {kVector, kCos, kSin, kSecond}, {f32({1, 1, 1, 5}, {-3, 2, 1, 4, 5})}},
         {"interleaved",
          {true},
          {kVector, kCos, kSin, kSecond},
          {f32({1, 1, 1, 5}, {-2, 1, 3, 4, 5})}},
         {"a far position beside 16-bit data",
          {},
          {HostTensor({1, 1, 1, 2}, DType::bf16, {1, 0}), f32({1, 1}, {std::cos(4098)}),
           f32({1, 1}, {std::sin(4098)})},
          {f32({1, 1, 1, 2}, {0.2061, 0.9785})}}},
    .layout_errors = {{{},
                       {zeros({1, 1, 1, 3}), kCos, kSin},
                       "cos f32[2,2] has more pairs than a vector of src f32[1,1,1,3]"},
                      {{},
                       {zeros({1, 1, 3, 4}), kCos, kSin},
                       "cos f32[2,2] has fewer rows than src f32[1,1,3,4] has steps of time"}},
    .index_errors = {{{},
                      {kVector, kCos, kSin, i32({1, 1}, {2})},
                      "positions[0, 0] = 2 is out of range for axis 0 of cos f32[2,2]"}},
    .gradients = {{"the inverse is the gradient", inverse_is_gradient}},
});

}  // namespace
}  // namespace tenon::test::rope
