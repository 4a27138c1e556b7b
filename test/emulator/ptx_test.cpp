#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <cmath>

#include "cuda/device/matrix_instructions.cuh"
#include "tenon/tenon.h"

// The header of matrix instructions and the emulator each state the layouts of fragments, and they
// must agree. The emulator must also catch the mistakes that it claims to.

namespace tenon::detail::cuda {
namespace {

using testing::HasSubstr;

class EmulatedPtx : public testing::Test {
 protected:
  void SetUp() override { emulator::select_gpu("h100"); }
  void TearDown() override { emulator::select_gpu(before_); }

  /// Runs one warp with 1 KiB of shared memory, and returns what went wrong.
  static std::string run_warp(const std::function<void()>& kernel) {
    return emulator::run_grid({dim3(1), dim3(kWarp), 1024, kernel});
  }

 private:
  std::string_view before_ = emulator::gpu().name;
};

// No two rows or columns are alike, and all are exact in bf16.
float left_at(int row, int k) { return static_cast<float>(16 * row + k - 100); }
float right_at(int k, int column) { return static_cast<float>((8 * k + column) * 37 % 131 - 60); }

template <class T, class F>
uint32_t word_of(int depth, const F& element) {
  if constexpr (kIsHalf<T>) {
    return narrow<T>(element(depth)).bits | uint32_t{narrow<T>(element(depth + 1)).bits} << 16;
  } else {
    return round_to_tf32(element(depth));
  }
}

template <class T>
void multiply_and_compare() {
  LeftFragment<T> left;
  RightFragment<T> right;
  for (int i = 0; i < 4; ++i)
    left.words[i] = word_of<T>(left.depth(i), [&](int k) { return left_at(left.row(i), k); });
  for (int i = 0; i < 2; ++i)
    right.words[i] = word_of<T>(right.depth(i), [&](int k) { return right_at(k, right.column()); });
  SumFragment got{{0.5, 0.5, 0.5, 0.5}};
  multiply_add(got, left, right);
  for (int i = 0; i < 4; ++i) {
    float want = 0.5;
    for (int k = 0; k < kFragmentDepth<T>; ++k)
      want += left_at(SumFragment::row(i), k) * right_at(k, SumFragment::column(i));
    EXPECT_EQ(got.sums[i], want) << "lane " << lane() << ", sum " << i;
  }
}

TEST_F(EmulatedPtx, FragmentsKnowTheirElements) {
  EXPECT_EQ(run_warp(multiply_and_compare<float16>), "");
  EXPECT_EQ(run_warp(multiply_and_compare<bfloat16>), "");
  EXPECT_EQ(run_warp(multiply_and_compare<float>), "");
}

TEST_F(EmulatedPtx, Tf32HasTenBitsOfFraction) {
  run_warp([] {
    const float given = 1 + 0x3p-12F;
    EXPECT_EQ(same_bits<float>(round_to_tf32(given)), 1 + 0x1p-10F);
    EXPECT_EQ(same_bits<float>(round_to_tf32(-1 - 0x1p-12F)), -1);
    EXPECT_EQ(same_bits<float>(round_to_tf32(INFINITY)), INFINITY);
    EXPECT_TRUE(std::isnan(same_bits<float>(round_to_tf32(same_bits<float>(0x7fffffffU)))));
    // A word that was not rounded is cut short.
    const auto word = same_bits<uint32_t>(given);
    SumFragment got{};
    multiply_add<float>(got, {{word, word, word, word}}, {{word, word}});
    EXPECT_EQ(got.sums[0], 8);
  });
}

TEST_F(EmulatedPtx, LoadsMatricesAsTheyAreOrTransposed) {
  const auto kernel = [] {
    auto* const row = dynamic_shared<uint16_t>() + 8 * lane();
    for (int i = 0; i < 8; ++i) row[i] = static_cast<uint16_t>(8 * lane() + i);
    __syncwarp();
    const Pack<uint32_t, 4> plain = load_matrices(row), transposed = load_matrices<true>(row);
    for (uint32_t matrix = 0; matrix < 4; ++matrix) {
      const uint32_t along = 64 * matrix + 2 * lane();
      const uint32_t down = 64 * matrix + lane() % 4 * 16 + lane() / 4;
      EXPECT_EQ(plain[matrix], along | (along + 1) << 16);
      EXPECT_EQ(transposed[matrix], down | (down + 8) << 16);
    }
  };
  const int64_t conflicts = emulator::ptx_counts().bank_conflicts;
  EXPECT_EQ(run_warp(kernel), "");
  EXPECT_EQ(emulator::ptx_counts().bank_conflicts, conflicts);
  EXPECT_EQ(run_warp([] { load_matrices(dynamic_shared<char>() + 32 * lane()); }), "");
  EXPECT_EQ(emulator::ptx_counts().bank_conflicts, conflicts + 4);
}

alignas(16) constexpr float kSource[8] = {1, 2, 3, 4, 5, 6, 7, 8};

TEST_F(EmulatedPtx, ACopyLandsOnlyAtTheWaitForItsGroup) {
  const auto kernel = [] {
    if (lane() != 0) return;
    auto* const to = dynamic_shared<float>();
    std::fill_n(to, 12, -1.0F);
    copy_async(to, kSource);
    commit_copies();
    copy_async(to + 4, nullptr, false);
    commit_copies();
    copy_async(to + 8, kSource + 4);
    const auto nan = testing::IsNan();
    const auto lasts = [&] { return std::array{to[3], to[7], to[11]}; };
    wait_for_copies<2>();
    EXPECT_THAT(lasts(), testing::ElementsAre(nan, nan, nan));
    wait_for_copies<1>();
    EXPECT_THAT(lasts(), testing::ElementsAre(4, nan, nan));
    wait_for_copies<0>();
    EXPECT_THAT(lasts(), testing::ElementsAre(4, 0, nan));  // The last is in no group yet.
    commit_copies();
    wait_for_copies<0>();
    EXPECT_THAT(lasts(), testing::ElementsAre(4, 0, 8));
  };
  EXPECT_EQ(run_warp(kernel), "");
}

TEST_F(EmulatedPtx, RefusesBadAddressesAndPartsOfAWarp) {
  const auto memory = [] { return dynamic_shared<char>(); };
  EXPECT_THAT(run_warp([&] { copy_async(memory() + 8, kSource); }), HasSubstr("not aligned"));
  EXPECT_THAT(run_warp([&] { copy_async(memory(), kSource + 1); }), HasSubstr("not aligned"));
  EXPECT_THAT(run_warp([&] { copy_async(memory() + 1024, kSource); }), HasSubstr("not in shared"));
  EXPECT_THAT(run_warp([&] { load_matrices(memory() + 8 * lane()); }), HasSubstr("not aligned"));
  EXPECT_THAT(run_warp([&] { load_matrices(kSource); }), HasSubstr("not in shared"));
  const auto divergent = [&] {
    if (lane() > 0) load_matrices(memory());
  };
  EXPECT_THAT(run_warp(divergent), HasSubstr("deadlock"));
}

TEST_F(EmulatedPtx, AnOlderGpuLacksThem) {
  const auto has_them = [] {
    const Handle handle = Handle::cuda();
    return has_matrix_instructions(gpu_of(Pipeline::device_of(handle)));
  };
  EXPECT_TRUE(has_them());
  emulator::select_gpu("t4");
  EXPECT_FALSE(has_them());
  EXPECT_THAT(run_warp([] { load_matrices(dynamic_shared<char>()); }), HasSubstr("8.0"));
  EXPECT_THAT(run_warp(commit_copies), HasSubstr("8.0"));
}

}  // namespace
}  // namespace tenon::detail::cuda
