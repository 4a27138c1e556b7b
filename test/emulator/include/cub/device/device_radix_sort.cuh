#pragma once

// Stands in for CUB's device-wide sort of pairs, with its promises and no others: it is stable, it
// reads only the given bits, and it spoils its scratch memory and the other half of each buffer.

#include <cuda_runtime.h>

#include <algorithm>
#include <numeric>
#include <vector>

namespace cub {

template <class T>
struct DoubleBuffer {
  T* d_buffers[2];
  int selector = 0;

  DoubleBuffer(T* current, T* alternate) : d_buffers{current, alternate} {}
};

struct DeviceRadixSort {
  template <class Key, class Value>
  static cudaError_t SortPairs(void* scratch, size_t& scratch_bytes, DoubleBuffer<Key>& keys,
                               DoubleBuffer<Value>& values, int count, int begin_bit, int end_bit,
                               cudaStream_t stream) {
    const int passes = (end_bit - begin_bit + 7) / 8;
    const size_t needed = size_t{1024} * passes + count / 4;
    if (scratch == nullptr) {
      scratch_bytes = needed;
      return cudaSuccess;
    }
    if (scratch_bytes < needed || passes < 1 || end_bit > 8 * int{sizeof(Key)})
      return cudaErrorInvalidValue;

    const auto sort = [=, from = keys.selector, to = keys.selector ^ (passes & 1)] {
      if (threadIdx.x != 0) return;
      std::vector<std::pair<Key, Value>> pairs(count);
      for (int i = 0; i < count; ++i)
        pairs[i] = {keys.d_buffers[from][i], values.d_buffers[from][i]};
      const auto bits = [&](Key key) {
        return static_cast<Key>(key << (8 * sizeof(Key) - end_bit)) >>
               (8 * sizeof(Key) - end_bit + begin_bit);
      };
      std::stable_sort(pairs.begin(), pairs.end(),
                       [&](const auto& a, const auto& b) { return bits(a.first) < bits(b.first); });
      for (int i = 0; i < count; ++i) {
        std::tie(keys.d_buffers[to][i], values.d_buffers[to][i]) = pairs[i];
        keys.d_buffers[1 - to][i] = ~Key{0};
        values.d_buffers[1 - to][i] = -1;
      }
      std::memset(scratch, 0xcd, needed);
    };
    keys.selector = values.selector = keys.selector ^ (passes & 1);
    return emulator::launch(nullptr, {dim3(1), dim3(emulator::kWarp), 0, sort}, stream);
  }
};

}  // namespace cub
