// The only file that sees CUB.

#include <cub/device/device_radix_sort.cuh>

#include "cuda/engines/ranking/radix_sort.h"
#include "cuda/runtime/runtime.h"

namespace tenon::detail::cuda {

RadixSort::RadixSort(int64_t count, int bits, const CudaDevice& gpu, Arena& arena)
    : gpu_(gpu), count_(count), bits_(bits) {
  for (KeyPairs* each : {&pairs_, &spare_}) {
    *each = {arena.take<uint32_t>(count, bits > 32 ? 2 : 1), arena.take<int32_t>(count), bits > 32};
  }
  if (count == 0) return;
  const CurrentDevice current(gpu.info.device);
  call_cub(bits);
  scratch_ = arena.take<std::byte>(static_cast<int64_t>(scratch_bytes_));
}

void RadixSort::run(int bits) {
  if (count_ > 0) call_cub(bits);
}

void RadixSort::call_cub(int bits) {
  cudaGetLastError();  // CUB would take an earlier error of the caller's for its own.
  const auto sort = [&]<class Key>(Key) {
    cub::DoubleBuffer<Key> keys(static_cast<Key*>(pairs_.keys), static_cast<Key*>(spare_.keys));
    cub::DoubleBuffer<int32_t> positions(pairs_.positions, spare_.positions);
    ensure(cub::DeviceRadixSort::SortPairs(scratch_, scratch_bytes_, keys, positions,
                                           static_cast<int>(count_), 0, bits, gpu_.stream()),
           "sorting");
    if (keys.selector != 0) std::swap(pairs_.keys, spare_.keys);
    if (positions.selector != 0) std::swap(pairs_.positions, spare_.positions);
  };
  pairs_.wide ? sort(uint64_t{}) : sort(uint32_t{});
}

}  // namespace tenon::detail::cuda
