#pragma once

#include "common/plans/product.h"
#include "x86/engines/tiles/tiles.h"
#include "x86/simd/math.h"

// Our own MatrixMul: output = activation(left right + bias + addend), computed in f32 on operands
// of any strides. tiles.h has the inner loop, and defines tiles, panels, strips and packing.
//
// A task is one block of the output, of up to 384 x 192, and keeps the block's sums in its worker's
// scratch memory. It goes along the depth, the axis that is summed over, in slices of up to 256.
// For each slice it packs that piece of the right factor, which is sized to stay in the
// second-level cache, and multiplies every strip of the left factor by it. So the cost of packing
// is spread over all the rows of the block, and a strip, which stays in the first-level cache, is
// used for all its columns.
//
// After the last slice, the bias, the addend and the activation are applied as the sums are written
// out. The output is thus written once and rounded once. Tasks never share a sum, so the result
// does not depend on the number of threads.

HWY_BEFORE_NAMESPACE();
namespace tenon::detail::x86::HWY_NAMESPACE {

/// Cuts a product into blocks, holds the workers' scratch memory, and runs the tasks.
class TiledProduct {
 public:
  TiledProduct(const Product& product, const Device& device, Arena& arena)
      : product_(product),
        device_(device),
        height_(share_of(product.rows, kTallest, kTileRows)),
        width_(share_of(product.columns, kWidest, kPanel)),
        slice_(share_of(product.depth, kDeepest, 1)),
        down_(ceil_div(product.rows, height_)),
        across_(ceil_div(product.columns, width_)),
        tasks_(product.batch == 0 ? 0 : product.batch * down_ * across_),
        chunk_(ceil_div(kTaskProducts,
                        height_ * width_ * std::clamp<int64_t>(product.depth, 16, kTaskProducts))),
        room_(room_for(slice_ * width_ + height_ * pitch_for(width_) + staging_for(slice_))),
        rooms_(arena.take<float>(workers_for(device, tasks_, chunk_), room_)) {}

  void run() const {
    parallel_work(device_, tasks_, chunk_, [&](int worker, int64_t begin, int64_t end) {
      for (int64_t task = begin; task < end; ++task) run_task(task, rooms_ + worker * room_);
    });
  }

 private:
  /// The most rows in a block, and the most depth in a slice.
  static constexpr int64_t kTallest = 384, kDeepest = 256;
  /// A thread takes enough small blocks at once to make about this many multiply-adds.
  static constexpr int64_t kTaskProducts = 1 << 19;

  template <class Void>
  static BasicMatrix<Void> matrix_of(const BasicTensor<Void>& tensor, int64_t batch) {
    BasicMatrix<Void> matrix = first_matrix(tensor);
    if (batch > 0) matrix.origin = Product::batches_of(tensor.layout).offset_at(batch);
    return matrix;
  }

  void run_task(int64_t task, float* room) const {
    const int64_t batch = task / across_ / down_;
    const int64_t row = task / across_ % down_ * height_;
    const int64_t column = task % across_ * width_;
    const int64_t rows = std::min(height_, product_.rows - row);
    const int64_t columns = std::min(width_, product_.columns - column);
    const Rows packed{room, kPanel, slice_ * kPanel};
    const Rows sums{room + slice_ * width_, pitch_for(width_)};
    float* const staged = sums.row(height_);

    const ConstMatrix left = matrix_of(product_.left, batch).from(row);
    const ConstMatrix right = matrix_of(product_.right, batch).from(0, column);
    if (product_.depth == 0) std::fill(sums.data, staged, 0);
    for (int64_t step = 0; step < product_.depth; step += slice_) {
      const int64_t depth = std::min(slice_, product_.depth - step);
      pack_panels(right.from(step), depth, columns, packed);
      multiply(left.from(0, step), staged, packed, sums, {rows, depth, columns},
               step == 0 ? Onto::zeros : Onto::sums);
    }
    finish(sums, {rows, 0, columns}, batch, row, column);
  }

  /// Adds the bias and the addend to the sums of a block, activates them, and writes the output.
  HWY_FLATTEN void finish(Rows sums, Extents extents, int64_t batch, int64_t row,
                          int64_t column) const {
    const int64_t columns = extents.columns;
    std::array<float, kWidest> bias{};
    std::array<float, kWidest> buffer;
    if (product_.bias) {
      const int64_t stride = product_.bias->layout.strides()[0];
      load_run(run_of(*product_.bias, stride).at(column * stride), columns, bias.data());
    }
    const ConstMatrix addend =
        product_.addend ? matrix_of(*product_.addend, batch).from(row, column) : ConstMatrix();
    const Matrix output = matrix_of(product_.output, batch).from(row, column);
    for (int64_t r = 0; r < extents.rows; ++r) {
      float* const values = sums.row(r);
      const float* const more =
          addend.array ? view_run(row_of(addend, r), columns, buffer.data()) : nullptr;
      const Run to = row_of(output, r);
      float* const direct = to.as<float>();
      for_lanes(columns, [&](auto at) {
        Floats x = load(values, at) + load(bias.data(), at);
        if (more != nullptr) x = x + load(more, at);
        store(direct != nullptr ? direct : values, at, activate(x));
      });
      if (direct == nullptr) store_run(values, columns, to, /*stream=*/false);
    }
  }

  HWY_INLINE Floats activate(Floats x) const {
    switch (product_.activation) {
      case Elemwise::Mode::relu: return relu(x);
      case Elemwise::Mode::gelu: return gated(x, normal_cdf(x));
      case Elemwise::Mode::gelu_tanh: return gelu_tanh(x);
      default: return x;
    }
  }

  const Product& product_;
  const Device& device_;
  // The rows and columns of a block, and the depth of a slice.
  int64_t height_, width_, slice_;
  // The blocks down and across one matrix, those in all, and those that a thread takes at once.
  int64_t down_, across_, tasks_, chunk_;
  // A room is one worker's scratch memory, of `room_` floats: the packed slice of the right factor,
  // the sums of the block, and the staging buffer of the left factor.
  int64_t room_;
  float* rooms_;
};

}  // namespace tenon::detail::x86::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
