// CUB's device-wide algorithms, as peers. runtimes.py compiles and loads this. Each function takes
// scratch memory, then its arrays, then its sizes.

#include <thrust/iterator/counting_iterator.h>

#include <cstdint>
#include <cub/device/device_histogram.cuh>
#include <cub/device/device_radix_sort.cuh>
#include <cub/device/device_scan.cuh>
#include <cub/device/device_select.cuh>

using Positions = thrust::counting_iterator<int64_t>;

extern "C" {

int nonzero_float32(void* scratch, size_t bytes, const float* flags, int64_t* out, int64_t* count,
                    int64_t size) {
  return cub::DeviceSelect::Flagged(scratch, bytes, Positions(0), flags, out, count, size);
}

int nonzero_bool(void* scratch, size_t bytes, const bool* flags, int64_t* out, int64_t* count,
                 int64_t size) {
  return cub::DeviceSelect::Flagged(scratch, bytes, Positions(0), flags, out, count, size);
}

int take(void* scratch, size_t bytes, const float* src, const bool* flags, float* out,
         int64_t* count, int64_t size) {
  return cub::DeviceSelect::Flagged(scratch, bytes, src, flags, out, count, size);
}

int sort(void* scratch, size_t bytes, const float* src, const int64_t* positions, float* values,
         int64_t* index, int64_t size) {
  return cub::DeviceRadixSort::SortPairs(scratch, bytes, src, values, positions, index,
                                         static_cast<int>(size));
}

int cumsum(void* scratch, size_t bytes, const float* src, float* dst, int64_t size) {
  return cub::DeviceScan::InclusiveSum(scratch, bytes, src, dst, static_cast<int>(size));
}

int histogram(void* scratch, size_t bytes, const int64_t* index, unsigned long long* dst,
              int64_t size, int64_t bins) {
  return cub::DeviceHistogram::HistogramEven(scratch, bytes, index, dst, static_cast<int>(bins + 1),
                                             int64_t{0}, bins, static_cast<int>(size));
}
}
