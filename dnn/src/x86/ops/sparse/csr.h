#pragma once

#include "common/ops/sparse/csr.h"
#include "x86/simd/simd.h"

HWY_BEFORE_NAMESPACE();
namespace tenon::detail::x86::HWY_NAMESPACE {

// These take contiguous tensors. On a fault they clear `dst`, and throw.

/// Checks indptr, and writes the lengths of the rows unless `lengths` is null.
void check_rows(const Device& device, const Csr& csr, IndexArray indptr, const TensorND& dst,
                int64_t* lengths = nullptr);

/// Checks the stored columns, once indptr has passed.
void check_columns(const Device& device, const Csr& csr, IndexArray indptr, IndexArray indices,
                   const TensorND& dst);

/// Calls `f(row, begin, end)` for the rows' runs of entries, in parallel, by a valid indptr. A long
/// row comes in several runs. An entry costs as much as `bytes` of memory traffic.
template <class F>
void for_each_row_run(const Device& device, int64_t rows, IndexArray indptr, const F& f,
                      int64_t bytes = 16) {
  const int64_t origin = indptr[0];
  parallel_for(device, indptr[rows] - origin, ceil_div(kTaskBytes, std::max<int64_t>(bytes, 16)),
               [&](int64_t first, int64_t last) {
                 int64_t begin = origin + first;
                 for (int64_t row = row_of_entry(indptr, rows, begin); begin < origin + last;
                      ++row) {
                   const int64_t end = std::min(indptr[row + 1], origin + last);
                   f(row, std::exchange(begin, end), end);
                 }
               });
}

}  // namespace tenon::detail::x86::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
