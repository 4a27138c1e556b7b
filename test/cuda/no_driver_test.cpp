#include <cuda_runtime_api.h>

#include "support/backends.h"

namespace tenon::test {
namespace {

TEST(CudaWithoutDriver, TheProgramStartsAndTheHandleSaysWhy) {
  int devices = 0;
  if (cudaGetDeviceCount(&devices) == cudaSuccess) GTEST_SKIP() << "this machine has a GPU";
  EXPECT_THAT([] { Handle::cuda(); },
              throws<UnsupportedError>("no GPU, or no recent NVIDIA driver"));
}

}  // namespace
}  // namespace tenon::test
