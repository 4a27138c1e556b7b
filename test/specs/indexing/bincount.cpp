#include "drivers/spec.h"

namespace tenon::test::bincount {
namespace {

Case<Bincount> count(const Bincount& param, const Shape& shape, bool weighted,
                     const std::vector<DType>& dtypes = {}) {
  const int64_t margin = param.bounds == Bounds::skip ? 1 : 0;
  Case<Bincount> given{
      to_string(param) + " of " + to_string(shape) + (weighted ? ", weighted" : ""),
      param,
      {indices(shape, -margin, param.bins - 1 + margin)},
      dtypes};
  if (weighted) given.inputs.weights = exact_terms(shape);
  return given;
}

/// Multiples of 2^-11, so that only long sums round. The contract driver broadcasts one weight to
/// all, and the errors of equal terms add up, where a tolerance takes them to be independent.
Input fractions(const Shape& shape) {
  return Input([=](DType dtype, Generator& random) {
    HostTensor values = uniform_int(0, 2047).make(shape, dtype, random);
    for (int64_t i = 0; i < values.numel(); ++i) values.set(i, values.get(i) / 2048);
    return values;
  });
}

std::vector<Case<Bincount>> cases() {
  const std::vector<DType> one = {DType::f32};
  return {count({0, Bounds::skip}, {5}, false, one),
          count({0, Bounds::skip}, {5}, true),
          count({4}, {0}, true),
          count({9}, {}, true),
          count({9}, {30, 10}, true),
          count({1}, {70000}, false, one),
          count({1000, Bounds::skip}, {70001}, false, one),
          count({kPastGridLimit}, {1000}, false, one),
          count({300, Bounds::skip}, {70001}, true, {DType::f32, DType::f64}),
          count({40000}, {66000}, true, one),
          {"sums that round",
           {2},
           {indices({70001}, 0, 1), fractions({70001})},
           one,
           Tolerance{.terms = 35000}}};
}

Case<Bincount> generate(Generator& random) {
  const Bincount param{random.between(1, 40), random.chance(0.5) ? Bounds::skip : Bounds::strict};
  return count(param, random_shape(random, 0, 3), random.chance(0.7));
}

const HostTensor kIndex = i64({5}, {1, 3, 1, 0, 1});

const bool kRegistered = register_spec<Bincount>({
    .dtypes = {kAllDTypes.begin() + 1, kAllDTypes.end()},
    .cases = cases(),
    .generate = generate,
    .answers =
        {{"counts", {5}, {kIndex}, {i64({5}, {1, 3, 0, 1, 0})}},
         {"weights", {4}, {kIndex, f32({5}, {.5, 2, .25, -1, 4})}, {f32({4}, {-1, 4.75, 0, 2})}},
         {"skipped", {2, Bounds::skip}, {i32({4}, {-1, 1, 2, 1})}, {i64({2}, {0, 2})}}},
    .layout_errors =
        {{{-1}, {kIndex}, "bins = -1 is negative"},
         {{4, Bounds::wrap}, {kIndex}, "bounds = wrap must be strict or skip"},
         {{4}, {zeros({2})}, "index f32[2] must be i32 or i64"},
         {{4}, {kIndex, zeros({4})}, "weights f32[4] must have the shape of index i64[5]"},
         {{4}, {kIndex, zeros({5}, DType::boolean)}, "weights boolean[5] must be numbers"}},
    .index_errors = {{{3}, {kIndex}, "index[1] = 3 is out of range for axis 0 of dst i64[3]"},
                     {{0}, {kIndex}, "index[0] = 1 is out of range for axis 0 of dst i64[0]"},
                     {{2},
                      {iota({40}, DType::i32)},
                      "index[2] = 2 is out of range for axis 0 of dst i64[2]"},
                     {{3},
                      {i32({2}, {0, -1}), f32({2}, {1, 1})},
                      "index[1] = -1 is out of range for axis 0 of dst f32[3]"}},
});

}  // namespace
}  // namespace tenon::test::bincount
