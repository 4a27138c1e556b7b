#pragma once

#include "common/ops/attention/attention.h"
#include "cuda/engines/reducer/reducer.h"

// What our two kernels for attention have in common: their method, and the launches that come
// before and after their products. tiled_attention.h serves every call, and flash/attention.h is
// the one for tensor cores.
//
// As in FlashAttention, the matrix of scores is never stored. A block owns some rows of a result.
// It computes the tiles of scores that it needs, one after another, and multiplies each into its
// sums at once. No two blocks write the same element, so there are no atomics. The rows of a block
// belong to one sequence (see attending.h), and it visits only the tiles in which a query sees a
// key. So packed documents and windows cost in proportion to what is seen.
//
// Going forward, the softmax of a row needs its largest score, which is not known until the last
// key. So each row keeps the largest score so far, and rescales its sums when that rises. The log
// of the row's sum of exponentials is saved as lse. From it, the backward pass gets any tile of the
// probabilities directly, as P = exp(scores - lse). With E the sum of grad_dst * dst for each
// query, the gradient of the scores is dS = P * (grad_dst v^T - E), and
//
//   grad_q = scale * dS k,    grad_k = scale * dS^T q,    grad_v = P^T grad_dst.
//
// Before those, one launch computes E, and one mends any lse that is coarse (see `is_coarse`).

namespace tenon::detail::cuda {

/// What the backward pass knows of a query: P = exp(score - base) * share, and E.
template <class W>
struct alignas(16) QueryTerms {
  W base, share, expected;
  W unused = 0;  ///< The terms are copied whole, so every byte is written.

  /// Those of a query that has no key. Its P is 0 for every finite score.
  TENON_HOST_DEVICE static QueryTerms none() { return {neutral<W>(Reduction::min), 0, 0}; }
  TENON_HOST_DEVICE bool has_keys() const { return share != 0; }

  /// For a query whose exp(score - `new_base`) add up to `total`.
  TENON_HOST_DEVICE QueryTerms renormalized(W new_base, W total) const {
    return total == 0 ? none() : QueryTerms{new_base, 1 / total, expected};
  }
};

class AttentionFrame {
 public:
  template <class Op>
  AttentionFrame(const Problem<Op>& problem, const Device& device, Arena& arena)
      : failed_(arena.take<unsigned>(problem.is_packed ? 1 : 0)) {
    if constexpr (std::is_same_v<Op, AttentionBackward>) {
      visit_wide(problem.dtype, [&]<class W>(W) {
        terms_ = arena.take<QueryTerms<W>>(problem.batch * problem.heads, problem.queries.extent);
      });
      summed_.emplace(problem, device, arena);
    }
  }

  /// Enqueues checks of the lengths and the offsets, and returns the problem for later kernels.
  Attending start(const Call<Attention>& call) const;

  /// The same, and then `terms` from lse as it is.
  Attending start(const Call<AttentionBackward>& call) const;

  /// Laid out as lse is.
  template <class W>
  QueryTerms<W>* terms() const {
    return static_cast<QueryTerms<W>*>(terms_);
  }

  /// Where to write the dS that are seen. It is absent unless the mask's gradient is wanted.
  Heads of_mask() const;

  /// Enqueues the gradients of the mask and the sinks, once the terms are mended and dS is written.
  void finish(const CudaDevice& gpu, const Attending& problem) const;

 private:
  template <class Op>
  Attending checked(const Call<Op>& call) const;

  unsigned* failed_;  // Whether the offsets are bad.
  void* terms_ = nullptr;
  std::optional<SummedGradients<Reducer>> summed_;
};

}  // namespace tenon::detail::cuda
