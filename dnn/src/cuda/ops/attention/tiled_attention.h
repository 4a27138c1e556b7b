#pragma once

#include "common/ops/attention/attention.h"

namespace tenon::detail::cuda {

/// Our own attention, in either direction.
class TiledAttention {
 public:
  template <class Op>
  TiledAttention(const Problem<Op>& problem, const Device& /*device*/, Arena& arena) {
    if constexpr (std::is_same_v<Op, AttentionBackward>) {
      expected_ = arena.take<std::byte>(problem.batch * problem.heads * problem.queries.extent,
                                        size_of(wide_dtype(problem.dtype)));
    }
  }

  void run(const Call<Attention>& call) const;
  void run(const Call<AttentionBackward>& call) const;

 private:
  void* expected_ = nullptr;  // For each query, the sum of grad_dst * dst.
};

}  // namespace tenon::detail::cuda
