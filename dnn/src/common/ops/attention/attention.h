#pragma once

#include "common/dispatch/kernel.h"
#include "common/plans/attending.h"
#include "common/plans/reducing.h"

namespace tenon::detail {

inline constexpr Packing<Attention, AttentionBackward> kAttentionPacking{
    .contiguous = {"lse", "q_lengths", "kv_lengths", "q_offsets", "kv_offsets", "grad_mask",
                   "grad_sinks"}};

template <>
struct Problem<Attention> : Attending {
  using Op = Attention;
  static OutputsOf<Op, TensorLayout> deduce(const Op& op, const InputsOf<Op>& in,
                                            const HintsOf<Op>& hints);
  Problem(const Op& op, const InputsOf<Op>& in, const OutputsOf<Op>& out);

  std::array<const TensorLayout*, 4> layouts;  ///< Of q, k, v and dst.
};

template <>
struct Problem<AttentionBackward> : Attending {
  using Op = AttentionBackward;
  static OutputsOf<Op, TensorLayout> deduce(const Op& op, const InputsOf<Op>& in,
                                            const HintsOf<Op>& hints);
  Problem(const Op& op, const InputsOf<Op>& in, const OutputsOf<Op>& out);

  std::array<const TensorLayout*, 8> layouts;  ///< Of q, k, v and dst, and then of their gradients.
  std::optional<TensorND> grad_mask;           ///< With the four axes of the scores.
  std::optional<TensorND> grad_sinks;          ///< With the three axes of lse.
};

/// The gradient of an input that is broadcast, which is a sum of terms. A kernel writes each term,
/// and the backend's reduction engine then adds them up.
template <class Reducer>
class SummedGradient {
 public:
  /// `gradient` is contiguous, and has the rank of `shape`, which is that of the terms.
  SummedGradient(const std::optional<TensorND>& gradient, const Shape& shape, const Device& device,
                 Arena& arena)
      : terms(gradient) {
    if (!gradient || gradient->layout.shape() == shape) return;
    const TensorLayout all(shape, wide_dtype(gradient->layout.dtype()));
    terms = TensorND(arena.take<std::byte>(all.span_bytes()), all);
    AxisSet summed;
    for (int axis = 0; axis < shape.size(); ++axis)
      summed[axis] = gradient->layout.shape()[axis] != shape[axis];
    sums_ = gradient->data;
    reducer_.emplace(Reducing(Reduce::Mode::sum, all, summed, gradient->layout), device, arena);
  }

  void add_up() const {
    if (terms && reducer_) reducer_->run(terms->data, nullptr, sums_);
  }

  std::optional<TensorND> terms;  ///< Contiguous, if the gradient is wanted.

 private:
  void* sums_ = nullptr;
  std::optional<Reducer> reducer_;
};

/// Those of the mask and of the sinks.
template <class Reducer>
struct SummedGradients {
  SummedGradient<Reducer> of_mask, of_sinks;

  SummedGradients(const Problem<AttentionBackward>& problem, const Device& device, Arena& arena)
      : of_mask(problem.grad_mask,
                {problem.batch, problem.heads, problem.queries.extent, problem.keys.extent}, device,
                arena),
        of_sinks(problem.grad_sinks, {problem.batch, problem.heads, problem.queries.extent}, device,
                 arena) {}
};

}  // namespace tenon::detail
