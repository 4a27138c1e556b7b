#include <cmath>
#include "drivers/floats.h"

namespace tenon::test::sampling {
namespace {

Case<Sample> draw(const Sample& param, const Shape& shape, const DTypes& dtypes = {}) {
  return {to_string(param) + " of " + to_string(shape),
          param,
          {data(shape, uniform(-6, 6)), i64({}, {shape.back()})},
          dtypes};
}

std::vector<Case<Sample>> cases() {
  std::vector<Case<Sample>> all = {draw({}, {0, 3}), draw({}, {3, 0}), draw({}, {1})};
  for (const Sample& param : {Sample{1}, Sample{2, 0}, Sample{3, 0.7, 50}, Sample{4, 1.5, {}, 0.9},
                              Sample{5, 2, 300, 0.95, 0.2}}) {
    all.push_back(draw(param, {2, 5003}, {DType::bf16, DType::f32}));
    all.push_back(draw(param, {5, 4}));
    all.back().name += " on specials";
    all.back().inputs.logits = tied({5, 4});
  }
  return all;
}

Case<Sample> generate(Generator& random) {
  Sample param{random.bits(), one_of<double>(random, {0, 1e-40, 0.5, 1, 1, 3, 1e40})};
  if (random.chance(0.5)) param.top_k = random.between(1, 9);
  if (random.chance(0.5)) param.top_p = random.unit();
  if (random.chance(0.3)) param.min_p = random.unit();
  return draw(param, {random.between(1, 3), random.between(1, 90)});
}

/// Pearson's statistic has at most 3 degrees of freedom here, and passes 35 once in 10^7 times.
void follows_the_distribution(const Handle& handle, Generator& random) {
  const int64_t draws = handle.info().backend == Backend::cuda ? 60 : 4000;
  const std::array<double, 4> odds = {1, 4, 2, 3};
  const auto [param, wanted] = one_of<std::pair<Sample, std::array<double, 4>>>(
      random, {{{random.bits()}, odds},
               {{random.bits(), 0.5}, {1, 16, 4, 9}},
               {{random.bits(), 1, 2}, {0, 4, 0, 3}},
               {{random.bits(), 1, {}, 0.75}, {0, 4, 2, 3}},
               {{random.bits(), 1, 3, 0.75}, {0, 4, 0, 3}},
               {{random.bits(), 1, {}, 1, 0.4}, {0, 4, 2, 3}}});
  HostTensor logits = zeros({draws, 4});
  for (int64_t i = 0; i < logits.numel(); ++i) logits.set(i, 10 + std::log(odds.at(i % 4)));
  const HostTensor index = run(handle, param, {logits}).index;
  std::array<double, 4> counts{};
  for (int64_t i = 0; i < draws; ++i) ++counts.at(index.bits(i));
  double statistic = 0;
  for (size_t i = 0; i < counts.size(); ++i) {
    const double expected =
        static_cast<double>(draws) * wanted[i] / (wanted[0] + wanted[1] + wanted[2] + wanted[3]);
    statistic += counts[i] == expected ? 0 : std::pow(counts[i] - expected, 2) / expected;
  }
  expect_that(statistic < 35, "the draws of " + to_string(param) + " follow its probabilities");
}

const HostTensor kRows = f32({4, 3}, {1, 9, 9, -kInf, -kInf, -kInf, 0, kNaN, 0, 0, 3e38, kInf});

const bool kRegistered = register_spec<Sample>({
    .dtypes = kFloats,
    .cases = cases(),
    .generate = generate,
    .answers =
        {{"greedy", {.temperature = 0}, {kRows}, {i64({4}, {1, -1, -1, 2})}},
         {"a top_p of 0 keeps the best", {.top_p = 0}, {f32({3}, {1, 1.5, 1})}, {i64({}, {1})}},
         {"masked logits are never drawn",
          {.temperature = 1e30},
          {f32({3}, {-kInf, -kInf, -7})},
          {i64({}, {2})}}},
    .layout_errors =
        {{{.temperature = -1}, {kRows}, "temperature = -1 must be finite and at least 0"},
         {{.top_k = 0}, {kRows}, "top_k = 0 must be at least 1"},
         {{.top_p = 2}, {kRows}, "top_p = 2 must be from 0 to 1"},
         {{}, {zeros({})}, "logits f32[] needs a last axis of fewer than 2^31 elements"}},
    .laws = {{"the draws follow the distribution", follows_the_distribution}},
});

}  // namespace
}  // namespace tenon::test::sampling
