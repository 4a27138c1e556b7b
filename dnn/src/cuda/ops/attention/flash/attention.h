#pragma once

#include "cuda/ops/attention/flash/plan.h"
#include "cuda/ops/attention/frame.h"

// Attention and its gradients on tensor cores, with every option, for 16-bit floats and for f32 as
// TF32. frame.h explains the method, and the names P, dS and E.
//
// There are three passes over the scores. The forward pass and the one for grad_q give a block some
// queries, and the one for grad_k and grad_v gives it some keys. Those are its own rows, which stay
// in shared memory, and each of its four warps has a quarter of them. The block then walks along
// the other axis, 32 rows at a step. While it works on one step, the rows of the next are on their
// way from global memory, so it waits at one barrier for each step and seldom for memory.
//
// A warp's scores never leave its registers. Tensor cores give their sums in the very lanes from
// which they take a left factor, so P and dS are rounded where they lie, and multiplied again. Each
// option is a branch around a whole tile, and so costs next to nothing when it is off. That
// includes the test of which keys a query sees, which only tiles on the edge of the band need.
//
// Computing the scores in both backward passes makes seven products where five would do. In return
// grad_q needs neither atomics nor a workspace, and has the same bits on every run.
//
//   plan.h         how a pass is cut into blocks, and how those divide their shared memory
//   share.cuh      the rows that one block gets, and what they see
//   panel.cuh      rows in shared memory, and copies to and from there
//   warp_tile.cuh  a warp's sums, and the two products
//   walk.cuh       the loop over the steps
//   scores.cuh     from products to scores
//   dropout.cuh    the weights that are kept

namespace tenon::detail::cuda::flash {

/// The softmax of a query over some of its keys is exp(score - base) / total.
struct Norm {
  float base, total;
};

/// The forward pass's results for each part of the keys, if it cuts them into several.
struct Parts {
  Norm* norms;  ///< [parts, queries]
  float* sums;  ///< [parts, queries, columns], not yet divided by the total.
  int64_t queries, columns;
};

/// The workspace and the launches, for either direction.
class Kernels {
 public:
  template <class Op>
  static const char* declines(const Problem<Op>& problem, const Device& device) {
    return unsuited(problem, gpu_of(device), std::is_same_v<Op, AttentionBackward>);
  }

  Kernels(const Problem<Attention>& problem, const Device& device, Arena& arena);
  Kernels(const Problem<AttentionBackward>& problem, const Device& device, Arena& arena)
      : frame_(problem, device, arena) {}

  void run(const Call<Attention>& call) const;
  void run(const Call<AttentionBackward>& call) const;

 private:
  /// Mends the terms of the queries whose lse is coarse, from the scores that the gradients see.
  void renormalize(const CudaDevice& gpu, const Attending& problem) const;

  AttentionFrame frame_;
  Parts parts_{};
};

}  // namespace tenon::detail::cuda::flash
