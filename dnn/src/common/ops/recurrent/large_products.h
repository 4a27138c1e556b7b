#pragma once

#include "common/dispatch/inner_calls.h"
#include "common/ops/recurrent/recurrent.h"
#include "common/plans/mapping.h"
#include "tenon/ops/matrix_mul.h"
#include "tenon/ops/reduce.h"

// The work of a recurrent layer that does not wait for the step before, as calls of MatrixMul on
// any backend. Only the product with weight_hh and the cell must go step by step, and each backend
// does those in its own way.
//
// Before the steps, one product gives the gates' terms from src for many steps at once. After the
// steps of the gradient, which leave the gradients of those terms for all times, three products
// give the gradients of src and of the weights.

namespace tenon::detail {

/// The kernels of MatrixMul to use. An empty name leaves the choice to the backend.
struct ProductKernels {
  std::string_view for_positions{};  ///< Where each row of the result is a position of src.
  std::string_view for_weights{};
};

/// The terms from src for some consecutive steps, in f32 or f64.
struct SourceTerms {
  /// The first of these may be -1, which has no terms. At the step before its own first, a sequence
  /// takes on its initial state.
  Interval steps;
  const void* data;
  std::array<int64_t, 2> origins;  ///< For each direction, the offset that time 0 would have.
  int64_t pitch;

  /// The terms of one sequence at one step, gate after gate.
  template <class W>
  TENON_HOST_DEVICE const W* of(const Timeline& timeline, int64_t direction, int64_t step,
                                int64_t row) const {
    const int64_t position = timeline.time_of(direction, step) * timeline.batch + row;
    return static_cast<const W*>(data) + (origins[direction] + position * pitch);
  }
};

/// Computes the terms from src for a stretch of steps at a time, so that the workspace does not
/// grow with the length of the sequences. If there is a `saved`, they go there, for the cells to
/// replace.
class SourceProducts {
 public:
  /// The terms of a stretch take about `bytes`.
  SourceProducts(const Recurrence& problem, const Device& device, Arena& arena,
                 ProductKernels kernels, int64_t bytes);

  /// Calls `take_steps` for each stretch in turn.
  void run(MapEngine map, FunctionRef<void(const SourceTerms&)> take_steps) const;

  /// Both biases in f32 or f64, as [2, directions, terms], with 0 for one that is absent.
  const TensorND& biases() const { return biases_; }

 private:
  InnerCalls::Call<MatrixMul> product_of(int64_t direction, int64_t first_time,
                                         int64_t times) const;

  const Recurrence& problem_;
  const Device& device_;
  ProductKernels kernels_;
  InnerCalls calls_;
  int64_t stretch_;  // In steps.
  TensorND biases_;
  TensorND terms_;  // [directions, positions, terms or more], for a stretch or for all times.
};

/// What the steps of a gradient must write, at padding too. Each stack has a matrix for each time,
/// with the directions side by side in its rows, and has the dtype of src.
struct StepGradients {
  MatrixStack of_src_terms;
  MatrixStack of_hidden_terms;  ///< The same memory, if the cell adds its terms.
  MatrixStack hidden_before;    ///< The hidden state from which each step started.
  uint8_t* is_taken;  ///< [time, batch]: 0 at padding. It is null if there are no lengths.
};

/// Holds the StepGradients, and makes the gradients of src, the weights and the biases from them.
class GradientProducts {
 public:
  GradientProducts(const RecurrenceBackward& problem, const Device& device, Arena& arena,
                   ProductKernels kernels, bool cell_adds_terms);

  StepGradients of_steps() const;
  void run(MapEngine map) const;

 private:
  template <class F>
  void for_each_call(const F& f) const;

  const RecurrenceBackward& problem_;
  const Device& device_;
  ProductKernels kernels_;
  InnerCalls calls_;
  bool copies_bias_;  // Whether the two biases have one gradient, which is then summed only once.
  TensorND of_src_terms_, of_hidden_terms_, hidden_before_, is_taken_;
  // A contiguous copy with zeros at padding, where a NaN would otherwise spoil grad_weight_ih.
  std::optional<TensorND> own_src_;
};

/// The layouts that these need. The steps take any strides in the other tensors.
template <class Op>
inline constexpr Packing<Op> kRecurrentPacking = [] {
  if constexpr (is_one_of<Op, Lstm, Gru>) {
    return Packing<Op>{.contiguous = {"src", "weight_ih", "weight_hh", "lengths", "saved"}};
  } else {
    return Packing<Op>{.contiguous = {"weight_ih", "weight_hh", "saved", "lengths", "grad_src"}};
  }
}();

}  // namespace tenon::detail
