#pragma once

#include "cuda/ops/attention/frame.h"

// Attention and its gradients without tensor cores, for any dtype on any GPU. frame.h explains the
// method. Here a block owns one 64 x 64 tile of one result (see engines/tiles/tile.cuh), and each
// gradient has a launch of its own. A head may have any size, at the price of computing the scores
// again for every 64 columns of the result.

namespace tenon::detail::cuda {

/// The workspace and the launches, for either direction.
class TiledAttention {
 public:
  template <class Op>
  TiledAttention(const Problem<Op>& problem, const Device& device, Arena& arena)
      : frame_(problem, device, arena) {}

  void run(const Call<Attention>& call) const;
  void run(const Call<AttentionBackward>& call) const;

 private:
  AttentionFrame frame_;
};

}  // namespace tenon::detail::cuda
