#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <nvtx3/nvToolsExt.h>

#include <numeric>
#include <vector>

#include "cuda/device/divider.cuh"
#include "cuda/device/primitives.cuh"
#include "tenon/tenon.h"

// The emulator must catch what it claims to, and the device helpers must be right on it.

namespace tenon::detail::cuda {
namespace {

using testing::HasSubstr;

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

/// Launches a kernel of one parameter and waits for it. Returns what went wrong, or nothing.
std::string try_launch(void (*kernel)(int), unsigned blocks, unsigned threads,
                       size_t shared_bytes) {
  int argument = 0;
  void* arguments = &argument;
  cudaError_t status =
      cudaLaunchKernel(kernel, dim3(blocks), dim3(threads), &arguments, shared_bytes, nullptr);
  if (status == cudaSuccess) status = cudaStreamSynchronize(nullptr);
  EXPECT_EQ(cudaGetLastError(), status);
  return status == cudaSuccess ? "" : cudaGetErrorString(status);
}

cudaError_t allow(void (*kernel)(int), size_t bytes) {
  cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize,
                       static_cast<int>(bytes));
  return cudaGetLastError();
}

TEST(Emulator, EnforcesLaunchLimits) {
  EXPECT_EQ(try_launch(nothing, 1, 1024, 48 << 10), "");
  EXPECT_THAT(try_launch(nothing, 0, 32, 0), HasSubstr("CUDA's limits"));
  EXPECT_THAT(try_launch(nothing, 1U << 31, 32, 0), HasSubstr("CUDA's limits"));
  EXPECT_THAT(try_launch(nothing, 1, 1056, 0), HasSubstr("CUDA's limits"));
  EXPECT_THAT(try_launch(nothing, 1, 32, (48 << 10) + 1), HasSubstr("CUDA's limits"));
  EXPECT_NE(run(1, 32, [] { shared<char[49 << 10], struct TooLarge>(); }), "");
  static_assert(emulator::parameter_bytes<char, double, char, uint4, int>() == 52);
}

__global__ void __launch_bounds__(kWarp) one_warp(int /*unused*/) {}
__global__ void __launch_bounds__(31 * kWarp) all_but_one_warp(int /*unused*/) {}
template <int kBlocks>
__global__ void __launch_bounds__(kThreads, kBlocks) usual_block(int /*unused*/) {}

TEST(Emulator, EnforcesLaunchBounds) {
  for (const auto& [kernel, bound] :
       {std::pair{&one_warp, kWarp}, {&usual_block<2>, kThreads}, {&all_but_one_warp, 992}}) {
    EXPECT_EQ(try_launch(kernel, 2, bound, 0), "");
    EXPECT_THAT(try_launch(kernel, 2, bound + kWarp, 0), HasSubstr("__launch_bounds__"));
  }
}

/// It has 1 KiB of static shared memory. Each Tag is a kernel with its own allowance.
template <class Tag>
void with_static(int /*unused*/) {
  shared<char[1 << 10], Tag>();
}

TEST(Emulator, CountsStaticAndDynamicSharedMemoryTogether) {
  const auto kernel = with_static<struct NeverAsks>;
  EXPECT_EQ(try_launch(kernel, 1, kWarp, 47 << 10), "");
  EXPECT_THAT(try_launch(kernel, 1, kWarp, (47 << 10) + 1),
              HasSubstr("1024 static and 48129 dynamic bytes"));
}

TEST(Emulator, GivesEachGpuItsLimits) {
  const std::string_view before = emulator::gpu().name;
  const auto kernel = with_static<struct Asks>;
  for (const auto& [name, multiprocessors, bytes] :
       {std::tuple{"small", 4, 65536}, {"t4", 40, 65536}, {"h100", 132, 232448}}) {
    SCOPED_TRACE(name);
    emulator::select_gpu(name);
    int reported = 0;
    cudaDeviceGetAttribute(&reported, cudaDevAttrMultiProcessorCount, 0);
    EXPECT_EQ(reported, multiprocessors);
    cudaDeviceGetAttribute(&reported, cudaDevAttrMaxSharedMemoryPerBlockOptin, 0);
    EXPECT_EQ(reported, bytes);

    EXPECT_EQ(allow(kernel, bytes + 1), cudaErrorInvalidValue);
    // The allowance must leave room for the static part, however little of it a launch uses.
    EXPECT_EQ(allow(kernel, bytes), cudaSuccess);
    EXPECT_THAT(try_launch(kernel, 1, kWarp, 0), HasSubstr("exceed the block's"));
    EXPECT_EQ(allow(kernel, bytes - 1024), cudaSuccess);
    EXPECT_EQ(try_launch(kernel, 1, kWarp, bytes - 1024), "");
    EXPECT_THAT(try_launch(kernel, 1, kWarp, bytes - 1023), HasSubstr("CUDA's limits"));
  }
  emulator::select_gpu(before);
  EXPECT_THAT([] { emulator::select_gpu("a100"); },
              testing::ThrowsMessage<std::invalid_argument>(
                  HasSubstr("no GPU 'a100'; it has small, t4, h100")));
}

TEST(Emulator, CountsTheMemoryOfEachDevice) {
  const auto free_on = [](int device) {
    const CurrentDevice current(device);
    size_t free = 0, total = 0;
    cudaMemGetInfo(&free, &total);
    return free;
  };
  const std::pair before(free_on(0), free_on(1));
  void* pointer = nullptr;
  ASSERT_EQ(cudaMalloc(&pointer, 4096), cudaSuccess);
  EXPECT_EQ(std::pair(free_on(0) + 4096, free_on(1)), before);
  void* too_much = nullptr;
  EXPECT_EQ(cudaMalloc(&too_much, before.first), cudaErrorMemoryAllocation);
  EXPECT_EQ(cudaGetLastError(), cudaErrorMemoryAllocation);
  cudaFree(pointer);
  EXPECT_EQ(free_on(0), before.first);
}

TEST(Emulator, AllowsSharedMemoryForEachDevice) {
  const auto kernel = with_static<struct OnOneDevice>;
  EXPECT_EQ(allow(kernel, 50 << 10), cudaSuccess);
  const CurrentDevice other(1);
  EXPECT_THAT(try_launch(kernel, 1, kWarp, 50 << 10), HasSubstr("CUDA's limits"));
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

TEST(CudaProfiler, EachCallIsARangeEvenIfItThrows) {
  const Handle handle = Handle::cuda();
  const Buffer memory(handle, 4096);
  const TensorND src = memory.tensor({{4}, DType::f32});
  const Buffer scratch(handle, 4096);
  std::vector<std::string> seen;
  // The exact form calls the allocator from inside the kernel's call.
  const auto look = [&](const TensorLayout& /*layout*/) -> void* {
    seen = emulator::open_ranges;
    throw std::bad_alloc();
  };
  EXPECT_THROW(handle.create_operator<NonZero>().exec({src}, look, scratch.workspace()),
               std::bad_alloc);
  EXPECT_THAT(seen, testing::ElementsAre("NonZero"));
  EXPECT_THAT(emulator::open_ranges, testing::IsEmpty());
}

TEST(DevicePrimitives, DividerIsExact) {
  expect_exact_division<uint32_t>();
  expect_exact_division<uint64_t>();
}

}  // namespace
}  // namespace tenon::detail::cuda
