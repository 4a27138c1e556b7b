#include "common/ops/sparse/csr_nnz.h"
#include "cuda/ops/sparse/csr.cuh"

// Three launches: check indptr, go through the stored columns, and zero dst if either step failed.

namespace tenon::detail {
namespace cuda {
namespace {

using Per = Problem<CsrNnz>::Per;

__global__ void __launch_bounds__(kThreads)
    rows_kernel(const __grid_constant__ IndexCheck indptr, int64_t rows, Per per, int64_t* dst,
                Failures* failures) {
  // Unsigned, because a bad indptr may overflow the difference.
  const auto distance = [&](int64_t from, int64_t to) {
    return static_cast<int64_t>(static_cast<uint64_t>(indptr.values[to]) - indptr.values[from]);
  };
  bool bad = false;
#pragma unroll 4
  for (int64_t i = thread_in_grid(); i <= rows; i += grid_threads()) {
    bad |= !indptr.allows(i);
    if (per == Per::row && i > 0) dst[i - 1] = distance(i - 1, i);
  }
  if (per == Per::matrix && thread_in_grid() == 0) *dst = distance(0, rows);
  if (bad) atomicExch(&failures->indptr, 1U);
  indptr.report(bad, 0, rows + 1);
}

const char* columns_unsuited_to_shared(const Problem<CsrNnz>& problem, const Device& device) {
  const int64_t bins = problem.per == Per::column ? problem.columns() : 0;
  return unsuited_to_shared(problem.entries, bins, gpu_of(device));
}

template <void (*kCount)(const CudaDevice&, const Occurrences&, int64_t*)>
void csr_nnz(const Call<CsrNnz>& call) {
  const CudaDevice& gpu = gpu_of(call.device);
  const Problem<CsrNnz>& problem = call.problem;
  const IndexArray indptr(call.in.indptr);
  int64_t* const dst = call.out.dst.as<int64_t>();
  Failures* const failures = call.scratch<FailureScratch>().cleared(gpu);

  if (problem.per == Per::column) gpu.clear(call.out.dst);
  launch(gpu, rows_kernel, grid_for(gpu, problem.rows + 1, 4 * kThreads),
         {problem.indptr_rule, indptr, gpu.fault_sink()}, problem.rows, problem.per, dst, failures);
  if (problem.checks_columns && call.in.indices) {
    const CsrInput matrix{indptr, IndexArray(*call.in.indices), problem.rows, failures};
    kCount(gpu, matrix.columns(gpu, problem), problem.per == Per::column ? dst : nullptr);
  }
  clear_if_failed(gpu, failures, dst, call.out.dst.layout.numel());
}

}  // namespace
}  // namespace cuda

template <>
KernelTable<CsrNnz> kernel_table<CsrNnz, Backend::cuda>() {
  static constexpr Packing<CsrNnz> kPacking{.contiguous = {"indptr", "indices", "dst"}};
  static constexpr Kernel<CsrNnz> kTable[] = {
      {"cuda.csr_shared", kPacking, cuda::columns_unsuited_to_shared, reserve<cuda::FailureScratch>,
       cuda::csr_nnz<cuda::count_in_shared>},
      {"cuda.csr", kPacking, nullptr, reserve<cuda::FailureScratch>,
       cuda::csr_nnz<cuda::count_in_global>}};
  return kTable;
}

}  // namespace tenon::detail
