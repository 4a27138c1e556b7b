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
// The steps are taken in stretches of a thousand positions or more. Before a stretch, one product
// for each direction gives the gates' terms from src. After a stretch of the gradient, which leaves
// the gradients of the terms, three products add to the gradients of src and of the weights. So
// what passes between the products and the cells stays in the last cache, and its workspace does
// not grow with the length of the sequences.

namespace tenon::detail {

/// What differs between backends.
struct ProductSetting {
  MapEngine map;
  int64_t stretch_bytes;  ///< About the size of a stretch's terms.
  /// The kernels of MatrixMul, unless they are empty: for results that have a row for each
  /// position, and for the gradients of the weights.
  std::string_view for_positions{}, for_weights{};
};

/// Some consecutive steps, and where they lie in buffers that have a row for each of their
/// positions in each direction.
struct Stretch {
  /// The first of these may be -1, which has no row. A sequence meets its initial state at the step
  /// before its own first.
  Interval steps;
  std::array<int64_t, 2> origins{};  ///< For each direction, the row that position 0 would have.

  TENON_HOST_DEVICE int64_t place_of(const Timeline& timeline, int64_t direction, int64_t step,
                                     int64_t row) const {
    return origins[direction] + timeline.time_of(direction, step) * timeline.batch + row;
  }
};

/// The terms from src for a stretch, in f32 or f64.
struct SourceTerms : Stretch {
  const void* data;
  int64_t pitch;

  /// The terms of one sequence at one step, gate after gate.
  template <class W>
  TENON_HOST_DEVICE const W* of(const Timeline& timeline, int64_t direction, int64_t step,
                                int64_t row) const {
    return static_cast<const W*>(data) + place_of(timeline, direction, step, row) * pitch;
  }
};

/// Computes the SourceTerms. If there is a `saved`, they go there, for the cells to replace.
class SourceProducts {
 public:
  SourceProducts(const Recurrence& problem, const Device& device, Arena& arena,
                 const ProductSetting& setting);

  /// Calls `take_steps` for each stretch, from the first to the last.
  void run(FunctionRef<void(const SourceTerms&)> take_steps) const;

  /// Both biases in f32 or f64, as [2, directions, terms], with 0 for one that is absent.
  const TensorND& biases() const { return biases_; }

 private:
  InnerCalls::Call<MatrixMul> product_of(int64_t direction, Interval times) const;

  const Recurrence& problem_;
  const Device& device_;
  ProductSetting setting_;
  InnerCalls calls_;
  int64_t stretch_;  // In steps.
  TensorND biases_;
  TensorND terms_;  // [directions, positions, terms or more], for a stretch or for all times.
};

/// What the steps of a gradient must write for a stretch. All is 0 at padding, and the matrices
/// have the dtype of src.
struct StepGradients : Stretch {
  Matrix of_src_terms;
  Matrix of_hidden_terms;  ///< The same memory, if the cell adds its terms.
  Matrix hidden_before;    ///< The hidden state from which each step started.
  uint8_t* is_taken;
};

/// Holds the StepGradients, and makes the gradients of src, the weights and the biases from them.
class GradientProducts {
 public:
  GradientProducts(const RecurrenceBackward& problem, const Device& device, Arena& arena,
                   const ProductSetting& setting, bool cell_adds_terms);

  /// Calls `take_steps` for each stretch, from the last to the first.
  void run(FunctionRef<void(const StepGradients&)> take_steps) const;

 private:
  template <class F>
  void for_each_call(int64_t direction, Interval times, bool adds, const F& f) const;
  void take_sums(Arena& arena, bool cell_adds_terms);
  void assign(const Operand& from, const TensorND& to) const;
  void copy_src(int64_t direction, Interval times) const;

  const RecurrenceBackward& problem_;
  const Device& device_;
  ProductSetting setting_;
  InnerCalls calls_;
  int64_t stretch_;
  // These are [directions, positions of a stretch, columns].
  TensorND of_src_terms_, of_hidden_terms_, hidden_before_, is_taken_;
  // A contiguous copy with zeros at padding, where a NaN would otherwise spoil grad_weight_ih.
  std::optional<TensorND> own_src_;
  // Where the gradients are summed: in the outputs, or else in f32 or f64 in the workspace.
  OutputsOf<LstmBackward> sums_;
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
