#pragma once

#include "common/plans/convolving.h"
#include "common/plans/product.h"

// Our own MatrixMul and convolutions. Each is a batch of matrix products, with its own way to the
// elements.

namespace tenon::detail::cuda {

/// How blocks share such a batch. If it has few tiles, the depth too is cut, into parts whose sums
/// are added in order afterwards.
struct TileCut {
  TileCut(int64_t its_batch, int64_t its_rows, int64_t its_columns, int64_t its_depth, DType dtype,
          const Device& device, Arena& arena);

  int64_t batch, rows, columns, depth;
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
