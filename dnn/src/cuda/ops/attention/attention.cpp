#include "common/ops/attention/attention.h"
#include "cuda/ops/attention/tiled_attention.h"
#include "cuda/vendor/vendor.h"

namespace tenon::detail {
namespace cuda {
namespace {

template <class Op>
class CudnnAttention {
 public:
  static const char* declines(const Problem<Op>& problem, const Device& device) {
    return Choice::of(problem, problem.layouts, device, 0).declined();
  }

  CudnnAttention(const Problem<Op>& problem, const Device& device, Arena& arena)
      : choice_(Choice::of(problem, problem.layouts, device, 0)),
        workspace_(arena.take<std::byte>(choice_.workspace_bytes())) {}

  bool run(const Call<Op>& call) const {
    const auto tensors = tensors_of(call.in, call.out);
    if (!Choice::are_aligned(tensors)) return false;
    choice_.run(call.device, tensors, workspace_);
    return true;
  }

 private:
  static std::array<const void*, 5> tensors_of(const InputsOf<Attention>& in,
                                               const OutputsOf<Attention>& out) {
    return {in.q.data, in.k.data, in.v.data, out.dst.data, out.lse.data};
  }

  static std::array<const void*, 9> tensors_of(const InputsOf<AttentionBackward>& in,
                                               const OutputsOf<AttentionBackward>& out) {
    return {in.q.data,       in.k.data,       in.v.data,        in.dst.data, out.grad_q.data,
            out.grad_k.data, out.grad_v.data, in.grad_dst.data, in.lse.data};
  }

  Choice choice_;
  void* workspace_;
};

template <class Op, class Engine>
void attend(const Call<Op>& call) {
  call.template scratch<Engine>().run(call);
}

template <class Op>
using Fused = WithFallback<CudnnAttention<Op>, TiledAttention>;

constexpr Packing<Attention, AttentionBackward> kAllPacked{
    .contiguous = {"q", "k", "v", "dst", "lse", "grad_q", "grad_k", "grad_v", "grad_dst"}};

template <class Op>
constexpr Kernel<Op> kAttentionKernels[] = {{"cuda.cudnn", kAttentionPacking, Fused<Op>::declines,
                                             reserve<Fused<Op>>, attend<Op, Fused<Op>>},
                                            {"cuda.cudnn.packed", kAllPacked, Fused<Op>::declines,
                                             reserve<Fused<Op>>, attend<Op, Fused<Op>>},
                                            {"cuda.tiles", kAttentionPacking, nullptr,
                                             reserve<TiledAttention>, attend<Op, TiledAttention>}};

}  // namespace
}  // namespace cuda

template <>
KernelTable<Attention> kernel_table<Attention, Backend::cuda>() {
  return cuda::kAttentionKernels<Attention>;
}

template <>
KernelTable<AttentionBackward> kernel_table<AttentionBackward, Backend::cuda>() {
  return cuda::kAttentionKernels<AttentionBackward>;
}

}  // namespace tenon::detail
