#include "common/ops/sparse/csr_sampled_mat_mul.h"
#include "cuda/device/divider.cuh"
#include "cuda/ops/sparse/csr.cuh"
#include "cuda/ops/sparse/dots.cuh"

// Each head of each entry is one product of dots.cuh. Its team finds the entry's row by bisection,
// so the work is even however long the rows are.

namespace tenon::detail {
namespace cuda {
namespace {

struct SampledDots {
  ConstArray a, b;
  int64_t length, width;
  CsrInput matrix;
  Divider<uint64_t> heads;

  __device__ DotRows rows_of(int64_t i) const {
    auto quotient = static_cast<uint64_t>(i);
    const int64_t column = static_cast<int64_t>(heads.split(quotient)) * length;
    const auto entry = static_cast<int64_t>(quotient);
    if (matrix.failures->any() || !matrix.stores(entry)) return {};
    return {true, matrix.row_of(entry) * width + column, matrix.indices[entry] * width + column};
  }
};

void csr_sampled_mat_mul(const Call<CsrSampledMatMul>& call) {
  const CudaDevice& gpu = gpu_of(call.device);
  const Problem<CsrSampledMatMul>& problem = call.problem;
  const CsrInput matrix{IndexArray(call.in.indptr), IndexArray(call.in.indices), problem.rows,
                        call.scratch<FailureScratch>().cleared(gpu)};
  matrix.check(gpu, problem);
  if (call.out.values.layout.empty()) return;
  run_dots(gpu,
           SampledDots{call.in.a, call.in.b, problem.dim, problem.heads * problem.dim, matrix,
                       Divider<uint64_t>(problem.heads)},
           call.out.values);
}

}  // namespace
}  // namespace cuda

template <>
KernelTable<CsrSampledMatMul> kernel_table<CsrSampledMatMul, Backend::cuda>() {
  static constexpr Kernel<CsrSampledMatMul> kTable[] = {
      {.name = "cuda.dots",
       .packing = {.contiguous = {"indptr", "indices", "a", "b", "values"}},
       .workspace = reserve<cuda::FailureScratch>,
       .run = cuda::csr_sampled_mat_mul}};
  return kTable;
}

}  // namespace tenon::detail
