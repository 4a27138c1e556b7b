#include <cmath>

#include "support/backends.h"

namespace tenon {
namespace {

TEST(DType, SizesNamesAndTypesAgree) {
  std::string all;
  for (const DType dtype : kAllDTypes) {
    all += to_string(dtype) + ":" + std::to_string(size_of(dtype)) + " ";
    EXPECT_EQ(visit_dtype(dtype, []<class T>(T) { return dtype_of<T>; }), dtype);
  }
  EXPECT_EQ(all, "boolean:1 u8:1 i8:1 i16:2 i32:4 i64:8 f16:2 bf16:2 f32:4 f64:8 ");
  EXPECT_THROW(TensorLayout({1}, static_cast<DType>(10)), LayoutError);
}

template <class Half>
double value_of(unsigned bits) {
  return static_cast<float>(std::bit_cast<Half>(static_cast<uint16_t>(bits)));
}

/// Every finite value reads back, and the points around each midpoint round the right way.
template <class Half>
void expect_nearest_even(unsigned infinity) {
  for (unsigned bits = 0; bits < infinity; ++bits) {
    const double low = value_of<Half>(bits);
    const double gap =
        bits + 1 < infinity ? value_of<Half>(bits + 1) - low : low - value_of<Half>(bits - 1);
    const double middle = low + gap / 2;
    ASSERT_EQ(Half(low).bits, bits);
    ASSERT_EQ(Half(-low).bits, bits | 0x8000);
    ASSERT_EQ(Half(std::nextafter(middle, 0.0)).bits, bits);
    ASSERT_EQ(Half(middle).bits, bits + bits % 2);
    ASSERT_EQ(Half(std::nextafter(middle, INFINITY)).bits, bits + 1);
  }
  EXPECT_EQ(Half(1e300).bits, infinity);
  EXPECT_EQ(Half(1e-300).bits, 0);
  EXPECT_EQ(static_cast<float>(Half(-INFINITY)), -INFINITY);
  EXPECT_TRUE(std::isnan(static_cast<float>(Half(NAN))));
}

TEST(Float16, RoundsToNearestEven) {
  EXPECT_EQ(value_of<float16>(0x3c00), 1);
  EXPECT_EQ(value_of<float16>(0x7bff), 65504);
  EXPECT_EQ(value_of<float16>(0x0001), 0x1p-24);
  EXPECT_EQ(value_of<float16>(0x83ff), -0x3ffp-24);
  EXPECT_EQ(value_of<bfloat16>(0xc049), -3.140625);
  EXPECT_EQ(value_of<bfloat16>(0x0001), 0x1p-133);
  expect_nearest_even<float16>(0x7c00);
  expect_nearest_even<bfloat16>(0x7f80);
}

}  // namespace
}  // namespace tenon
