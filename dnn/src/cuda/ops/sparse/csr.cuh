#pragma once

#include "common/ops/sparse/csr.h"
#include "cuda/engines/histogram/histogram.cuh"

namespace tenon::detail::cuda {

/// The index arrays of a contiguous CSR matrix. A kernel must see that `failures` is clear before
/// it uses their values as offsets, since the checks run on the device too.
struct CsrInput {
  IndexArray indptr, indices;
  int64_t rows;
  Failures* failures;

  __device__ bool stores(int64_t entry) const { return entry >= indptr[0] && entry < indptr[rows]; }
  __device__ int64_t row_of(int64_t entry) const { return row_of_entry(indptr, rows, entry); }

  /// For SegmentFold, whose segments are the rows.
  __device__ bool is_within_one(int64_t first, int64_t last) const {
    return stores(first) && last < indptr[row_of(first) + 1];
  }

  /// The stored columns, to count or check.
  Occurrences columns(const CudaDevice& gpu, const Csr& csr) const {
    return {{csr.column_rule, indices, gpu.fault_sink()},
            csr.entries,
            csr.columns(),
            failures,
            indptr,
            rows};
  }

  /// Enqueues a check of indptr, and then of the stored columns.
  void check(const CudaDevice& gpu, const Csr& csr) const {
    check_on_device(gpu, {csr.indptr_rule, indptr, gpu.fault_sink()}, rows + 1, &failures->indptr);
    count_in_global(gpu, columns(gpu, csr), nullptr);
  }
};

}  // namespace tenon::detail::cuda
