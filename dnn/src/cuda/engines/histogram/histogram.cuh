#pragma once

#include "cuda/device/faults.cuh"

namespace tenon::detail::cuda {

/// Index values to count: all of them, or with an indptr those that a CSR matrix stores.
struct Occurrences {
  IndexCheck check;
  int64_t size, bins;
  Failures* failures;  ///< Nothing is read if indptr has failed. A bad value sets `values`.
  IndexArray indptr{};
  int64_t rows = 0;
};

/// Why `count_in_shared` does not suit, or null.
const char* unsuited_to_shared(int64_t size, int64_t bins, const CudaDevice& gpu);

// These enqueue adding the counts to dst, and report the first bad value.
void count_in_shared(const CudaDevice& gpu, const Occurrences& values, int64_t* dst);
/// With no dst, it only checks.
void count_in_global(const CudaDevice& gpu, const Occurrences& values, int64_t* dst);

/// Enqueues zeroing dst if there was a failure.
void clear_if_failed(const CudaDevice& gpu, const Failures* failures, int64_t* dst, int64_t size);

}  // namespace tenon::detail::cuda
