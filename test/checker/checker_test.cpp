#include <malloc.h>

#include "support/backends.h"
#include "support/literals.h"
#include "support/scoped_setting.h"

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

/// Bare memory has no poison and no guard zones. See docs/gpu-host.md.
class BareMemory : public OnEachBackend {
  ScopedSetting bare_{"TENON_BARE_MEMORY", "1"};
};

TEST_P(BareMemory, GivesResultsInEveryLayout) {
  Checker<Cumsum> checker(handle());
  EXPECT_FALSE(checker.set_dtype(0, DType::i32).execs({{3, 4, 5}}).reached().empty());
}

// gpu-run expects initcheck to report this test, which shows that the tool is watching.
TEST_P(BareMemory, LeavesAReadOfTheWorkspaceToTheSanitizer) {
  const auto copy = handle().create_operator<Relayout>();
  const auto kernel = [&](const auto& in, const auto& out, Workspace workspace) {
    const TensorND scratch(workspace.data, {{64}, DType::u8});
    copy.exec({scratch.slice(0, 0, 64, 2)}, {scratch.slice(0, 1, 64, 2)});
    copy.exec(in, out);
  };
  Checker<Relayout> checker(handle());
  checker.set_contract(false).set_kernel(kernel, 64).execs({{5}});
  EXPECT_THAT(checker.reached(), testing::Contains(testing::StartsWith("your kernel")));
}

INSTANTIATE_TEST_SUITE_P(, BareMemory, all_backends(), testing::PrintToStringParamName());

/// Checks a copy on the host that first calls `look(dst, workspace)`.
void check_copy(const char* bare, const std::function<void(const TensorND&, Workspace)>& look,
                bool contract = false) {
  const ScopedSetting setting("TENON_BARE_MEMORY", bare);
  const auto kernel = [&](const auto& in, const auto& out, Workspace workspace) {
    look(out.dst, workspace);
    Handle::naive().create_operator<Relayout>().exec(in, out);
  };
  Checker<Relayout>(Handle::naive())
      .set_contract(contract)
      .set_kernel(kernel, 64)
      .execs({{20, 30}});
}

TEST(BareMemorySwitch, LeavesOutputsAndWorkspaceAsAllocated) {
  std::vector<uint8_t> seen;
  const auto look = [&](const TensorND& dst, Workspace workspace) {
    seen = {dst.as<uint8_t>()[40], static_cast<uint8_t*>(workspace.data)[40]};
  };
  check_copy("0", look);
  EXPECT_THAT(seen, testing::ElementsAre(0xa5, 0xa5));
  mallopt(M_PERTURB, 1);  // Or a new block might hold the poison of one that was freed.
  check_copy("1", look);
  mallopt(M_PERTURB, 0);
  EXPECT_THAT(seen, testing::ElementsAre(testing::Ne(0xa5), testing::Ne(0xa5)));
}

TEST(BareMemorySwitch, GivesAnOutputAnAllocationOfItsOwnSize) {
  size_t allocated = 0;
  check_copy("1",
             [&](const TensorND& dst, Workspace) { allocated = malloc_usable_size(dst.data); });
  EXPECT_THAT(allocated, testing::AllOf(testing::Ge(2400), testing::Lt(2400 + 256)));
}

TEST(BareMemorySwitch, ReadsNeitherGapsNorTheWorkspace) {
  const auto mark_gap = [](const TensorND& dst, Workspace) {
    const Strides& strides = dst.layout.strides();
    if (strides[1] == 2) dst.as<float>()[1] = 9;
    if (strides[1] == 1 && strides[0] > 30) dst.as<float>()[30] = 9;
  };
  // The workspace starts one byte into its allocation.
  const auto mark_workspace = [](const TensorND&, Workspace workspace) {
    static_cast<uint8_t*>(workspace.data)[-1] = 9;
  };
  EXPECT_THAT([&] { check_copy("0", mark_gap, true); }, throws<CheckFailure>("outside dst"));
  EXPECT_THAT([&] { check_copy("0", mark_workspace); },
              throws<CheckFailure>("outside the workspace"));
  EXPECT_NO_THROW(check_copy("1", mark_gap, true));
  EXPECT_NO_THROW(check_copy("1", mark_workspace));
}

TEST(BareMemorySwitch, RefusesOtherValues) {
  EXPECT_THAT([] { check_copy("yes", {}); },
              throws<UnsupportedError>("TENON_BARE_MEMORY is 'yes'; it must be 0 or 1"));
}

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
