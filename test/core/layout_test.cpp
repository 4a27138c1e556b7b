#include "common/plans/strided.h"
#include "drivers/spec.h"
#include "support/backends.h"

namespace tenon::test {
namespace {

constexpr DType kF32 = DType::f32;

std::vector<int64_t> offsets_of(const TensorLayout& layout) {
  std::vector<int64_t> offsets;
  for (int64_t i = 0; i < layout.numel(); ++i) {
    offsets.push_back(layout.offset_of(detail::unravel(i, layout.shape())));
  }
  return offsets;
}

TEST(Layout, RowMajor) {
  const TensorLayout layout({2, 3, 4}, kF32);
  EXPECT_EQ(layout.strides(), Strides({12, 4, 1}));
  EXPECT_EQ(layout.numel(), 24);
  EXPECT_EQ(layout.span_bytes(), 96);
  EXPECT_TRUE(layout.is_contiguous());
  EXPECT_EQ(TensorLayout({}, kF32), TensorLayout());
  EXPECT_EQ(TensorLayout({2, 0, 3}, kF32).span_bytes(), 0);
  EXPECT_TRUE(TensorLayout({2, 1, 4}, {4, -99, 1}, kF32).is_contiguous());
}

TEST(Layout, RefusesWhatDoesNotFit) {
  constexpr int64_t kHuge = int64_t{1} << 62;
  EXPECT_THAT(
      [] {
        TensorLayout({2, -1}, kF32);
      },
      throws<LayoutError>("[2,-1] has a negative extent"));
  EXPECT_THAT([] { Shape({1, 1, 1, 1, 1, 1, 1, 1, 1}); }, throws<LayoutError>("rank 9 exceeds"));
  EXPECT_THAT([] { TensorLayout({2, 3}, {1}, kF32); }, throws<LayoutError>("differ in rank"));
  EXPECT_EQ(TensorLayout({kHuge}, DType::u8).span_bytes(), kHuge);
  const auto overflows = throws<LayoutError>("overflows 64 bits");
  EXPECT_THAT([] { TensorLayout({kHuge}, DType::i16); }, overflows);
  EXPECT_THAT([] { TensorLayout({kHuge, 0, 4}, DType::u8); }, overflows);
  EXPECT_THAT([] { TensorLayout({3}, {kHuge}, DType::u8); }, overflows);
  EXPECT_THAT([] { TensorLayout({2, 2}, {kHuge, -kHuge}, DType::u8); }, overflows);
  EXPECT_THAT([] { TensorLayout({1}, {INT64_MIN}, DType::u8); }, overflows);
}

TEST(Layout, Permute) {
  const TensorLayout layout({2, 3, 4}, kF32);
  const TensorLayout moved = layout.permute({-1, 0, 1});
  EXPECT_EQ(moved, TensorLayout({4, 2, 3}, {1, 12, 4}, kF32));
  EXPECT_EQ(to_string(moved), "f32[4,2,3] strides [1,12,4]");
  EXPECT_TRUE(moved.is_dense());
  EXPECT_FALSE(moved.is_contiguous());
  EXPECT_EQ(moved.axis_order(), Dims({1, 2, 0}));
  EXPECT_THROW(layout.permute({0, 1}), LayoutError);
  EXPECT_THROW(layout.permute({0, 1, 1}), LayoutError);
  EXPECT_THROW(layout.permute({0, 1, 3}), LayoutError);
}

TEST(Layout, Broadcast) {
  const TensorLayout layout({3, 1}, kF32);
  EXPECT_EQ(layout.broadcast({2, 3, 5}), TensorLayout({2, 3, 5}, {0, 1, 0}, kF32));
  EXPECT_EQ(layout.broadcast({2, 3, 5}).span_bytes(), 12);
  EXPECT_FALSE(layout.broadcast({3, 5}).is_dense());
  EXPECT_THROW(layout.broadcast({4, 5}), LayoutError);
  EXPECT_THROW(layout.broadcast({3}), LayoutError);
}

TEST(Layout, Slice) {
  const TensorLayout layout({4, 10}, kF32);
  const auto [thirds, offset] = layout.slice(-1, 2, 9, 3);
  EXPECT_EQ(thirds, TensorLayout({4, 3}, {10, 3}, kF32));
  EXPECT_EQ(offset, 2);
  const LayoutSlice reversed = layout.slice(0, 3, -1, -1);
  EXPECT_EQ(reversed.layout, TensorLayout({4, 10}, {-10, 1}, kF32));
  EXPECT_EQ(reversed.offset, 30);
  EXPECT_EQ(reversed.layout.bytes_before_origin(), 120);
  EXPECT_TRUE(layout.slice(0, 4, 4).layout.empty());
  EXPECT_EQ(layout.slice(0, 1, 3, INT64_MAX).layout.shape(), Shape({1, 10}));
  EXPECT_EQ(layout.slice(0, 3, 0, INT64_MIN).layout.shape(), Shape({1, 10}));
  EXPECT_THROW(layout.slice(0, 0, 5), LayoutError);
  EXPECT_THROW(layout.slice(0, 2, 1), LayoutError);
  EXPECT_THROW(layout.slice(0, 0, 2, 0), LayoutError);
}

TEST(Layout, Reshape) {
  const TensorLayout columns = TensorLayout({6, 10}, kF32).slice(1, 0, 4).layout;
  EXPECT_EQ(columns.reshape({2, 3, 2, 2}), TensorLayout({2, 3, 2, 2}, {30, 10, 2, 1}, kF32));
  EXPECT_THAT([&] { columns.reshape({24}); }, throws<LayoutError>("without a copy"));
  EXPECT_THAT([&] { columns.reshape({25}); }, throws<LayoutError>("the sizes differ"));
}

TEST(Layout, DenseLikeKeepsTheOrderOfAxes) {
  const TensorLayout channels_last = TensorLayout({2, 5, 7, 3}, kF32).permute({0, 3, 1, 2});
  EXPECT_EQ(channels_last.dense_like({2, 4, 5, 7}, DType::i64),
            TensorLayout({2, 4, 5, 7}, {140, 1, 28, 4}, DType::i64));
  EXPECT_TRUE(TensorLayout({3}, kF32).broadcast({4, 3}).dense_like({4, 3}, kF32).is_contiguous());
}

TEST(Layout, CollapseAndReshapeKeepEveryOffset) {
  Generator random(1);
  for (int round = 0; round < 500; ++round) {
    Shape shape;
    Strides strides;
    for (int64_t axes = random.between(0, 4); axes > 0; --axes) {
      shape.push_back(random.between(1, 4));
      strides.push_back(random.between(-4, 4));
    }
    const TensorLayout layout(shape, strides, kF32);
    const std::vector<int64_t> offsets = offsets_of(layout);
    ASSERT_EQ(offsets_of(layout.collapse()), offsets) << to_string(layout);
    ASSERT_EQ(offsets_of(layout.collapse().reshape(shape)), offsets) << to_string(layout);
    const auto [lowest, highest] = std::minmax_element(offsets.begin(), offsets.end());
    ASSERT_EQ(layout.bytes_before_origin(), -4 * *lowest);
    ASSERT_EQ(layout.span_bytes(), 4 * (*highest - *lowest + 1));
  }
}

TEST(Tensor, ViewsMoveThePointer) {
  const HostTensor matrix = iota({2, 3});
  EXPECT_EQ(HostTensor(matrix.view().slice(1, 2, -1, -2).permute({1, 0})),
            f32({2, 2}, {2, 5, 0, 3}));
  EXPECT_EQ(HostTensor(matrix.view().reshape({6}).slice(0, 4, 5).broadcast({2})), f32({2}, {4, 4}));
}

}  // namespace
}  // namespace tenon::test
