#include "common/ops/attention/attention.h"

#include <variant>

#include "cuda/ops/attention/flash/attention.h"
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

  /// To be repeatable, cuDNN's backward pass stores dS, which grows with the square of the tokens.
  /// Up to a point its faster kernel is worth that.
  static bool yields(const Problem<Op>& problem, const Device& device) {
    if (!std::is_same_v<Op, AttentionBackward>) return false;
    constexpr int64_t kModestBytes = int64_t{256} << 20;
    constexpr double kMostForEachByte = 4;
    const int64_t workspace = Choice::of(problem, problem.layouts, device, 0).workspace_bytes();
    double tensors = 0;
    for (const TensorLayout* layout : problem.layouts)
      tensors += static_cast<double>(layout->numel()) * static_cast<double>(layout->element_size());
    return workspace > kModestBytes &&
           static_cast<double>(workspace) > kMostForEachByte * tensors &&
           flash::Kernels::declines(problem, device) == nullptr;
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

/// The faster of our own kernels that takes a problem.
class OwnAttention {
 public:
  template <class Op>
  OwnAttention(const Problem<Op>& problem, const Device& device, Arena& arena)
      : kernel_(flash::Kernels::declines(problem, device) == nullptr
                    ? Either(flash::Kernels(problem, device, arena))
                    : Either(TiledAttention(problem, device, arena))) {}

  template <class Op>
  void run(const Call<Op>& call) const {
    std::visit([&](const auto& kernel) { kernel.run(call); }, kernel_);
  }

 private:
  using Either = std::variant<flash::Kernels, TiledAttention>;

  Either kernel_;
};

template <class Op, class Engine>
void attend(const Call<Op>& call) {
  call.template scratch<Engine>().run(call);
}

template <class Op>
using Fused = WithFallback<CudnnAttention<Op>, OwnAttention>;

constexpr Packing<Attention, AttentionBackward> kAllPacked{
    .contiguous = {"q", "k", "v", "dst", "lse", "grad_q", "grad_k", "grad_v", "grad_dst"}};

template <class Op>
constexpr Kernel<Op> cudnn_kernel(std::string_view name, const Packing<Op>& packing) {
  return {name,
          packing,
          Fused<Op>::declines,
          reserve<Fused<Op>>,
          attend<Op, Fused<Op>>,
          CudnnAttention<Op>::yields};
}

template <class Op>
constexpr Kernel<Op> kAttentionKernels[] = {
    cudnn_kernel<Op>("cuda.cudnn", kAttentionPacking),
    cudnn_kernel<Op>("cuda.cudnn.packed", kAllPacked),
    {"cuda.flash", kAttentionPacking, flash::Kernels::declines<Op>, reserve<flash::Kernels>,
     attend<Op, flash::Kernels>},
    {"cuda.tiles", kAttentionPacking, nullptr, reserve<TiledAttention>,
     attend<Op, TiledAttention>}};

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
