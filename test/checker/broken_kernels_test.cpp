#include <cmath>
#include <cstring>

#include "support/backends.h"
#include "support/literals.h"
#include "support/scoped_setting.h"

// A checker that cannot fail proves nothing. Each kernel here is right but for one flaw.

namespace tenon::test {
namespace {

using In = InputsOf<IndexingOneHot>;
using Out = OutputsOf<IndexingOneHot>;

constexpr int64_t kRows = 37;

float& row_of(const TensorND& dst, int64_t row) {
  return dst.as<float>()[dst.layout.offset_of({row, 0})];
}

void right_kernel(const In& in, const Out& out) {
  Handle::naive().create_operator<IndexingOneHot>().exec(in, out);
}

Checker<IndexingOneHot> checker_of(const Checker<IndexingOneHot>::Kernel& kernel) {
  return Checker<IndexingOneHot>(Handle::naive())
      .set_rng(1, uniform_int(0, 9))
      .set_kernel(kernel, 16);
}

void expect_caught(Checker<IndexingOneHot> checker, const std::string& message) {
  EXPECT_THAT(([&] { checker.execs({{kRows, 10}, {kRows}}); }), throws<CheckFailure>(message));
}

/// The right kernel, followed by `flaw`.
Checker<IndexingOneHot> spoiled(const Checker<IndexingOneHot>::Kernel& flaw) {
  return checker_of([flaw](const In& in, const Out& out, Workspace workspace) {
    right_kernel(in, out);
    flaw(in, out, workspace);
  });
}

class BrokenKernel : public testing::Test {
  ScopedSetting guarded_{"TENON_BARE_MEMORY", "0"};
};

TEST_F(BrokenKernel, TheRightOnePasses) {
  auto checker = spoiled(
      [](const In&, const Out&, Workspace scratch) { std::memset(scratch.data, 1, scratch.size); });
  EXPECT_THAT(checker.execs({{kRows, 10}, {kRows}}).reached(), testing::ElementsAre("your kernel"));
}

TEST_F(BrokenKernel, WrongTailElement) {
  expect_caught(
      spoiled([](const In&, const Out& out, Workspace) { row_of(out.dst, kRows - 1) = 9; }),
      "dst[36,0] is 9, not ");
}

TEST_F(BrokenKernel, WritePastTheEnd) {
  expect_caught(spoiled([](const In&, const Out& out, Workspace) { row_of(out.dst, kRows) = 0; }),
                "it wrote outside dst f32[37,1], at byte 148");
}

TEST_F(BrokenKernel, WritePastTheWorkspace) {
  expect_caught(
      spoiled([](const In&, const Out&, Workspace scratch) { std::memset(scratch.data, 0, 17); }),
      "it wrote outside the workspace");
}

TEST_F(BrokenKernel, WriteToAnInput) {
  expect_caught(spoiled([](const In& in, const Out&, Workspace) {
                  *const_cast<float*>(in.src.as<float>()) = 9;
                }),
                "it wrote to the memory of the input src");
}

TEST_F(BrokenKernel, UnwrittenOutput) {
  expect_caught(checker_of([](const In& in, const Out& out, Workspace) {
                  right_kernel({in.src.slice(0, 1, kRows), in.index.slice(0, 1, kRows)},
                               {out.dst.slice(0, 1, kRows)});
                }),
                "an output is unwritten");
}

TEST_F(BrokenKernel, ReadOfDirtyWorkspace) {
  expect_caught(spoiled([](const In&, const Out& out, Workspace scratch) {
                  row_of(out.dst, 0) += static_cast<float>(*static_cast<uint8_t*>(scratch.data));
                }),
                "the result depends on what the workspace held");
}

TEST_F(BrokenKernel, AllZerosForTinyValues) {
  auto checker = spoiled([](const In&, const Out& out, Workspace) {
    for (int64_t row = 0; row < kRows; ++row) row_of(out.dst, row) = 0;
  });
  expect_caught(checker.set_rng(0, uniform(-1e-9, 1e-9)).set_tolerance({.ulps = 16, .terms = 4096}),
                "dst[0,0] is 0, not ");
}

TEST_F(BrokenKernel, ResultThatVariesWithinTolerance) {
  auto checker = spoiled([calls = std::make_shared<int>()](const In&, const Out& out, Workspace) {
    if (++*calls % 2 == 0) row_of(out.dst, 5) *= 1 + 0x1p-23F;
  });
  expect_caught(checker.set_tolerance({.ulps = 4}), "the result varies from run to run");
}

TEST_F(BrokenKernel, IgnoresStrides) {
  expect_caught(
      checker_of([](const In& in, const Out& out, Workspace) {
        const bool transposed = in.src.layout.is_dense();
        const TensorLayout assumed(in.src.layout.shape(), DType::f32);
        right_kernel({{in.src.data, transposed ? assumed : in.src.layout}, in.index}, out);
      }),
      "src f32[37,10] strides [1,37]");
}

TEST_F(BrokenKernel, WrongOnlyInChannelsLast) {
  auto checker = spoiled([](const In& in, const Out& out, Workspace) {
    if (in.src.layout.strides() == Strides{120, 1, 30, 3}) *out.dst.as<float>() = 9;
  });
  EXPECT_THAT(([&] {
                checker.execs({{2, 3, 4, 10}, {2, 3, 4}});
              }),
              throws<CheckFailure>("src f32[2,3,4,10] strides [120,1,30,3]"));
}

TEST_F(BrokenKernel, SwallowsAnIndexError) {
  auto checker = checker_of([](const In& in, const Out& out, Workspace) {
    Handle::naive().create_operator<IndexingOneHot>({.bounds = Bounds::skip}).exec(in, out);
  });
  expect_caught(checker.set_rng(1, uniform_int(0, 20)),
                "it raised no error, not 'IndexingOneHot: index[");
}

/// A softmax of one line, in a workspace as long as the line.
Checker<Softmax> softmax_checker(bool subtracts_maximum) {
  const auto kernel = [=](const auto& in, const auto& out, Workspace workspace) {
    const HostTensor line(in.src);
    ASSERT_EQ(workspace.size, static_cast<size_t>(line.numel()));
    double maximum = subtracts_maximum ? -kInf : 0;
    for (int64_t i = 0; subtracts_maximum && i < line.numel(); ++i)
      maximum = std::max(maximum, line.get(i));
    double sum = 0;
    for (int64_t i = 0; i < line.numel(); ++i) sum += std::exp(line.get(i) - maximum);
    HostTensor result = line;
    for (int64_t i = 0; i < line.numel(); ++i) result.set(i, std::exp(line.get(i) - maximum) / sum);
    result.copy_to(out.dst);
  };
  const auto workspace = [](const auto& in, const auto& /*out*/) { return in.src.numel(); };
  return Checker<Softmax>(Handle::naive()).set_tolerance({.ulps = 2}).set_kernel(kernel, workspace);
}

TEST_F(BrokenKernel, OverflowsOnLargeInputs) {
  softmax_checker(true).execs({{50}}).execs({{7}});
  EXPECT_THAT([] { softmax_checker(false).execs({{50}}); },
              throws<CheckFailure>("on large inputs, dst is not finite"));
}

#ifdef __SSE__
TEST_F(BrokenKernel, DependsOnFlushToZero) {
  auto checker = spoiled([](const In&, const Out& out, Workspace) {
    const volatile float one = 1;
    row_of(out.dst, 0) *= one;
  });
  expect_caught(checker.set_rng(0, uniform(1e-40, 1e-39)), "the result depends on flush-to-zero");
}
#endif

}  // namespace
}  // namespace tenon::test
