#include "drivers/floats.h"

namespace tenon::test::repeat_interleave {
namespace {

Case<RepeatInterleave> repeat(const RepeatInterleave& param, const Shape& src, int64_t most,
                              bool is_shared = false, const DTypes& dtypes = {}) {
  const Shape entries = is_shared ? Shape() : Shape{src[(param.axis + src.size()) % src.size()]};
  return {to_string(param) + " of " + to_string(src) + " by " + to_string(entries),
          param,
          {data(src), indices(entries, 0, most)},
          dtypes};
}

Case<RepeatInterleave> generate(Generator& random) {
  const Shape src = random_shape(random, 1, 3);
  const auto capacity = random.chance(0.5) ? std::optional(random.between(0, 60)) : std::nullopt;
  return repeat({random_axis(random, src), capacity}, src, 3, random.chance(0.3));
}

const HostTensor kSrc = f32({2, 3}, {1, 2, 3, 4, 5, 6});
const HostTensor kRepeats = i64({3}, {2, 0, 1});

const bool kRegistered = register_spec<RepeatInterleave>({
    .cases = {repeat({}, {0, 3}, 2), repeat({}, {3, 0}, 2), repeat({0, 5}, {0}, 2, true),
              repeat({}, {9}, 200), repeat({1}, {3, 7, 2}, 5), repeat({}, {9, 48}, 3, true),
              repeat({}, {700, 4}, 12), repeat({}, {700, 5}, 12),  // Slices within a cache line.
              repeat({}, {30001}, 4, false, {DType::u8, DType::i64}),
              repeat({-1, 9000}, {5, 3000}, 4, false, {DType::f32})},
    .generate = generate,
    .answers = {{"exact", {1}, {kSrc, kRepeats}, {f32({2, 3}, {1, 1, 3, 4, 4, 6}), i64({}, {3})}},
                {"padded",
                 {1, 4},
                 {kSrc, kRepeats},
                 {f32({2, 4}, {1, 1, 3, 0, 4, 4, 6, 0}), i64({}, {3})}},
                {"overflowing",
                 {0, 1},
                 {kSrc, i64({}, {int64_t{1} << 40})},
                 {f32({1, 3}, {1, 2, 3}), i64({}, {int64_t{1} << 41})}}},
    .layout_errors = {{{}, {kSrc, kRepeats}, "repeats i64[3] does not broadcast to [2]"},
                      {{1, -1}, {kSrc, kRepeats}, "capacity = -1 is negative"}},
    .index_errors = {{{1}, {kSrc, i32({3}, {2, -1, 1})}, "repeats[1] = -1 is negative"},
                     {{0, 3},
                      {kSrc, i64({2}, {INT64_MAX, INT64_MAX})},
                      "repeats[0] = 9223372036854775807 is too large"}},
});

}  // namespace
}  // namespace tenon::test::repeat_interleave
