#pragma once

#include "common/plans/product.h"
#include "x86/engines/tiles/blocks.h"

// Our own MatrixMul. A task is one block of one matrix of the batch: see blocks.h.

HWY_BEFORE_NAMESPACE();
namespace tenon::detail::x86::HWY_NAMESPACE {

/// Cuts a product into blocks, holds the workers' scratch memory, and runs the tasks. `Blocks`
/// is a BlockMultiplier or a PairMultiplier.
template <class Blocks>
class BlockedProduct {
  using W = typename Blocks::Sum;

 public:
  BlockedProduct(const Product& product, const Device& device, Arena& arena)
      : product_(product),
        device_(device),
        blocks_({product.rows, product.depth, product.columns}) {
    // The largest blocks are chosen that leave no thread an eighth more than the average. A
    // workspace must also serve fewer threads, so it covers every size that those might choose.
    const int64_t threads = device.info.threads;
    int64_t all_rooms = 0;
    bool is_even = false;
    Blocks candidate = blocks_;
    do {
      const int64_t tasks = tasks_of(candidate);
      const int64_t workers = workers_for(device, tasks, candidate.chunk_for(product.depth));
      all_rooms = std::max(all_rooms, workers * candidate.room());
      if (!is_even) blocks_ = candidate;
      if (tasks >= 8 * threads) break;
      is_even = is_even || 8 * threads * ceil_div(tasks, threads) <= 9 * tasks;
    } while (candidate.shrink());
    rooms_ = arena.take<W>(all_rooms);
  }

  void run() const {
    const int64_t chunk = blocks_.chunk_for(product_.depth);
    parallel_work(device_, tasks_of(blocks_), chunk, [&](int worker, int64_t begin, int64_t end) {
      for (int64_t task = begin; task < end; ++task)
        blocks_.run(block_of(task), rooms_ + worker * blocks_.room());
    });
  }

 private:
  int64_t tasks_of(const Blocks& blocks) const {
    return product_.batch == 0 ? 0 : product_.batch * blocks.down() * blocks.across();
  }

  template <class Void>
  static BasicMatrix<Void> matrix_of(const BasicTensor<Void>& tensor, int64_t batch) {
    BasicMatrix<Void> matrix = first_matrix(tensor);
    if (batch > 0) matrix.origin = Product::batches_of(tensor.layout).offset_at(batch);
    return matrix;
  }

  ProductBlock block_of(int64_t task) const {
    const int64_t down = blocks_.down();
    const int64_t across = blocks_.across();
    const int64_t batch = task / across / down;
    const int64_t row = task / across % down * blocks_.height();
    const int64_t column = task % across * blocks_.width();
    ProductBlock block{.extents = {std::min(blocks_.height(), product_.rows - row), product_.depth,
                                   std::min(blocks_.width(), product_.columns - column)},
                       .left = matrix_of(product_.left, batch).from(row),
                       .right = matrix_of(product_.right, batch).from(0, column),
                       .output = matrix_of(product_.output, batch).from(row, column),
                       .activation = product_.activation};
    if (const auto& bias = product_.bias)
      block.bias = ConstMatrix{*bias, 0, bias->layout.strides()[0]}.from(0, column);
    if (product_.addend) block.addend = matrix_of(*product_.addend, batch).from(row, column);
    return block;
  }

  const Product& product_;
  const Device& device_;
  Blocks blocks_;
  W* rooms_ = nullptr;
};

template <class W>
using TiledProduct = BlockedProduct<BlockMultiplier<W>>;

}  // namespace tenon::detail::x86::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
