#include <thread>

#include "common/core/plan_cache.h"
#include "drivers/floats.h"
#include "support/backends.h"
#include "support/graph.h"

// Listing, limiting, pinning and timing an operator's kernels, and the cache of plans behind that.

namespace tenon::test::selection {
namespace {

class Selection : public OnEachBackend {
 protected:
  /// a b, as 2 x 3 of 20s.
  struct Product {
    DeviceTensor a, b, dst;

    explicit Product(const Handle& handle)
        : a(handle, filled({2, 10}, 1, DType::bf16)),
          b(handle, filled({10, 3}, 2, DType::bf16)),
          dst(handle, zeros({2, 3}, DType::bf16)) {}

    InputsOf<MatrixMul> in() const { return {a.tensor(), b.tensor()}; }
    InputsOf<MatrixMul, TensorLayout> layouts() const { return {a.layout(), b.layout()}; }
    bool is_right() const { return dst.read() == filled({2, 3}, 20, DType::bf16); }
  };

  Operator<MatrixMul> op() const { return handle().create_operator<MatrixMul>(); }
};

TEST_P(Selection, ALimitRulesOutTheKernelsThatNeedMore) {
  const Product product(handle());
  const Explanation all = op().explain(product.layouts());
  const size_t first = op().get_workspace_in_bytes(product.layouts());
  ASSERT_GT(first, 0U);
  EXPECT_EQ(op().with_workspace_limit(first).explain(product.layouts()).kernel, all.kernel);

  const auto limited = op().with_workspace_limit(first - 1);
  EXPECT_THAT(to_string(limited.explain(product.layouts())),
              testing::HasSubstr(std::string(all.kernel) +
                                 ": declines: " + "it needs more workspace than the limit"));
  const Buffer scratch(handle(), limited.get_workspace_in_bytes(product.layouts()));
  EXPECT_LT(scratch.size(), first);
  limited.exec(product.in(), {product.dst.tensor()}, scratch.workspace());
  EXPECT_TRUE(product.is_right());
  EXPECT_THAT([&] { limited.pinned(all.kernel).get_workspace_in_bytes(product.layouts()); },
              throws<UnsupportedError>("it needs more workspace than the limit"));
}

TEST_P(Selection, TuningPinsAKernelThatFitsAndLeavesItsResult) {
  const Product product(handle());
  const Buffer scratch(handle(), 1 << 20);
  const auto tuned = op().tuned(product.in(), {product.dst.tensor()}, scratch.workspace());
  EXPECT_TRUE(product.is_right());
  EXPECT_THAT(op().kernels(), testing::Contains(tuned.pinned_kernel()));
  EXPECT_EQ(tuned.explain(product.layouts()).kernel, tuned.pinned_kernel());
  EXPECT_EQ(op().pinned_kernel(), "");
  EXPECT_EQ(op().tuned(product.in(), {product.dst.tensor()}, {})
                .get_workspace_in_bytes(product.layouts()),
            0U);
}

TEST_P(Selection, TuningRefusesToAccumulateAgainAndAgain) {
  const Product product(handle());
  const TensorND dst = product.dst.tensor();
  EXPECT_THAT(
      [&] {
        op().tuned({product.a.tensor(), product.b.tensor(), {}, dst}, {dst}, {});
      },
      throws<LayoutError>("MatrixMul: tuning repeats the call, so dst cannot be addend"));
  EXPECT_EQ(product.dst.read(), zeros({2, 3}, DType::bf16));
}

TEST_P(Selection, NothingIsTimedDuringCapture) {
  if (GetParam() != Backend::cuda) GTEST_SKIP() << "only CUDA has graphs";
  const Product product(handle());
  const auto stream = make_stream();
  const auto on_stream = handle().on_stream(stream.get()).create_operator<MatrixMul>();
  capture(stream.get(), [&] {
    EXPECT_THAT([&] { on_stream.tuned(product.in(), {product.dst.tensor()}, {}); },
                throws<UnsupportedError>("nothing is timed during graph capture"));
  });
}

INSTANTIATE_TEST_SUITE_P(, Selection, testing::Values(Backend::x86, Backend::cuda),
                         testing::PrintToStringParamName());

using detail::PlanCache;
using detail::PlanKey;

std::shared_ptr<const int> plan(PlanCache& cache, int key, int value) {
  return cache.get(PlanKey("test", key), [&] { return std::make_shared<int>(value); });
}

TEST(Plans, TheCacheDropsWhatWasUsedLongestAgo) {
  PlanCache cache(2);
  plan(cache, 1, 10);
  const std::weak_ptr<const int> dropped = plan(cache, 2, 20);
  EXPECT_EQ(*plan(cache, 1, 11), 10);
  plan(cache, 3, 30);
  EXPECT_EQ(cache.size(), 2U);
  EXPECT_TRUE(dropped.expired());
  EXPECT_EQ(*plan(cache, 1, 12), 10);
}

TEST(Plans, OneThatAGraphUsesOutlivesItsEntry) {
  PlanCache cache(1);
  const std::weak_ptr<const int> kept = plan(cache, 1, 10);
  cache.keep(kept.lock());
  plan(cache, 2, 20);
  EXPECT_FALSE(kept.expired());
}

TEST(Plans, RacingThreadsGetOnePlan) {
  PlanCache cache;
  std::array<std::vector<int>, 4> seen;
  std::array<std::thread, 4> threads;
  for (int i = 0; i < 4; ++i) {
    threads[i] = std::thread([&, i] {
      for (int key = 0; key < 500; ++key) seen[i].push_back(*plan(cache, key, i));
    });
  }
  for (std::thread& thread : threads) thread.join();
  EXPECT_THAT(seen, testing::Each(seen[0]));
}

TEST(Plans, KeysTellApartTypesDtypesStridesAndTheEndsOfLists) {
  const TensorLayout square({2, 2}, DType::f32);
  const std::set<std::string> keys = {PlanKey("a", square).bytes(),
                                      PlanKey("b", square).bytes(),
                                      PlanKey("a", square.permute({1, 0})).bytes(),
                                      PlanKey("a", TensorLayout({2, 2}, DType::f16)).bytes(),
                                      PlanKey("a", Dims{1, 2}, Dims{3}).bytes(),
                                      PlanKey("a", Dims{1}, Dims{2, 3}).bytes()};
  EXPECT_EQ(keys.size(), 6U);
}

}  // namespace
}  // namespace tenon::test::selection
