#include "common/math/philox.h"
#include "drivers/floats.h"

// python/tests/test_distributions.py has the statistical tests, which take many calls.

namespace tenon::test::permutations {
namespace {

Case<Permutation> permute(int64_t size, uint64_t seed, DType dtype) {
  Case<Permutation> made{std::to_string(size) + " in " + to_string(dtype),
                         {size, seed},
                         {in_dtype(DType::i64, data({}))}};
  made.hints = {LayoutHint{dtype}};
  return made;
}

Case<Permutation> generate(Generator& random) {
  const int64_t size = random.between(0, 700);
  const uint64_t seed = random.bits();
  Case<Permutation> made = permute(size, seed, random.chance(0.5) ? DType::i32 : DType::i64);
  if (random.chance(0.3)) made.inputs.offset.reset();
  return made;
}

void has_each_number_once(const Handle& handle, Generator& random) {
  const int64_t size = random.between(1, random.chance(0.3) ? 300 : 3000);
  const HostTensor dst = run(handle, Permutation{size, random.bits()}, {}).dst;
  std::vector<bool> is_seen(size);
  for (int64_t i = 0; i < size; ++i) {
    expect_that(dst.bits(i) < is_seen.size() && !is_seen[dst.bits(i)], "each number comes once");
    is_seen[dst.bits(i)] = true;
  }
}

void refuses_dtypes(const Handle& handle, Generator& /*random*/) {
  expect_refusal("Permutation: dst f32[2] must be i32 or i64",
                 [&] { run(handle, Permutation{2}, {}, {LayoutHint{DType::f32}}); });
  expect_refusal("Permutation: dst i32[2147483649] cannot hold 2147483648", [&] {
    run(handle, Permutation{(int64_t{1} << 31) + 1}, {}, {LayoutHint{DType::i32}});
  });
}

// As fractions, the draws of elements 1 to 3 are 0.61, 0.36 and 0.04. So their partners are 1, 1
// and 0.
static_assert(detail::Philox{0, 0}.long_draw(1) >> 56 == 0x9b);
static_assert(detail::Philox{0, 0}.long_draw(2) >> 56 == 0x5c);
static_assert(detail::Philox{0, 0}.long_draw(3) >> 56 == 0x09);

const bool kRegistered = register_spec<Permutation>({
    .dtypes = {DType::i64},
    .cases = {permute(0, 1, DType::i64), permute(1, 2, DType::i64), permute(256, 3, DType::i32),
              permute(257, 4, DType::i64), permute(1024, 5, DType::i32),
              permute(20001, 6, DType::i64)},
    .generate = generate,
    .answers = {{"one", {1}, {}, {i64({1}, {0})}}, {"four", {4}, {}, {i64({4}, {3, 2, 1, 0})}}},
    .layout_errors = {{{-1}, {}, "size = -1 is negative"},
                      {{2}, {zeros({})}, "offset f32[] must be i64[]"}},
    .laws = {{"each number comes once", has_each_number_once},
             {"dtypes that are refused", refuses_dtypes}},
});

}  // namespace
}  // namespace tenon::test::permutations
