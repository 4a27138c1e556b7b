#include "support/backends.h"
#include "support/literals.h"

// What the scatters promise beyond their specs: these need size, views or huge layouts.

namespace tenon::test {
namespace {

class Scatters : public OnEachBackend {
 protected:
  template <class Op>
  void exec(const Op& param, const InputsOf<Op>& in, const TensorND& dst) const {
    const auto op = handle().create_operator(param);
    const Buffer scratch(
        handle(), op.get_workspace_in_bytes({in.data.layout, in.index.layout, in.updates.layout},
                                            {dst.layout}));
    op.exec(in, {dst}, scratch.workspace());
    handle().sync();
  }
};

TEST_P(Scatters, NothingIsLostWhenAllUpdatesMeet) {
  constexpr int64_t kRows = 100000;
  const DeviceTensor zero(handle(), i64({}, {0}));
  const DeviceTensor one(handle(), f32({}, {1}));
  const DeviceTensor numbers(handle(), iota({kRows, 1}));
  const TensorND index = zero.tensor().broadcast({kRows});
  for (int repeat = 0; repeat < (GetParam() == Backend::naive ? 1 : 3); ++repeat) {
    const DeviceTensor data(handle(), zeros({1, 32}));
    exec(Scatter{0, Reduction::add}, {data.tensor(), index, one.tensor().broadcast({kRows, 32})},
         data.tensor());
    EXPECT_EQ(data.read(), f32({1, 32}, std::vector<double>(32, kRows)));
    exec(Scatter{}, {data.tensor(), index, numbers.tensor().broadcast({kRows, 32})}, data.tensor());
    EXPECT_EQ(data.read(), f32({1, 32}, std::vector<double>(32, kRows - 1)));
  }
}

TEST_P(Scatters, AMeanOfEmptySlicesNeedsNoCounts) {
  const TensorLayout data({int64_t{1} << 40, 0}, DType::f32);
  const auto op = handle().create_operator(Scatter{0, Reduction::mean});
  EXPECT_LT(op.get_workspace_in_bytes({data, {{3}, DType::i64}, {{3, 0}, DType::f32}}, {data}),
            size_t{1} << 24);
}

TEST_P(Scatters, TakeABroadcastIndex) {
  const DeviceTensor data(handle(), zeros({2, 2}));
  const DeviceTensor index(handle(), i64({3, 1}, {1, 0, 1}));
  const DeviceTensor updates(handle(), f32({3, 2}, {1, 2, 3, 4, 5, 6}));
  exec(ScatterElements{0, Reduction::add},
       {data.tensor(), index.tensor().broadcast({3, 2}), updates.tensor()}, data.tensor());
  EXPECT_EQ(data.read(), f32({2, 2}, {3, 4, 6, 8}));
}

TEST_P(Scatters, RefuseUpdatesThatAreTheTable) {
  const DeviceTensor whole(handle(), iota({8}));
  const DeviceTensor index(handle(), i64({4}, {3, 2, 1, 0}));
  const TensorND y = whole.tensor().slice(0, 0, 8, 2);
  EXPECT_THAT(
      [&] {
        exec(Scatter{}, {y, index.tensor(), y}, y);
      },
      throws<LayoutError>("overlaps updates"));
  EXPECT_EQ(whole.read(), iota({8}));
}

TEST_P(Scatters, NeedWorkspaceForTheUpdatesAlone) {
  const auto op = handle().create_operator<Scatter>({0, Reduction::add});
  for (const DType dtype : {DType::bf16, DType::f32}) {
    const TensorLayout rows({5'000'000, 1024}, dtype);
    for (const TensorLayout& table :
         {rows, TensorLayout({1024, 5'000'000}, dtype).permute({1, 0})}) {
      EXPECT_LT(
          op.get_workspace_in_bytes({table, {{40}, DType::i64}, {{40, 1024}, dtype}}, {table}),
          64 << 10);
    }
  }
}

INSTANTIATE_TEST_SUITE_P(, Scatters, all_backends(), testing::PrintToStringParamName());

}  // namespace
}  // namespace tenon::test
