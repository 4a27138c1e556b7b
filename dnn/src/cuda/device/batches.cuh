#pragma once

#include "cuda/device/primitives.cuh"

// Lets one launch work on many tensors. An optimizer is given a long list of them, many small, and
// a launch for each could cost more than the work. So their pointers and sizes travel in the
// kernel's parameters, which unlike a table in device memory need no separate copy from the host.
// Each tensor is cut into chunks of equal size, and each block takes one chunk.

namespace tenon::detail::cuda {

/// As many items of a list as fit in a kernel's parameters. An Item describes one tensor, or
/// several that are walked together, and has a `size`. It gets a block for every kChunk elements.
template <class Item, int kChunk>
class Batch {
 public:
  /// Packs `item(0)` to `item(count - 1)` into batches, in order, and calls `enqueue` on each.
  template <class MakeItem, class Enqueue>
  static void for_each(size_t count, const MakeItem& item, const Enqueue& enqueue) {
    for (size_t i = 0; i < count;) {
      Batch batch;
      while (i < count && batch.count_ < kCapacity) batch.add(item(i++));
      enqueue(batch);
    }
  }

  int64_t blocks() const { return starts_[count_]; }

  int items() const { return count_; }
  __device__ const Item& item(int i) const { return items_[i]; }

  struct Chunk {
    const Item& item;
    int64_t first;
  };

  /// The item that this block works on, and the first element of its chunk.
  __device__ Chunk chunk() const {
    const int64_t block = blockIdx.x;
    const int64_t i = count_while(count_, [&](int64_t j) { return starts_[j + 1] <= block; });
    return {items_[i], (block - starts_[i]) * kChunk};
  }

 private:
  /// A kernel may have 4 KiB of parameters. This leaves a little of that for the others.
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
