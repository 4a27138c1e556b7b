#pragma once

#include "tenon/operator.h"

namespace tenon {

/// Non-maximum suppression. Boxes are taken by falling score, and each is kept unless its
/// intersection over union with one that was kept is above `iou_threshold`.
///
/// index = the positions of the boxes that are kept, by falling score, as i64.
/// count = how many there are, as an i64 scalar, even when that exceeds the capacity.
///
/// `boxes` is [N, 4], with rows (x1, y1, x2, y2), and `scores` is [N]. Each has any float dtype,
/// and areas are computed in f32 at least. With `classes`, which is [N] and i32 or i64 of any
/// values, a box suppresses only those of its own class.
///
/// Scores rank as in Sort: NaN is the best, and ties go to the lowest position. A box that is empty
/// or inverted, or whose area is NaN or infinite, is always kept and suppresses nothing.
struct TENON_API Nms {
  double iou_threshold = 0.5;         ///< Finite, and 0 or more.
  std::optional<int64_t> capacity{};  ///< The length of the bounded form; by default, N.
  int64_t fill_value = -1;            ///< Pads `index`.

  template <class T>
  struct Inputs {
    T boxes{}, scores{};
    std::optional<T> classes{};
  };
  template <class T>
  struct Outputs {
    T index{}, count{};
  };
  static constexpr Signature signature{.name = "Nms",
                                       .parameters = {"iou_threshold", "capacity", "fill_value"},
                                       .inputs = {"boxes", "scores", "classes"},
                                       .outputs = {"index", "count"},
                                       .capacity = "capacity",
                                       .family = "image"};
};

}  // namespace tenon
