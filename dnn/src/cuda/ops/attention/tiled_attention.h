#pragma once

#include "common/ops/attention/attention.h"
#include "cuda/engines/reducer/reducer.h"

// Our own attention and its gradients, for the calls that cuDNN
// does not take. As in FlashAttention, the matrix of scores is never stored. A block owns one 64 x
// 64 tile of one result (see engines/tiles/tile.cuh). It computes the tiles of scores that it
// needs, one after another, and multiplies each into its sums at once. No two blocks write the same
// element, so there are no atomics. A head may have any size, at the price of computing the scores
// again for every 64 columns of the result.
//
// Going forward, the softmax of a row needs its largest score, which is not known until the last
// key. So each row keeps the largest score so far, and rescales its sums whenever that rises. The
// log of the row's sum of exponentials is saved as lse. From it, the backward pass gets any tile of
// the probabilities directly, as P = exp(scores - lse). With E the sum of grad_dst * dst for each
// query, the gradient of the scores is dS = P * (grad_dst v^T - E). One launch computes E, one
// mends any lse that is coarse (see `is_coarse`), and one more computes each of
//
//   grad_q = scale * dS k,    grad_k = scale * dS^T q,    grad_v = P^T grad_dst.
//
// A tile belongs to one sequence (see attending.h), and visits only the tiles of scores in which a
// query sees a key. So packed documents and windows cost in proportion to what is seen.

namespace tenon::detail::cuda {

/// The workspace and the launches, for either direction.
class TiledAttention {
 public:
  template <class Op>
  TiledAttention(const Problem<Op>& problem, const Device& device, Arena& arena)
      : failed_(arena.take<unsigned>(problem.is_packed ? 1 : 0)) {
    if constexpr (std::is_same_v<Op, AttentionBackward>) {
      terms_ = arena.take<std::byte>(problem.batch * problem.heads * problem.queries.extent,
                                     3 * size_of(wide_dtype(problem.dtype)));
      summed_.emplace(problem, device, arena);
    }
  }

  void run(const Call<Attention>& call) const;
  void run(const Call<AttentionBackward>& call) const;

 private:
  /// Enqueues checks of the lengths and the offsets, and returns the problem for later kernels.
  template <class Op>
  Attending checked(const Call<Op>& call) const;

  unsigned* failed_;       // Whether the offsets are bad.
  void* terms_ = nullptr;  // Three numbers for each query, for the backward pass.
  std::optional<SummedGradients<Reducer>> summed_;
};

}  // namespace tenon::detail::cuda
