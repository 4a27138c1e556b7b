#pragma once

#include "common/plans/product.h"
#include "x86/engines/map/map.h"
#include "x86/engines/thin/thin.h"
#include "x86/engines/tiles/partial_sums.h"

// MatrixMul with a few rows, or a few columns, on the loops of thin.h. A product with few columns
// is computed as its transpose. A Handover widens the small factor, and applies the epilogue.
//
// A task is some columns of the large factor. If its rows are the contiguous axis, narrow tasks
// would read it in short pieces. So the depth is then cut into parts instead, whose sums are added
// in order.

HWY_BEFORE_NAMESPACE();
namespace tenon::detail::x86::HWY_NAMESPACE {

/// The problem with its thin side as the rows.
struct ThinForm {
  static constexpr int64_t kMostRows = 8;

  static const char* declines(const Product& product) {
    if (product.is_empty()) return "a tensor is empty";
    if (std::min(product.rows, product.columns) > kMostRows)
      return "it has over 8 rows and columns";
    const ThinForm form(product);
    const ConstMatrix b = form.large(product, 0);
    const bool has_run = (b.row_stride == 1 && product.depth > 1) || b.column_stride == 1;
    return has_run ? nullptr : "the large factor has no contiguous axis";
  }

  /// Whether the large factor is so short along an axis that the ends of the loops would dominate.
  static bool is_too_small(const Product& product) {
    const int64_t least = std::min(product.rows, product.columns) > 4 ? 128 : 16;
    return std::min(product.depth, std::max(product.rows, product.columns)) < least;
  }

  explicit ThinForm(const Product& product)
      : is_transposed(product.columns < product.rows),
        extents{std::min(product.rows, product.columns), product.depth,
                std::max(product.rows, product.columns)} {}

  ConstMatrix large(const Product& product, int64_t batch) const {
    const ConstTensorND& tensor = is_transposed ? product.left : product.right;
    ConstMatrix matrix = first_matrix(tensor);
    if (batch > 0) matrix.origin = Product::batches_of(tensor.layout).offset_at(batch);
    return is_transposed ? matrix.transposed() : matrix;
  }

  /// The small factor and the result are contiguous, once they have been transposed.
  VendorLayouts layouts(const Product& product) const {
    const auto packed = [&](const TensorLayout& given) {
      const DType wide = wide_dtype(product.dtype());
      if (!is_transposed) return TensorLayout(given.shape(), wide);
      Strides strides = TensorLayout(given.shape(), wide).strides();
      strides[strides.size() - 2] = 1;
      strides.back() = rows_of(given);
      return TensorLayout(given.shape(), strides, wide);
    };
    return {is_transposed ? product.left.layout : packed(product.left.layout),
            is_transposed ? packed(product.right.layout) : product.right.layout,
            packed(product.output.layout)};
  }

  bool is_transposed;
  Extents extents;
};

template <class W>
class ThinProduct {
 public:
  ThinProduct(const Product& product, const Device& device, Arena& arena)
      : product_(product),
        device_(device),
        form_(product),
        handover_(product, form_.layouts(product), arena) {
    const Extents all = form_.extents;
    const int64_t size = size_of(product.dtype());
    if (form_.large(product, 0).row_stride == 1 && all.depth > 1) {
      width_ = std::min(all.columns,
                        even_chunk(device, product.batch * all.columns,
                                   work_of({all.depth, size, all.rows + 3}) / 4 + kLine, 16));
      part_ = all.depth;
    } else {
      width_ = share_of(all.columns, std::max<int64_t>(16384 / sizeof(W) / all.rows, 1024),
                        2 * kLanes<W>);
      const int64_t wanted = ceil_div(32, product.batch * ceil_div(all.columns, width_));
      const int64_t least = std::max(32 * all.rows, kTaskBytes / 2 / (width_ * size));
      part_ = share_of(all.depth, std::max(ceil_div(all.depth, wanted), least), 4);
    }
    across_ = ceil_div(all.columns, width_);
    parts_ = ceil_div(all.depth, part_);
    partials_ = arena.take<W>(parts_ > 1 ? parts_ : 0, product.output.layout.numel());
  }

  void run() const {
    handover_.run(device_, map, [&] {
      const VendorPointers tensors = handover_.pointers();
      const auto* const small =
          static_cast<const W*>(form_.is_transposed ? tensors.right : tensors.left);
      auto* const result = static_cast<W*>(tensors.result);
      const Extents all = form_.extents;
      const int64_t outputs = product_.output.layout.numel();
      const int64_t tasks = product_.batch * parts_ * across_;
      const int64_t cost = width_ * part_ * size_of(product_.dtype()) * (all.rows + 3) / 4;
      parallel_for(device_, tasks, even_chunk(device_, tasks, cost + 16 * kLine),
                   [&](int64_t begin, int64_t end) {
                     for (int64_t task = begin; task < end; ++task) {
                       const int64_t batch = task / across_ / parts_;
                       const int64_t part = task / across_ % parts_;
                       const int64_t column = task % across_ * width_;
                       W* const sums = (parts_ > 1 ? partials_ + part * outputs : result) +
                                       batch * all.rows * all.columns;
                       multiply_thin<W>(
                           {small + batch * all.rows * all.depth + part * part_, all.depth,
                            form_.large(product_, batch).from(part * part_, column), sums + column,
                            all.columns},
                           {all.rows, std::min(part_, all.depth - part * part_),
                            std::min(width_, all.columns - column)});
                     }
                   });
      if (parts_ > 1) add_parts(device_, partials_, parts_, outputs, result);
    });
  }

 private:
  const Product& product_;
  const Device& device_;
  ThinForm form_;
  Handover handover_;
  // The columns and the depth of a task, and how many of each there are.
  int64_t width_, part_, across_, parts_;
  W* partials_;
};

}  // namespace tenon::detail::x86::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
