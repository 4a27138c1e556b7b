#pragma once

#include "common/dense/attention.h"
#include "common/dense/convolution.h"
#include "common/dense/matrix_mul.h"
#include "cuda/device.h"

// All that the CUDA kernels use of cuBLASLt and cuDNN. Only the files in cuda/vendor see their
// headers. The emulator has a stand-in for the three functions at the end.

namespace tenon::detail::cuda {

/// Every pointer that a plan is given is a multiple of this, and its workspace one of 256.
inline constexpr int64_t kVendorAlignment = 16;

/// What a library offers for one problem, in the order of its heuristics. Any thread may use it.
class Plans {
 public:
  virtual ~Plans() = default;

  struct Offer {
    const char* declined = nullptr;  ///< It lasts as long as the process.
    int64_t workspace_bytes = 0;
  };

  virtual Offer offer(int rank) const = 0;
  /// Enqueues one that was offered.
  virtual void run(int rank, std::span<const void* const> tensors, void* workspace,
                   cudaStream_t stream) const = 0;
};

/// Plans for a problem that has none.
class NoPlans final : public Plans {
 public:
  explicit NoPlans(const char* reason) : reason_(reason) {}

  Offer offer(int /*rank*/) const override { return {reason_}; }
  void run(int /*rank*/, std::span<const void* const> /*tensors*/, void* /*workspace*/,
           cudaStream_t /*stream*/) const override {}

 private:
  const char* reason_;
};

struct Numerics {
  bool allow_tf32, allow_nondeterministic;
};

/// An attention with neither a mask nor lengths, and a contiguous lse.
struct AttentionForm {
  std::vector<TensorLayout> layouts;  ///< As in its Problem, so four or eight.
  float scale;
  bool causal;

  bool is_backward() const { return layouts.size() > 4; }
  PlanKey key() const {
    const auto of_gradient = [&](size_t i) { return is_backward() ? layouts[i] : TensorLayout(); };
    return PlanKey("attention", scale, causal, layouts[0], layouts[1], layouts[2], layouts[3],
                   of_gradient(4), of_gradient(5), of_gradient(6), of_gradient(7));
  }
};

// The GPU is current. The tensors are left, right, result, bias and addend, or those of an
// AttentionForm and then lse.

std::shared_ptr<const Plans> make_plans(const ProductForm& form, Numerics numerics);
std::shared_ptr<const Plans> make_plans(const ConvolutionForm& form, Numerics numerics);
std::shared_ptr<const Plans> make_plans(const AttentionForm& form, Numerics numerics);

}  // namespace tenon::detail::cuda
