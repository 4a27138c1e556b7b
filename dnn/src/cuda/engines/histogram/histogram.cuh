#pragma once

#include "cuda/device/faults.cuh"

// The engine that counts how often each value occurs in an index, for Bincount and CsrNnz. Each
// possible value has a counter, its bin. Threads stride over the index, and check it as they go.
// Counts are integers, so atomics give the same result in any order. The cost to avoid is that
// atomics on one address wait for each other, and there are two ways to do so.
//
// `count_in_shared` gives each block its own counters in shared memory, and adds them to the output
// once, at the end. That pays when there are many values for each bin. If the bins do not fit, they
// are cut into up to four ranges, and each value is read by a block for each range.
// `count_in_global` takes any number of bins, and adds straight to the output. The lanes of a warp
// first find which of them have the same bin, and one lane adds for them all.

namespace tenon::detail::cuda {

/// Index values to count: all of them, or with an indptr those that a CSR matrix stores.
struct Occurrences {
  IndexCheck check;
  int64_t size, bins;
  /// If `failures->indptr` is set, nothing is read. A bad value sets `failures->values`.
  Failures* failures;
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
