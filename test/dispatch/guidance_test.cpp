#include <array>

#include "support/backends.h"
#include "support/literals.h"

// Mistakes that users make with the typed API, and what they are then told.

namespace tenon::test {
namespace {

class Guidance : public OnEachBackend {};

TEST_P(Guidance, AForgottenTensorIsMissing) {
  const DeviceTensor x(handle(), zeros({1, 1, 2, 4}));
  const DeviceTensor dst(handle(), zeros({1, 1, 2, 4}));
  const auto op = handle().create_operator<Attention>();
  EXPECT_THAT(
      [&] {
        op.exec({x.tensor(), x.tensor(), x.tensor()}, {.dst = dst.tensor()});
      },
      testing::ThrowsMessage<LayoutError>("Attention: lse is missing"));
  EXPECT_THAT(
      [&] {
        op.exec({x.tensor(), x.tensor()}, {.dst = dst.tensor()});
      },
      testing::ThrowsMessage<LayoutError>("Attention: v is missing"));
  EXPECT_THAT(
      [&] {
        op.get_workspace_in_bytes({x.layout(), x.layout(), x.layout()}, {dst.layout()});
      },
      throws<LayoutError>("lse is missing"));
}

TEST_P(Guidance, AnOverlapNamesTheLegalPartner) {
  const DeviceTensor a(handle(), zeros({4}));
  const DeviceTensor b(handle(), zeros({4}));
  const auto backward = handle().create_operator<SoftmaxBackward>();
  EXPECT_THAT([&] { backward.exec({.grad_dst = a.tensor(), .dst = b.tensor()}, {b.tensor()}); },
              throws<LayoutError>(
                  "grad_src f32[4] overlaps dst f32[4]; in place, it may only be grad_dst itself"));
  const DeviceTensor index(handle(), zeros({4}, DType::i64));
  EXPECT_THAT(
      [&] {
        handle().create_operator<Gather>().exec({a.tensor(), index.tensor()}, {a.tensor()});
      },
      throws<LayoutError>("overlaps src f32[4]; dst cannot be computed in place"));
}

TEST_P(Guidance, TheWorkspaceQueryTakesHints) {
  const DeviceTensor x(handle(), zeros({640, 512}));
  const DeviceTensor rstd(handle(), zeros({640, 1}));
  const auto op = handle().create_operator<RmsNormBackward>();
  const InputsOf<RmsNormBackward> in{x.tensor(), x.tensor(), rstd.tensor()};
  const auto layouts = input_layouts<RmsNormBackward>(in);
  const Buffer scratch(handle(), op.get_workspace_in_bytes(layouts, {.grad_weight = LayoutHint{}}));
  std::vector<Buffer> owned;
  const auto allocate = [&](const TensorLayout& layout) {
    return owned.emplace_back(handle(), layout.span_bytes()).data();
  };
  const auto out = op.exec(in, allocate, scratch.workspace(), {.grad_weight = LayoutHint{}});
  EXPECT_EQ(out.grad_weight.value().layout, TensorLayout({512}, DType::f32));
  handle().sync();
}

TEST_P(Guidance, UnderALimitOneWorkspaceServesSmallerShapes) {
  const DeviceTensor a(handle(), zeros({512, 256}));
  const DeviceTensor b(handle(), zeros({256, 512}));
  const DeviceTensor dst(handle(), zeros({512, 512}));
  const auto product = handle().create_operator<MatrixMul>();
  const Buffer scratch(handle(), product.get_workspace_in_bytes({a.layout(), b.layout()}));
  const auto limited = product.with_workspace_limit(scratch.size());
  for (const int64_t rows : {2, 7, 64, 300, 512}) {
    EXPECT_LE(limited.get_workspace_in_bytes({a.tensor().slice(0, 0, rows).layout, b.layout()}),
              scratch.size());
  }
  limited.exec({a.tensor().slice(0, 0, 1), b.tensor()}, {dst.tensor().slice(0, 0, 1)},
               scratch.workspace());
  handle().sync();
}

INSTANTIATE_TEST_SUITE_P(, Guidance, all_backends(), testing::PrintToStringParamName());

TEST(Hints, OnlyAHintThatIsSpelledOutAsksForAnOutput) {
  const auto op = Handle::naive().create_operator<CrossEntropy>();
  const InputsOf<CrossEntropy, TensorLayout> in{{{2, 3}, DType::f32}, {{2}, DType::i64}};
  EXPECT_FALSE(op.deduce_layout(in, {.grad_logits = {}}).grad_logits);
  EXPECT_TRUE(op.deduce_layout(in, {.grad_logits = LayoutHint{}}).grad_logits);
}

TEST(Hints, BareBracesStillMeanOutputLayouts) {
  const auto op = Handle::naive().create_operator<Reduce>();
  EXPECT_EQ(op.get_workspace_in_bytes({{{4}, DType::f32}}, {}), 0U);
  EXPECT_THROW(op.get_workspace_in_bytes({{{4}, DType::f64}}, {}), LayoutError);
}

TEST(Deduction, GatherIsRowMajorAsItsPageSays) {
  const TensorLayout image = TensorLayout({2, 5, 7, 3}, DType::f32).permute({0, 3, 1, 2});
  const auto op = Handle::naive().create_operator<Gather>({.axis = 2});
  EXPECT_EQ(op.deduce_layout({image, {{4}, DType::i64}}).dst,
            TensorLayout({2, 3, 4, 7}, DType::f32));
}

}  // namespace
}  // namespace tenon::test
