#include "common/ops/sparse/csr_to_dense.h"

#include "x86/engines/scattering/scattering.h"
#include "x86/ops/sparse/csr.h"
#include "x86/simd/writer.h"

namespace tenon::detail {
namespace x86::HWY_NAMESPACE {
namespace {

struct EntryScatter {
  int64_t* positions;
  BucketScatter scatter;

  EntryScatter(const Problem<CsrToDense>& problem, const Device& device, Arena& arena)
      : positions(arena.take<int64_t>(problem.entries)),
        scatter(problem.scattering, device, arena) {}
};

const char* cannot_scatter_entries(const Problem<CsrToDense>& problem) {
  return cannot_scatter(problem.scattering);
}

void csr_to_dense(const Call<CsrToDense>& call) {
  const Problem<CsrToDense>& problem = call.problem;
  const IndexArray indptr(call.in.indptr);
  const IndexArray indices(call.in.indices);
  check_rows(call.device, problem, indptr, call.out.dst);
  check_columns(call.device, problem, indptr, indices, call.out.dst);

  const auto scratch = call.scratch<EntryScatter>();
  int64_t* const positions = scratch.positions;
  std::fill(positions, positions + indptr[0], -1);
  std::fill(positions + indptr[problem.rows], positions + problem.entries, -1);
  for_each_row_run(call.device, problem.rows, indptr, [&](int64_t row, int64_t begin, int64_t end) {
    for (int64_t i = begin; i < end; ++i) positions[i] = row * problem.columns() + indices[i];
  });
  clear(call.device, call.out.dst);
  scratch.scatter.run({call.in.values.data, IndexArray(positions), call.out.dst.data});
}

}  // namespace
}  // namespace x86::HWY_NAMESPACE

template <>
KernelTable<CsrToDense> kernel_table<CsrToDense, Backend::x86, x86::simd::kIsa>() {
  static constexpr Kernel<CsrToDense> kTable[] = {
      {.name = "x86.scatter_buckets",
       .packing = {.contiguous = {"indptr", "indices", "values", "dst"}},
       .declines = decline_if<CsrToDense, x86::simd::cannot_scatter_entries>,
       .workspace = reserve<x86::simd::EntryScatter>,
       .run = x86::simd::csr_to_dense}};
  return kTable;
}

}  // namespace tenon::detail
