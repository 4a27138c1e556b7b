#pragma once

#include "cuda/device/primitives.cuh"

namespace tenon::detail::cuda {

/// As many items of a list as fit in a kernel's parameters, which unlike a table in memory need no
/// copy from the host. Each Item has a `size`, and a block for every kChunk elements of it.
template <class Item, int kChunk>
class Batch {
 public:
  /// Calls `enqueue(batch)` until all of `item(0)` to `item(count - 1)` have been in one.
  template <class MakeItem, class Enqueue>
  static void for_each(size_t count, const MakeItem& item, const Enqueue& enqueue) {
    for (size_t i = 0; i < count;) {
      Batch batch;
      while (i < count && batch.count_ < kCapacity) batch.add(item(i++));
      enqueue(batch);
    }
  }

  int64_t blocks() const { return starts_[count_]; }

  struct Chunk {
    const Item& item;
    int64_t first;
  };

  /// This block's.
  __device__ Chunk chunk() const {
    const int64_t block = blockIdx.x;
    const int64_t i = count_while(count_, [&](int64_t j) { return starts_[j + 1] <= block; });
    return {items_[i], (block - starts_[i]) * kChunk};
  }

 private:
  /// Of the 4 KiB, this leaves a little for other parameters.
  static constexpr int kCapacity = 4000 / (sizeof(Item) + sizeof(int64_t));

  void add(const Item& item) {
    starts_[count_ + 1] = blocks() + ceil_div(item.size, kChunk);
    items_[count_++] = item;
  }

  std::array<Item, kCapacity> items_{};
  std::array<int64_t, kCapacity + 1> starts_{};
  int count_ = 0;
};

}  // namespace tenon::detail::cuda
