#pragma once

#include "x86/engines/tiles/tiles.h"
#include "x86/simd/math.h"

// One task of a matrix product, computed in W on operands of any strides. tiles.h has the inner
// loop, and defines tiles, panels, strips and packing.
//
// A task is one block of the output, of up to 768 x 384, and keeps the block's sums in its worker's
// scratch memory. It goes along the depth, the axis that is summed over, in slices of up to 256
// (f32). For each slice it packs that piece of the right factor, which is sized to stay in the
// second-level cache, and multiplies every strip of the left factor by it. So the cost of packing
// is spread over all the rows of the block, and a strip, which stays in the first-level cache, is
// used for all its columns.
//
// After the last slice, the bias, the addend and the activation are applied as the sums are written
// out, so the output is rounded once. Where the output itself can hold the sums, it does: its cache
// lines are then fetched while the tiles compute, and not in a pass of their own. Tasks never share
// a sum, so the result does not depend on the number of threads.

HWY_BEFORE_NAMESPACE();
namespace tenon::detail::x86::HWY_NAMESPACE {

/// output = activation(left right + bias + addend). The bias is one row. It and the addend may be
/// absent.
struct ProductBlock {
  Extents extents;
  ConstMatrix left, right;
  Matrix output;
  ConstMatrix bias{}, addend{};
  Elemwise::Mode activation = Elemwise::Mode::identity;

  /// Whether anything follows the product itself.
  bool has_epilogue() const {
    return bias.array || addend.array || activation != Elemwise::Mode::identity;
  }

  /// `count` of its rows, from `row` on.
  ProductBlock part(int64_t row, int64_t count) const {
    ProductBlock rows = *this;
    rows.extents.rows = count;
    rows.left = left.from(row);
    rows.output = output.from(row);
    rows.addend = addend.from(row);
    return rows;
  }
};

template <class W>
HWY_INLINE Lanes<W> activate(Elemwise::Mode activation, Lanes<W> x) {
  switch (activation) {
    case Elemwise::Mode::relu: return relu(x);
    case Elemwise::Mode::gelu: return gated(x, normal_cdf(x));
    case Elemwise::Mode::gelu_tanh: return gelu_tanh(x);
    default: return x;
  }
}

/// Adds the bias and the addend to the sums of a block, activates them, and writes the output.
template <class W>
HWY_FLATTEN HWY_NOINLINE void finish_block(const ProductBlock& block, Rows<W> sums) {
  const int64_t columns = block.extents.columns;
  if (!block.has_epilogue()) return store_matrix(sums, block.extents.rows, columns, block.output);
  std::array<W, kWidest> bias{};
  std::array<W, kWidest> buffer;
  if (block.bias.array) load_run(row_of(block.bias, 0), columns, bias.data());
  for (int64_t r = 0; r < block.extents.rows; ++r) {
    W* const values = sums.row(r);
    const W* const more =
        block.addend.array ? view_run(row_of(block.addend, r), columns, buffer.data()) : nullptr;
    const Run to = row_of(block.output, r);
    W* const direct = to.as<W>();
    for_lanes<W>(columns, [&, activation = block.activation](auto at) {
      Lanes<W> x = load(values, at) + load(bias.data(), at);
      if (more != nullptr) x = x + load(more, at);
      store(direct != nullptr ? direct : values, at, activate(activation, x));
    });
    if (direct == nullptr) store_run(values, columns, to, /*stream=*/false);
  }
}

/// The size of the blocks of a product. A larger block spreads the cost of packing over more
/// arithmetic. So they start as large as the caches allow, and the caller shrinks them if it needs
/// more tasks for its threads.
class BlockShape {
 public:
  /// The range of one side, which is a multiple of `step`.
  struct Side {
    int64_t step, most;
  };

  BlockShape(Extents whole, Side height, Side width)
      : whole_(whole),
        row_step_(height.step),
        column_step_(width.step),
        height_(share_of(whole.rows, height.most, height.step)),
        width_(share_of(whole.columns, width.most, width.step)) {}

  /// The most rows and columns of a block.
  int64_t height() const { return height_; }
  int64_t width() const { return width_; }
  /// How many blocks cover the rows, and how many cover the columns.
  int64_t down() const { return ceil_div(whole_.rows, height_); }
  int64_t across() const { return ceil_div(whole_.columns, width_); }

  /// How many blocks of this depth a thread should take at once.
  int64_t chunk_for(int64_t depth) const { return ceil_div(kTaskProducts, products_at(depth)); }

  /// Cuts the longer side into more parts. It returns false if the blocks are too small for that.
  bool shrink() {
    constexpr int64_t kLeastSide = 64;
    if (std::max(height_, width_) <= kLeastSide || products_at(whole_.depth) < 2 * kTaskProducts)
      return false;
    if (height_ > width_) {
      height_ = share_of(whole_.rows, height_ - row_step_, row_step_);
    } else {
      width_ = share_of(whole_.columns, width_ - column_step_, column_step_);
    }
    return true;
  }

 private:
  /// The multiplications that make a task worth handing to a thread.
  static constexpr int64_t kTaskProducts = 1 << 19;

  int64_t products_at(int64_t depth) const {
    return height_ * width_ * std::clamp<int64_t>(depth, 16, kTaskProducts);
  }

  Extents whole_;
  int64_t row_step_, column_step_, height_, width_;
};

/// Computes the blocks of a product. pairs.h has another kind, with the same interface.
template <class W>
class BlockMultiplier : public BlockShape {
 public:
  using Element = W;  ///< The type in which it multiplies.
  using Sum = W;
  /// A block is best given a multiple of this many rows.
  static constexpr int64_t kRowStep = kTileRows;

  explicit BlockMultiplier(Extents whole)
      : BlockShape(whole, {kTileRows, 2 * kBlockWidth}, {kPanel<W>, kBlockWidth}),
        slice_(share_of(whole.depth, kDeepest, 1)) {}

  /// A room is one worker's scratch memory, of this many numbers. It holds the packed slice of the
  /// right factor, the sums of the block, and the staging buffer of the left factor.
  int64_t room() const {
    return room_for(slice_ * width() + height() * pitch_for<W>(width()) + staging_for<W>(slice_));
  }

  Rows<W> sums_in(W* room) const { return {room + slice_ * width(), pitch_for<W>(width())}; }

  void run(const ProductBlock& block, W* room) const {
    const auto [rows, depth, columns] = block.extents;
    const Rows<W> packed{room, kPanel<W>, slice_ * kPanel<W>};
    const Rows<W> own = sums_in(room);
    W* const output = row_of(block.output, 0).as<W>();
    const bool sums_in_output =
        output != nullptr && columns % kLanes<W> == 0 && depth > 0 && !block.addend.array;
    const Rows<W> sums = sums_in_output ? Rows<W>{output, block.output.row_stride} : own;
    if (depth == 0) std::fill(own.data, own.row(rows), 0);
    for (int64_t step = 0; step < depth; step += slice_) {
      const int64_t slice = std::min(slice_, depth - step);
      pack_panels(block.right.from(step), slice, columns, packed);
      multiply(block.left.from(0, step), own.row(height()), packed, sums, {rows, slice, columns},
               step == 0 ? Onto::zeros : Onto::sums);
    }
    if (!sums_in_output || block.has_epilogue()) finish_block(block, sums);
  }

 private:
  /// The most depth in a slice, and the most columns in a block. The packed slice must fit the
  /// second-level cache, which is larger on processors that have AVX-512.
  static constexpr int64_t kDeepest = 1024 / sizeof(W);
  static constexpr int64_t kBlockWidth = kIsa == Isa::avx512 ? kWidest : kWidest / 2;

  int64_t slice_;
};

}  // namespace tenon::detail::x86::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
