#include <cuda_runtime_api.h>

#include "support/backends.h"

// The specs' cases cross the thresholds of the emulator's small GPU. These follow the limits of
// whichever GPU is there, to where a block has all the shared memory that it can be given.

namespace tenon::test {
namespace {

class CudaLimits : public WithHandle {
 protected:
  void SetUp() override { open(Backend::cuda); }

  static int64_t attribute(cudaDeviceAttr which) {
    int value = 0;
    EXPECT_EQ(cudaDeviceGetAttribute(&value, which, 0), cudaSuccess);
    return value;
  }
  static int64_t multiprocessors() { return attribute(cudaDevAttrMultiProcessorCount); }
  static int64_t shared_bytes() { return attribute(cudaDevAttrMaxSharedMemoryPerBlockOptin); }

  template <class Op>
  Checker<Op> checker(const Op& param = {}) const {
    return Checker<Op>(handle()).set_contract(false).set_param(param);
  }
};

// A block holds a row only if every multiprocessor gets one. It holds it in steps of 8 KiB, after
// 512 bytes of its own.
TEST_F(CudaLimits, TheLongestRowThatABlockHolds) {
  const int64_t length = (shared_bytes() - 512) / 8192 * 8192 / int64_t{sizeof(double)};
  checker<Softmax>()
      .set_dtype(0, DType::f64)
      .set_tolerance({.ulps = 4, .terms = length})
      .execs({{multiprocessors(), length}});
}

TEST_F(CudaLimits, AnyNumberOfHeadsWithoutQueriesTakesNoTime) {
  const Shape q{1, int64_t{1} << 40, 0, 8}, k{1, 1, 3, 8};
  checker<AttentionBackward>().execs({q, q, k, k, q, q.without(3)});
}

TEST_F(CudaLimits, TheMostBinsThatABlockCounts) {
  const int64_t most = shared_bytes() / int64_t{sizeof(unsigned)};
  for (const int64_t bins : {int64_t{12288}, most, most + 1})
    checker(Bincount{bins}).set_rng(0, uniform_int(0, bins - 1)).execs({{16 * bins}});
}

TEST_F(CudaLimits, TheLongestLinesThatABlockSorts) {
  for (const DType dtype : {DType::f32, DType::f64}) {
    for (const int64_t length : {2048, 4096, 8192})
      checker<Sort>().set_dtype(0, dtype).execs({{2, length}});
    for (const int64_t k : {512, 1024, 2048})
      checker(TopK{.k = k}).set_dtype(0, dtype).execs({{2, 20000}});
  }
}

}  // namespace
}  // namespace tenon::test
