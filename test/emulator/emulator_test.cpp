#include <gtest/gtest.h>

#include <numeric>
#include <vector>

#include "cuda/divider.cuh"
#include "cuda/primitives.cuh"

// The emulator must catch what it claims to, and the device helpers must be right on it.

namespace tenon::detail::cuda {
namespace {

std::string run(unsigned blocks, unsigned threads, const std::function<void()>& kernel) {
  return emulator::run_grid({dim3(blocks), dim3(threads), 0, kernel});
}

/// Each thread reads what the next warp wrote to shared memory.
std::vector<int> rotate(bool with_barrier) {
  std::vector<int> result(kThreads);
  run(1, kThreads, [&] {
    auto& values = shared<int[kThreads], struct Values>();
    values[threadIdx.x] = thread_in_block();
    if (with_barrier) __syncthreads();
    result[threadIdx.x] = values[(threadIdx.x + kWarp) % kThreads];
  });
  return result;
}

TEST(Emulator, ExposesAMissingBarrier) {
  std::vector<int> want(kThreads);
  for (int i = 0; i < kThreads; ++i) want[i] = (i + kWarp) % kThreads;
  EXPECT_EQ(rotate(true), want);
  EXPECT_NE(rotate(false), want);
}

TEST(Emulator, PoisonsSharedMemoryForEachBlock) {
  int stale = 0;
  run(4, kWarp, [&] {
    auto& values = shared<int[kWarp], struct Values>();
    stale += values[threadIdx.x] == 0 || values[threadIdx.x] == 7 ? 1 : 0;
    values[threadIdx.x] = 7;
  });
  EXPECT_EQ(stale, 0);
}

TEST(Emulator, ShufflesBlocks) {
  std::vector<unsigned> order;
  run(64, kWarp, [&] {
    if (threadIdx.x == 0) order.push_back(blockIdx.x);
  });
  EXPECT_EQ(order.size(), 64U);
  EXPECT_FALSE(std::is_sorted(order.begin(), order.end()));
}

TEST(Emulator, ExposesARaceAroundAnAtomic) {
  unsigned atomic = 0;
  unsigned plain = 0;
  run(1, kThreads, [&] {
    const unsigned seen = plain;
    atomicAdd(&atomic, 1U);
    plain = seen + 1;
  });
  EXPECT_EQ(atomic, kThreads);
  EXPECT_LT(plain, kThreads);
}

TEST(Emulator, ReportsDeadlocksAndRecovers) {
  const auto divergent_barrier = [] {
    if (threadIdx.x > 0) __syncthreads();
  };
  const auto divergent_shuffle = [] {
    if (threadIdx.x > 0) warp_sum(1);
  };
  EXPECT_NE(run(1, 64, divergent_barrier).find("deadlock"), std::string::npos);
  EXPECT_NE(run(1, 64, divergent_shuffle).find("deadlock"), std::string::npos);
  EXPECT_EQ(run(1, 64, [] { __syncthreads(); }), "");
}

void nothing(int /*unused*/) {}

TEST(Emulator, EnforcesLaunchLimits) {
  const auto try_launch = [](unsigned blocks, unsigned threads, size_t shared_bytes) {
    int argument = 0;
    void* arguments = &argument;
    return cudaLaunchKernel(nothing, dim3(blocks), dim3(threads), &arguments, shared_bytes,
                            nullptr);
  };
  EXPECT_EQ(try_launch(1, 1024, 48 << 10), cudaSuccess);
  EXPECT_NE(try_launch(0, 32, 0), cudaSuccess);
  EXPECT_NE(try_launch(1U << 31, 32, 0), cudaSuccess);
  EXPECT_NE(try_launch(1, 1056, 0), cudaSuccess);
  EXPECT_NE(try_launch(1, 32, (48 << 10) + 1), cudaSuccess);
  EXPECT_NE(cudaGetLastError(), cudaSuccess);
  EXPECT_NE(run(1, 32, [] { shared<char[49 << 10], struct TooLarge>(); }), "");
}

TEST(DevicePrimitives, ScanAndSumTwiceInARow) {
  int wrong = 0;
  run(2, kThreads, [&] {
    const int i = thread_in_block();
    for (const int scale : {1, 3}) {
      const Scan<int> scan = block_scan(scale * i);
      wrong += scan.before != scale * i * (i - 1) / 2 ? 1 : 0;
      wrong += scan.total != scale * kThreads * (kThreads - 1) / 2 ? 1 : 0;
    }
    for (const int scale : {1, 3}) wrong += block_sum(scale) != scale * kThreads ? 1 : 0;
  });
  EXPECT_EQ(wrong, 0);
}

template <class U>
void expect_exact_division() {
  constexpr U kLargest = std::numeric_limits<U>::max() / 2;
  std::vector<U> values = {kLargest, kLargest - 1, kLargest / 3, 641, 6700417};
  for (U power = 1; power < kLargest / 2; power *= 2)
    values.insert(values.end(), {power, power + 1, 2 * power - 1});
  for (const U divisor : values) {
    const Divider<U> divider(static_cast<int64_t>(divisor));
    for (const U near : values) {
      for (const U n :
           {near, near / divisor * divisor, std::max<U>(near / divisor * divisor, 1) - 1}) {
        U quotient = n;
        ASSERT_EQ(divider.split(quotient), n % divisor) << n << " % " << divisor;
        ASSERT_EQ(quotient, n / divisor) << n << " / " << divisor;
      }
    }
  }
}

TEST(DevicePrimitives, DividerIsExact) {
  expect_exact_division<uint32_t>();
  expect_exact_division<uint64_t>();
}

}  // namespace
}  // namespace tenon::detail::cuda
