#pragma once

#include "common/plans/convolving.h"
#include "common/plans/product.h"
#include "common/plans/segments.h"

// Our own grouped products, and our MatrixMul and convolutions for the calls that cuBLASLt and
// cuDNN do not take. All are computed as a batch of matrix products. A convolution has a product
// for each group, whose matrices are never built: each element is looked up in the image or the
// filter when it is needed.
//
// A block computes one square tile of one product, reusing its operands from shared memory. It
// applies the bias, the addend and the activation before the only rounding to the output's dtype.
// There are three main loops:
//
//   copying.cuh     tensor cores, fed by asynchronous copies of 16 bytes, for aligned matrices
//   gathering.cuh   tensor cores, fed an element at a time, for other matrices and convolutions
//   tile.cuh        plain arithmetic, for f64, for f32 unless TF32 is allowed, and for older GPUs
//
// If there are too few tiles to fill the GPU, as for a small filter's gradient over a large batch,
// the summed axis is cut into parts as well. Blocks then store partial sums in the workspace, and a
// second launch adds them in a fixed order.

namespace tenon::detail::cuda {

/// The axis of a grouped product that offsets on the device cut into groups.
enum class GroupedAxis : uint8_t { none, rows, depth };

/// A batch of products, each of [rows, depth] by [depth, columns]. If an axis is grouped, its
/// extent is that of all groups together, and the batch has a product for each group.
struct ProductSizes {
  int64_t batch = 0, rows = 0, columns = 0, depth = 0;
  GroupedAxis grouped = GroupedAxis::none;
  Segments groups{};
};

/// How blocks share a batch of products. A block takes one part of the depth of one tile.
struct TileCut : ProductSizes {
  TileCut(const ProductSizes& sizes, DType its_dtype, const Device& device, Arena& arena);

  /// Grouped rows count as one product, whose tiles never span two groups.
  TENON_HOST_DEVICE int64_t products() const { return grouped == GroupedAxis::rows ? 1 : batch; }
  int64_t tasks() const { return parts * products() * down * across; }

  DType dtype;
  bool uses_tensor_cores;
  int side;                      ///< Of a tile.
  int64_t down = 0, across = 0;  ///< The tiles of a product.
  int64_t parts = 1;             ///< Of the depth.
  void* partials = nullptr;      ///< [parts, batch, rows, columns], if there are several parts.
};

class TiledProduct {
 public:
  TiledProduct(const Product& product, const Device& device, Arena& arena)
      : product_(product),
        device_(device),
        cut_({product.batch, product.rows, product.columns, product.depth}, product.dtype(), device,
             arena) {}

  static const char* declines(const Product& /*product*/) { return nullptr; }
  void run() const;

 private:
  const Product& product_;
  const Device& device_;
  TileCut cut_;
};

/// A product for each group of an axis. The tensors that have that axis are matrices, which the
/// groups share. The others, and the bias, have a leading axis for the groups.
///
/// The host does not know the sizes of the groups. For grouped rows, it launches enough blocks for
/// any offsets, and each finds its own group by bisection, as `Segments::stretch` explains. Rows
/// that are in no group become 0.
class TiledGroups {
 public:
  TiledGroups(const ProductSizes& sizes, DType dtype, const Device& device, Arena& arena)
      : device_(device), cut_(sizes, dtype, device, arena) {}

  /// `checked` is the groups as `checked_on_device` returns them.
  void run(const Contraction& tensors, const Segments& checked) const;

 private:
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
