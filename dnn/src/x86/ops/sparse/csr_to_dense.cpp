#include "common/ops/sparse/csr_to_dense.h"

#include "x86/engines/scattering/scattering.h"
#include "x86/ops/sparse/csr.h"
#include "x86/simd/index_range.h"
#include "x86/simd/writer.h"

HWY_BEFORE_NAMESPACE();
namespace tenon::detail::x86::HWY_NAMESPACE {
namespace {

const char* unsuited_to_rows(const Problem<CsrToDense>& problem) {
  if (accumulates_apart(problem.scattering)) return "16-bit data must round only once";
  return problem.rows < 16 && problem.entries > 1 << 16 ? "there are too few rows" : nullptr;
}

/// Clears rows begin..end-1 a few at a time, and adds their entries while they are in the cache.
/// Returns false if it meets a column that is out of range.
template <class T, class Index>
bool fill_rows(const Call<CsrToDense>& call, const Index* indices, int64_t begin, int64_t end) {
  constexpr Reduction kSum = std::is_same_v<T, Flag> ? Reduction::max : Reduction::add;
  const IndexArray indptr(call.in.indptr);
  const T* const values = call.in.values.as<T>();
  const int64_t columns = call.problem.columns();
  const int64_t together = ceil_div(int64_t{16384 / sizeof(T)}, columns);
  for (int64_t row = begin, cleared = begin, i = indptr[begin]; row < end; ++row) {
    T* const dst = call.out.dst.as<T>() + row * columns;
    if (row == cleared) {
      cleared = std::min(row + together, end);
      std::memset(static_cast<void*>(dst), 0, (cleared - row) * columns * sizeof(T));
    }
    for (const int64_t last = indptr[row + 1]; i < last; ++i) {
      if (!is_inside(indices[i], columns)) return false;
      dst[indices[i]] = narrow<T>(combine(kSum, widen(dst[indices[i]]), widen(values[i])));
    }
  }
  return true;
}

void csr_to_dense_by_rows(const Call<CsrToDense>& call) {
  const Problem<CsrToDense>& problem = call.problem;
  const IndexArray indptr(call.in.indptr);
  const IndexArray indices(call.in.indices);
  const TensorND& dst = call.out.dst;
  check_rows(call.device, problem, indptr, dst);
  const auto fill = [&](int64_t begin, int64_t end) {
    return visit_element(dst.layout.dtype(), [&]<class T>(T) {
      return indices.visit(
          [&](const auto* typed) { return fill_rows<T>(call, typed, begin, end); });
    });
  };
  const int64_t cost = dst.layout.empty()
                           ? 0
                           : (dst.layout.span_bytes() + 32 * problem.entries) / problem.rows + 128;
  if (cost == 0 ||
      !parallel_all(call.device, problem.rows, even_chunk(call.device, problem.rows, cost), fill))
    check_columns(call.device, problem, indptr, indices, dst);
}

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
}  // namespace tenon::detail::x86::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

namespace tenon::detail {

template <>
KernelTable<CsrToDense> kernel_table<CsrToDense, Backend::x86, x86::simd::kIsa>() {
  static constexpr Packing<CsrToDense> kPacking{
      .contiguous = {"indptr", "indices", "values", "dst"}};
  static constexpr Kernel<CsrToDense> kTable[] = {
      {"x86.rows", kPacking, decline_if<CsrToDense, x86::simd::unsuited_to_rows>, nullptr,
       x86::simd::csr_to_dense_by_rows},
      {.name = "x86.scatter_buckets",
       .packing = kPacking,
       .declines = decline_if<CsrToDense, x86::simd::cannot_scatter_entries>,
       .workspace = reserve<x86::simd::EntryScatter>,
       .run = x86::simd::csr_to_dense}};
  return kTable;
}

}  // namespace tenon::detail
