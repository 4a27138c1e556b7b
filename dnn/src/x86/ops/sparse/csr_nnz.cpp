#include "common/ops/sparse/csr_nnz.h"

#include "x86/engines/histogram/histogram.h"
#include "x86/ops/sparse/csr.h"

namespace tenon::detail {
namespace x86::HWY_NAMESPACE {
namespace {

using Per = Problem<CsrNnz>::Per;

struct ColumnCounts : Histogram<int64_t> {
  ColumnCounts(const Problem<CsrNnz>& problem, const Device& device, Arena& arena)
      : Histogram(problem.per == Per::column ? problem.entries : 0,
                  problem.per == Per::column ? problem.columns() : 0, device, arena) {}
};

void csr_nnz(const Call<CsrNnz>& call) {
  const Problem<CsrNnz>& problem = call.problem;
  int64_t* const dst = call.out.dst.as<int64_t>();
  const IndexArray indptr(call.in.indptr);
  check_rows(call.device, problem, indptr, call.out.dst, problem.per == Per::row ? dst : nullptr);
  if (problem.per == Per::matrix) *dst = indptr[problem.rows] - indptr[0];
  if (!problem.checks_columns || !call.in.indices) return;

  const IndexArray indices(*call.in.indices);
  const bool counted =
      problem.per == Per::column &&
      call.scratch<ColumnCounts>().run(call.device, indices, indptr[0], indptr[problem.rows],
                                       Bounds::strict, nullptr, dst);
  if (!counted) check_columns(call.device, problem, indptr, indices, call.out.dst);
}

}  // namespace
}  // namespace x86::HWY_NAMESPACE

template <>
KernelTable<CsrNnz> kernel_table<CsrNnz, Backend::x86, x86::simd::kIsa>() {
  static constexpr Kernel<CsrNnz> kTable[] = {
      {.name = "x86.csr",
       .packing = {.contiguous = {"indptr", "indices", "dst"}},
       .workspace = reserve<x86::simd::ColumnCounts>,
       .run = x86::simd::csr_nnz}};
  return kTable;
}

}  // namespace tenon::detail
