#pragma once

#include "common/plans/convolving.h"
#include "common/plans/product.h"

// Our own MatrixMul and convolutions, for the calls that cuBLASLt and cuDNN do not take. Both are
// computed as a batch of matrix products. A convolution has a product for each group, whose
// matrices are never built: each element is looked up in the image or the filter when it is needed.
//
// A block computes one 64 x 64 tile of one product, reusing its operands from shared memory (see
// tile.cuh). It applies the bias, the addend and the activation before the only rounding to the
// output's dtype. If there are too few tiles to fill the GPU, as for a small filter's gradient over
// a large batch, the summed axis is cut into parts as well. Blocks then store partial sums in the
// workspace, and a second launch adds them in a fixed order.

namespace tenon::detail::cuda {

/// How blocks share a batch of products, each of [rows, depth] by [depth, columns]. A block takes
/// one part of the depth of one tile at a time.
struct TileCut {
  TileCut(int64_t its_batch, int64_t its_rows, int64_t its_columns, int64_t its_depth, DType dtype,
          const Device& device, Arena& arena);

  int64_t batch, rows, columns, depth;
  /// The tiles down and across a product, the length of a part of the depth, and the number of
  /// parts.
  int64_t down, across, part, parts;
  void* partials;  ///< [parts, batch, rows, columns], if there are several.
};

class TiledProduct {
 public:
  TiledProduct(const Product& product, const Device& device, Arena& arena)
      : product_(product),
        device_(device),
        cut_(product.batch, product.rows, product.columns, product.depth, product.dtype(), device,
             arena) {}

  static const char* declines(const Product& /*product*/) { return nullptr; }
  void run() const;

 private:
  const Product& product_;
  const Device& device_;
  TileCut cut_;
};

class TiledConvolution {
 public:
  TiledConvolution(const Convolving& convolution, const Device& device, Arena& arena);

  static const char* declines(const Convolving& /*convolution*/) { return nullptr; }
  void run() const;

 private:
  const Convolving& convolution_;
  const Device& device_;
  TileCut cut_;
};

}  // namespace tenon::detail::cuda
