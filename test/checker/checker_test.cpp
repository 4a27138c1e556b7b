#include "support/backends.h"
#include "support/literals.h"

namespace tenon::test {
namespace {

class CheckerUse : public OnEachBackend {};

TEST_P(CheckerUse, ChecksShapesInOneExpression) {
  const auto reached = Checker<IndexingOneHot>(handle())
                           .set_param({.axis = 1})
                           .set_dtype(0, DType::bf16)
                           .set_rng(1, uniform_int(0, 9))
                           .execs({{4, 10, 3}, {4, 3}})
                           .reached();
  EXPECT_THAT(reached, testing::Contains(testing::StartsWith(to_string(GetParam()))));
}

TEST_P(CheckerUse, BadInputsDoNotPassForGoodOnes) {
  Checker<IndexingOneHot> checker(handle());
  EXPECT_THROW(checker.execs({{4, 10}, {4}}), LayoutError);
  EXPECT_THROW(checker.set_rng(1, uniform_int(10, 20)).execs({{4, 10}, {4}}), IndexError);
  EXPECT_THAT([&] { checker.set_dtype(2, DType::f32); }, throws<LayoutError>("has no input 2"));
}

INSTANTIATE_TEST_SUITE_P(, CheckerUse, all_backends(), testing::PrintToStringParamName());

bool is_close(const HostTensor& got, const std::vector<double>& want,
              const Tolerance& tolerance = {}) {
  try {
    expect_same("x", got, HostTensor(got.shape(), DType::f64, want), tolerance);
    return true;
  } catch (const CheckFailure&) {
    return false;
  }
}

TEST(Tolerance, FollowsDTypeTermsAndScale) {
  EXPECT_TRUE(is_close({{1}, DType::bf16, {1}}, {1.003}));
  EXPECT_FALSE(is_close({{1}, DType::f16, {1}}, {1.003}));
  EXPECT_FALSE(is_close(f32({2}, {1e-5, 1}), {0, 1}));
  EXPECT_TRUE(is_close(f32({2}, {1e-5, 1}), {0, 1}, {.terms = 1 << 16}));
  EXPECT_FALSE(is_close(f32({2}, {1e-25, 1e-20}), {0, 1e-20}));
}

TEST(Tolerance, SpecialValuesMustMatch) {
  EXPECT_TRUE(is_close(f32({3}, {kNaN, kInf, kInf}), {kNaN, kInf, 1e300}));
  EXPECT_FALSE(is_close(f32({1}, {kNaN}), {1}));
  EXPECT_FALSE(is_close(f32({1}, {1}), {kNaN}));
  EXPECT_FALSE(is_close(f32({1}, {-kInf}), {kInf}));
  EXPECT_THAT([] { expect_same("x", f32({1}, {0.0}), f32({1}, {-0.0})); },
              throws<CheckFailure>("x[0] is 0, not -0"));
}

TEST(GradientCheck, PassesTheRightGradientOnly) {
  const HostTensor x({3}, DType::f64, {0.5, -2, 3});
  const auto cube = [](HostTensor value) {
    for (int64_t i = 0; i < 3; ++i) value.set(i, value.get(i) * value.get(i) * value.get(i));
    return value;
  };
  const auto check_with = [&](double factor) {
    const auto backward = [&](HostTensor grad) {
      for (int64_t i = 0; i < 3; ++i) grad.set(i, grad.get(i) * factor * x.get(i) * x.get(i));
      return grad;
    };
    Generator random(1);
    check_gradient(x, cube, backward, random);
  };
  EXPECT_NO_THROW(check_with(3));
  EXPECT_THROW(check_with(3.00001), CheckFailure);
}

}  // namespace
}  // namespace tenon::test
