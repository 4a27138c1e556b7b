#pragma once

#include "common/plans/index_rule.h"
#include "common/plans/matrix.h"

// The geometry of a recurrent layer, as plain data that a GPU kernel can take.
//
// A step is a place in the order in which a direction visits the times. So step 0 is time 0 for a
// direction that goes forwards, and the last time for one that goes backwards. All sequences of the
// batch take their steps together, and each sits out those that fall in its padding.

namespace tenon::detail {

/// The numbers in `saved` for each hidden unit at each step.
inline constexpr int kSavedPerUnit = 5;

/// The whole numbers from `begin` up to, but not including, `end`.
struct Interval {
  int64_t begin = 0, end = 0;

  TENON_HOST_DEVICE int64_t size() const { return end - begin; }
  TENON_HOST_DEVICE bool contains(int64_t i) const { return begin <= i && i < end; }
};

struct Timeline {
  int64_t time, batch, directions, hidden;
  bool reverse;
  IndexArray lengths{};
  int64_t lengths_stride = 0;

  TENON_HOST_DEVICE bool goes_backwards(int64_t direction) const {
    return (direction == 1) != reverse;
  }

  TENON_HOST_DEVICE int64_t time_of(int64_t direction, int64_t step) const {
    return goes_backwards(direction) ? time - 1 - step : step;
  }

  /// The times of some steps, which may be in either order.
  Interval times_of(int64_t direction, Interval steps) const {
    return goes_backwards(direction) ? Interval{time - steps.end, time - steps.begin} : steps;
  }

  /// The steps that sequence number `row` takes.
  TENON_HOST_DEVICE Interval steps_of(int64_t direction, int64_t row) const {
    const int64_t given = lengths.data != nullptr ? lengths[row * lengths_stride] : time;
    // Not std::clamp, whose references would put these on a GPU thread's stack.
    const int64_t length = given < 0 ? 0 : given < time ? given : time;
    return goes_backwards(direction) ? Interval{time - length, time} : Interval{0, length};
  }

  /// Where a step's row starts in a contiguous `saved`.
  TENON_HOST_DEVICE int64_t saved_offset(int64_t direction, int64_t step, int64_t row) const {
    return ((direction * time + time_of(direction, step)) * batch + row) * kSavedPerUnit * hidden;
  }
};

/// A float tensor of rank 3 as a row of matrices, or no tensor, which reads as 0.
template <class Void>
struct BasicMatrixStack {
  BasicMatrix<Void> first{};
  int64_t stride = 0;

  BasicMatrixStack() = default;
  BasicMatrixStack(const BasicTensor<Void>& tensor)
      : first(first_matrix(tensor)), stride(tensor.layout.strides()[0]) {}
  BasicMatrixStack(const std::optional<BasicTensor<Void>>& tensor) {
    if (tensor) *this = *tensor;
  }

  TENON_HOST_DEVICE BasicMatrix<Void> operator[](int64_t i) const {
    return {first.array, first.row_stride, first.column_stride, i * stride};
  }
};

using MatrixStack = BasicMatrixStack<void>;
using ConstMatrixStack = BasicMatrixStack<const void>;

}  // namespace tenon::detail
