#include "common/plans/mapping.h"

#include <gtest/gtest.h>

#include <numeric>

namespace tenon::test::mapping {
namespace {

// The CUDA backend cuts a job so only past 2^30 elements, which the emulator cannot reach.
TEST(Mapping, PiecesCoverEachElementOnceWithItsOwnOperands) {
  const Shape shape{1, 3, 70, 5};
  std::vector<int32_t> bias(70), sums(size_t{3} * 70 * 5);
  std::iota(bias.begin(), bias.end(), 1);
  const TensorND dst(sums.data(), {shape, {0, 1, 15, 3}, DType::i32});
  const detail::Mapping whole{Elemwise::Mode::add,
                              DType::i32,
                              {TensorND(bias.data(), {{70, 1}, DType::i32}), Scalar(0)},
                              dst};
  for (const int64_t most : {1, 14, 400, 1050}) {
    std::ranges::fill(sums, 0);
    whole.for_each_piece(most, [&](const detail::Mapping& piece) {
      EXPECT_LE(piece.dst.layout.numel(), most);
      const ConstTensorND& operand = piece.operands[0].tensor.value();
      const detail::Strided read = piece.walk(operand.layout),
                            written = piece.walk(piece.dst.layout);
      detail::Cursor from(read, 0), to(written, 0);
      for (int64_t i = 0; i < piece.dst.layout.numel(); ++i, from.advance(), to.advance())
        piece.dst.as<int32_t>()[to.offset()] += operand.as<int32_t>()[from.offset()];
    });
    for (size_t i = 0; i < sums.size(); ++i) ASSERT_EQ(sums[i], bias[i / 15]) << most;
  }
}

}  // namespace
}  // namespace tenon::test::mapping
