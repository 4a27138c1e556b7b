#include "common/ops/sparse/csr_to_dense.h"
#include "cuda/engines/scattering/scattering.h"
#include "cuda/ops/sparse/csr.cuh"

// CsrToDense works out each entry's position in the flattened dst, clears dst, and scatters the
// values into it. The sorted scatter combines entries that share a position in a fixed order.

namespace tenon::detail {
namespace cuda {
namespace {

struct EntryScatter {
  FailureScratch failures;
  int64_t* positions;
  SortedScatter scatter;

  EntryScatter(const Problem<CsrToDense>& problem, const Device& device, Arena& arena)
      : failures(problem, device, arena),
        positions(arena.take<int64_t>(problem.entries)),
        scatter(problem.scattering, device, arena) {}
};

__global__ void __launch_bounds__(kThreads)
    entry_positions_kernel(const CsrInput matrix, int64_t entries, int64_t columns,
                           int64_t* positions) {
  const bool valid = !matrix.failures->any();
  for (int64_t i = thread_in_grid(); i < entries; i += grid_threads()) {
    positions[i] = valid && matrix.stores(i) ? matrix.row_of(i) * columns + matrix.indices[i] : -1;
  }
}

const char* too_many_entries(const Problem<CsrToDense>& problem) {
  return SortedScatter::declines(problem.scattering);
}

void csr_to_dense(const Call<CsrToDense>& call) {
  const CudaDevice& gpu = gpu_of(call.device);
  const Problem<CsrToDense>& problem = call.problem;
  auto scratch = call.scratch<EntryScatter>();
  const CsrInput matrix{IndexArray(call.in.indptr), IndexArray(call.in.indices), problem.rows,
                        scratch.failures.cleared(gpu)};
  matrix.check(gpu, problem);
  launch(gpu, entry_positions_kernel, grid_for(gpu, problem.entries), matrix, problem.entries,
         problem.columns(), scratch.positions);
  gpu.clear(call.out.dst);
  scratch.scatter.run({call.in.values.data, IndexArray(scratch.positions), call.out.dst.data});
}

}  // namespace
}  // namespace cuda

template <>
KernelTable<CsrToDense> kernel_table<CsrToDense, Backend::cuda>() {
  static constexpr Kernel<CsrToDense> kTable[] = {
      {.name = "cuda.sorted_scatter",
       .packing = {.contiguous = {"indptr", "indices", "values", "dst"}},
       .declines = decline_if<CsrToDense, cuda::too_many_entries>,
       .workspace = reserve<cuda::EntryScatter>,
       .run = cuda::csr_to_dense}};
  return kTable;
}

}  // namespace tenon::detail
