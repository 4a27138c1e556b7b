#include "drivers/floats.h"

namespace tenon::test::search_sorted {
namespace {

/// Both have many ties, and the extremes, zeros and NaNs.
Case<SearchSorted> search(bool right, const Shape& sorted, const Shape& values,
                          const DTypes& dtypes = {}) {
  const Input ascending([=](DType dtype, Generator& random) {
    return run(Handle::naive(), Sort{}, {tied(sorted, 30)(dtype, random)}).values;
  });
  return {to_string(SearchSorted{right}) + " of " + to_string(values) + " in " + to_string(sorted),
          {right},
          {ascending, tied(values, 30)},
          dtypes,
          {},
          {sorted.back() % 2 == 0 ? LayoutHint{DType::i32} : LayoutHint{}}};
}

Case<SearchSorted> generate(Generator& random) {
  const Shape sorted = random_shape(random, 1, 3);
  return search(random.chance(0.5), sorted,
                sorted.size() == 1 ? random_shape(random, 0, 3)
                                   : sorted.with(sorted.size() - 1, random.between(0, 20)));
}

const HostTensor kSorted = f32({6}, {-kInf, -0.0, 0, 2, kInf, kNaN});
const HostTensor kValues = f32({5}, {-kInf, 0, 1, kInf, kNaN});

const bool kRegistered = register_spec<SearchSorted>({
    .cases = {search(false, {0}, {3}), search(true, {3}, {0}), search(true, {4}, {}),
              search(false, {16}, {300}), search(true, {17}, {9, 31}),
              search(false, {300, 5}, {300, 1}),
              search(true, {3, 1000}, {3, 7001}, {DType::f32, DType::i64})},
    .generate = generate,
    .answers = {{"left", {}, {kSorted, kValues}, {i64({5}, {0, 1, 3, 4, 5})}},
                {"right", {true}, {kSorted, kValues}, {i64({5}, {1, 3, 3, 5, 6})}},
                {"beyond a double",
                 {},
                 {i64({2}, {INT64_MAX - 1, INT64_MAX}), i64({1}, {INT64_MAX})},
                 {i64({1}, {1})}}},
    .layout_errors = {{{}, {zeros({}), kValues}, "sorted f32[] needs an axis to search"},
                      {{},
                       {kSorted, i64({}, {0})},
                       "values i64[] must have the dtype of sorted f32[6]"},
                      {{},
                       {zeros({2, 3}), kValues},
                       "values f32[5] must have the leading axes of sorted f32[2,3]"}},
});

}  // namespace
}  // namespace tenon::test::search_sorted
