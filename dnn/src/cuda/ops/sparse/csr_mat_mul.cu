#include "common/ops/sparse/csr_mat_mul.h"
#include "cuda/engines/ranking/radix_sort.h"
#include "cuda/engines/segments/segments.cuh"
#include "cuda/ops/sparse/csr.cuh"

// The product of a CSR matrix and a dense one. Row i of dst is a weighted sum of the rows of
// `dense` that the entries of CSR row i name. That is a fold over segments, with each CSR row as a
// segment (see engines/segments/segments.cuh). A thread sums a few adjacent columns of one row of
// dst, so a warp reads the rows of `dense` contiguously. Long CSR rows are summed in parallel spans
// beforehand, so they do not hold up the rest.
//
// With `transpose`, different CSR rows add to the same row of dst. Instead of using atomics, it
// builds the transposed CSR matrix in the workspace, by a stable sort of the entries by column, and
// then runs the same kernel. The bits are therefore the same on every run.

namespace tenon::detail {
namespace cuda {
namespace {

/// A thread sums one pack of columns of a row of dst.
template <class T, int kWidth>
__global__ void __launch_bounds__(kThreads, kWidth > 1 ? 3 : 4)
    row_sums_kernel(const __grid_constant__ SegmentFold<T, kWidth> fold, const CsrInput matrix,
                    Divider<uint64_t> packs, int64_t tasks, bool mean, T* dst) {
  const bool valid = !matrix.failures->any();
  for (int64_t task = thread_in_grid(); task < tasks; task += grid_threads()) {
    auto row = static_cast<uint64_t>(task);
    const auto column = static_cast<int64_t>(packs.split(row)) * kWidth;
    const int64_t begin = valid ? matrix.indptr[static_cast<int64_t>(row)] : 0;
    const int64_t end = valid ? matrix.indptr[static_cast<int64_t>(row) + 1] : 0;
    Pack<Wide<T>, kWidth> sums{};
    fold.fold(sums, begin, end, column);
    Pack<T, kWidth> result;
#pragma unroll
    for (int i = 0; i < kWidth; ++i) {
      if (mean && begin < end) sums.lanes[i] /= static_cast<Wide<T>>(end - begin);
      result.lanes[i] = narrow<T>(sums.lanes[i]);
    }
    store_pack(dst + task * kWidth, result);
  }
}

/// What the transpose needs of an entry. It is read in one piece, after sorting.
template <class Sum>
struct alignas(16) Entry {
  int64_t row;
  Sum weight;  // With several heads, only the factor that they share.
};

template <class T>
__global__ void __launch_bounds__(kThreads)
    column_keys_kernel(const CsrInput matrix, const T* values, bool mean, int64_t count,
                       int64_t columns, KeyPairs pairs, Entry<Wide<T>>* entries) {
  const bool valid = !matrix.failures->any();
  for (int64_t i = thread_in_grid(); i < count; i += grid_threads()) {
    const bool stored = valid && matrix.stores(i);
    pairs.start(i, stored ? matrix.indices[i] : columns);
    if (!stored) continue;
    const int64_t row = matrix.row_of(i);
    Wide<T> weight = values != nullptr ? widen(values[i]) : 1;
    if (mean) weight /= static_cast<Wide<T>>(matrix.indptr[row + 1] - matrix.indptr[row]);
    entries[i] = {row, weight};
  }
}

template <class T, class Sum = Wide<T>>
__global__ void __launch_bounds__(kThreads)
    transpose_entries_kernel(const KeyPairs pairs, const Entry<Sum>* entries, int64_t count,
                             int64_t columns, const T* values, int64_t heads, int64_t* indptr,
                             int64_t* indices, Sum* weights) {
  for (int64_t i = thread_in_grid(); i < count; i += grid_threads()) {
    if (pairs.key(i) == static_cast<uint64_t>(columns)) break;
    const Entry<Sum> entry = entries[pairs.positions[i]];
    indices[i] = entry.row;
    for (int64_t head = 0; head < heads; ++head)
      weights[i * heads + head] =
          entry.weight * (heads == 1 ? 1 : widen(values[pairs.positions[i] * heads + head]));
  }
  for (int64_t column = thread_in_grid(); column <= columns; column += grid_threads()) {
    indptr[column] =
        count_while(count, [&](int64_t i) { return pairs.key(i) < static_cast<uint64_t>(column); });
  }
}

/// Builds the transpose by sorting the entries by column, which keeps each column's rows in order.
template <class T>
struct Transposer {
  RadixSort sort;
  Entry<Wide<T>>* entries;
  int64_t *indptr, *indices;
  Wide<T>* weights;

  Transposer(const Problem<CsrMatMul>& csr, const CudaDevice& gpu, Arena& arena)
      : sort(csr.entries, bits_for(csr.columns()), gpu, arena),
        entries(arena.take<Entry<Wide<T>>>(csr.entries)),
        indptr(arena.take<int64_t>(csr.columns() + 1)),
        indices(arena.take<int64_t>(csr.entries)),
        weights(arena.take<Wide<T>>(csr.entries, csr.heads)) {}

  CsrInput run(const CudaDevice& gpu, const Problem<CsrMatMul>& problem, const CsrInput& matrix,
               const T* values) {
    const int64_t count = problem.entries;
    const int64_t columns = problem.columns();
    launch(gpu, column_keys_kernel<T>, grid_for(gpu, count), matrix,
           problem.heads == 1 ? values : nullptr, problem.mean, count, columns, sort.pairs(),
           entries);
    sort.run();
    launch(gpu, transpose_entries_kernel<T>, grid_for(gpu, std::max(count, columns + 1)),
           sort.pairs(), entries, count, columns, values, problem.heads, indptr, indices, weights);
    return {IndexArray(indptr), IndexArray(indices), columns, matrix.failures};
  }
};

template <class T>
struct ProductScratch {
  FailureScratch failures;
  Partials partials;
  std::optional<Transposer<T>> transposer;

  ProductScratch(const Problem<CsrMatMul>& problem, const Device& device, Arena& arena)
      : failures(problem, device, arena),
        partials(problem.entries, problem.width, wide_dtype(problem.dtype), arena) {
    if (problem.transpose && problem.width > 0) transposer.emplace(problem, gpu_of(device), arena);
  }
};

template <class T>
void multiply(const Call<CsrMatMul>& call) {
  const CudaDevice& gpu = gpu_of(call.device);
  const Problem<CsrMatMul>& problem = call.problem;
  auto scratch = call.scratch<ProductScratch<T>>();
  CsrInput matrix{IndexArray(call.in.indptr), IndexArray(call.in.indices), problem.rows,
                  scratch.failures.cleared(gpu)};
  matrix.check(gpu, problem);
  if (call.out.dst.layout.empty()) return;

  const T* values = call.in.values ? call.in.values->as<T>() : nullptr;
  if (scratch.transposer)
    matrix = scratch.transposer->run(gpu, problem, matrix, std::exchange(values, nullptr));
  const T* const dense = call.in.dense.as<T>();
  T* const dst = call.out.dst.as<T>();
  const bool aligned =
      (address_of(dense) | address_of(dst) | problem.width / problem.heads * sizeof(T)) % 16 == 0;
  visit_width<T>(aligned, [&]<int kWidth>(std::integral_constant<int, kWidth>) {
    const SegmentFold<T, kWidth> fold{dense,
                                      problem.width,
                                      matrix.indices,
                                      Reduction::add,
                                      scratch.partials,
                                      values,
                                      scratch.transposer ? scratch.transposer->weights : nullptr,
                                      problem.heads,
                                      Divider<uint64_t>(problem.width / problem.heads)};
    fold_spans(gpu, fold, matrix, problem.entries, matrix.failures);
    const int64_t tasks = call.out.dst.layout.numel() / kWidth;
    launch(gpu, row_sums_kernel<T, kWidth>, grid_for(gpu, tasks), fold, matrix,
           Divider<uint64_t>(problem.width / kWidth), tasks, problem.mean && !problem.transpose,
           dst);
  });
}

void csr_mat_mul(const Call<CsrMatMul>& call) {
  visit_float(call.problem.dtype, [&]<class T>(T) { multiply<T>(call); });
}

void reserve_product(const Problem<CsrMatMul>& problem, const Device& device, Arena& arena) {
  visit_float(problem.dtype,
              [&]<class T>(T) { reserve<ProductScratch<T>>(problem, device, arena); });
}

const char* too_many_to_transpose(const Problem<CsrMatMul>& problem) {
  return problem.transpose ? RadixSort::declines(problem.entries) : nullptr;
}

}  // namespace
}  // namespace cuda

template <>
KernelTable<CsrMatMul> kernel_table<CsrMatMul, Backend::cuda>() {
  static constexpr Kernel<CsrMatMul> kTable[] = {
      {.name = "cuda.row_sums",
       .packing = {.contiguous = {"indptr", "indices", "values", "dense", "dst"}},
       .declines = decline_if<CsrMatMul, cuda::too_many_to_transpose>,
       .workspace = cuda::reserve_product,
       .run = cuda::csr_mat_mul}};
  return kTable;
}

}  // namespace tenon::detail
