#pragma once

#include "common/dispatch/rules.h"
#include "common/math/float_array.h"
#include "common/plans/index_rule.h"
#include "common/plans/spatial.h"

// Boxes, and the checks of the operators that pool them. Such an operator cuts each box into a grid
// of bins, and gives one value for each bin and channel.

namespace tenon::detail {

template <class W>
struct Corners {
  W x1, y1, x2, y2;
};

/// The four elements from `first` on.
template <class W>
TENON_HOST_DEVICE Corners<W> corners_at(ConstFloatArray values, int64_t first) {
  return {values.get<W>(first), values.get<W>(first + 1), values.get<W>(first + 2),
          values.get<W>(first + 3)};
}

/// A batch index as an integer. It is rounded toward zero and saturates, and NaN is the lowest.
TENON_HOST_DEVICE inline int64_t batch_index_of(double value) {
  return std::isnan(value) ? INT64_MIN : cast<int64_t>(value);
}

/// A contiguous [K, 5] tensor, whose rows are a batch index and four corners.
struct BoxArray {
  ConstFloatArray values;

  /// It may be out of range.
  TENON_HOST_DEVICE int64_t sample(int64_t box) const {
    return batch_index_of(values.get(5 * box));
  }

  template <class W>
  TENON_HOST_DEVICE Corners<W> corners(int64_t box) const {
    return corners_at<W>(values, 5 * box + 1);
  }
};

/// The sizes of a pooling of boxes, or of its gradient.
struct BoxPooling {
  int64_t samples, channels, height, width;
  int64_t boxes, bins_down, bins_across;
  DType dtype;
  /// Whether both images are channels-last, once a Packing has put them in one order.
  bool channels_last = false;

  TENON_HOST_DEVICE int64_t pixels() const { return height * width; }
  TENON_HOST_DEVICE int64_t bins() const { return bins_down * bins_across; }
  Shape dst_shape() const { return {boxes, channels, bins_down, bins_across}; }
};

/// Checks the arguments. `src` is the image or its gradient, and `name` says which.
inline BoxPooling box_pooling(const char* name, const TensorLayout& src, const TensorLayout& boxes,
                              const Dims& output_size) {
  require_rank(name, src, 4);
  require_float(name, src);
  require(boxes.rank() == 2 && boxes.shape()[1] == 5, "boxes {} must be [K, 5]", boxes);
  require_like("boxes", ConstTensorND(nullptr, boxes), boxes.shape(),
               {src.dtype(), wide_dtype(src.dtype())});
  require(!output_size.empty(), "output_size is empty");
  require_per_axis("output_size", output_size, 1, 2);
  const Shape& shape = src.shape();
  const BoxPooling pooling{.samples = shape[0],
                           .channels = shape[1],
                           .height = shape[2],
                           .width = shape[3],
                           .boxes = boxes.shape()[0],
                           .bins_down = value_for(output_size, 0, 1),
                           .bins_across = value_for(output_size, 1, 1),
                           .dtype = src.dtype()};
  require_countable(pooling.dst_shape());
  return pooling;
}

/// The rule for the K batch indices, once they are integers.
inline IndexRule batch_index_rule(const char* op, int64_t boxes, const char* name,
                                  const TensorLayout& src) {
  return IndexRule::of_positions(op, "the batch index of boxes", {{boxes}, DType::u8}, name, src);
}

/// Throws for the first batch index that breaks the rule. `boxes` is on the host, in any layout.
inline void check_batch_indices(const IndexRule& rule, const ConstTensorND& boxes) {
  const ConstFloatArray values(boxes);
  for (int64_t box = 0; box < boxes.layout.shape()[0]; ++box) {
    const int64_t sample = batch_index_of(values.get(box * boxes.layout.strides()[0]));
    if (!rule.allows(box, sample, 0)) throw_index_error({rule, box, sample});
  }
}

}  // namespace tenon::detail
