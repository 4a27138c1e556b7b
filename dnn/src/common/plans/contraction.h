#pragma once

#include "common/core/device.h"
#include "common/dispatch/arena.h"
#include "common/plans/mapping.h"

// What MatrixMul and the convolutions share. Each is a contraction, which is a sum of products of
// the elements of two tensors, followed by an epilogue: a bias, an addend and an activation.
//
// A vendor's library, such as oneDNN or cuDNN, takes only some layouts and dtypes, and applies only
// some of the epilogue. A backend states what the library is to see as VendorLayouts, and a
// Handover makes up the difference on both sides of the call.

namespace tenon::detail {

/// output = activation(contract(left, right) + bias + addend).
struct Contraction {
  ConstTensorND left, right;
  std::optional<ConstTensorND> bias;  ///< It broadcasts to the output.
  std::optional<ConstTensorND> addend;
  TensorND output;
  Elemwise::Mode activation = Elemwise::Mode::identity;

  DType dtype() const { return left.layout.dtype(); }
  /// Whether a tensor has no elements. Then every sum is 0, or there is no output.
  bool is_empty() const {
    return left.layout.empty() || right.layout.empty() || output.layout.empty();
  }
};

/// The dtype of an output: that of its addend, or else a hinted f32, or else that of the operands.
DType output_dtype(DType operands, const std::optional<ConstTensorND>& addend,
                   std::optional<DType> hinted);

/// How a vendor's library is to see a Contraction.
struct VendorLayouts {
  TensorLayout left, right, result;
  /// Whether the vendor adds the bias, which is then contiguous. A vendor
  /// also needs it in the dtype of the result.
  bool adds_bias = false;
  /// Whether the vendor adds the addend, which then has the layout of the result.
  bool adds_addend = false;
  /// Only for kernels of our own, since the vendors' fused ReLUs turn NaN into 0.
  bool applies_relu = false;
  /// Whether the vendor adds a contiguous copy of the bias, in the dtype of the result.
  bool copies_bias = false;
};

/// Whether the activation is a ReLU, and nothing is left to be added before it.
inline bool may_apply_relu(const Contraction& job, const VendorLayouts& layouts) {
  return job.activation == Elemwise::Mode::relu && (!job.bias || layouts.adds_bias) &&
         (!job.addend || layouts.adds_addend);
}

/// The dtype in which a vendor should give its result, if it adds what the flags say. That is the
/// output's, unless a later step of the epilogue would round again; then it is the wide dtype.
DType result_dtype(const Contraction& job, bool adds_bias, bool adds_addend);

struct VendorPointers {
  const void *left, *right, *bias, *addend;
  void* result;
};

/// The steps around a call of a vendor's library. Before it, any operand that lacks the layout or
/// dtype that the vendor is to see is copied into the workspace. After it, the rest of the epilogue
/// is applied, and the result is brought to the output. A tensor that already suits is not copied.
class Handover {
 public:
  Handover(const Contraction& job, const VendorLayouts& layouts, Arena& arena);

  VendorPointers pointers() const;

  /// `contract` fills the result. It is not called for an empty job.
  void run(const Device& device, MapEngine map, FunctionRef<void()> contract) const;

 private:
  /// The buffers of one tensor. `copy` is what the vendor sees, if that is not the tensor itself.
  /// Reordering axes and casting are each fast only alone, so a tensor that needs both is first
  /// reordered into `between`, and then cast.
  struct Passage {
    std::optional<TensorND> copy, between;
  };

  static Passage passage_in(const TensorLayout& given, const TensorLayout& wanted, Arena& arena);
  static void bring_in(const Device& device, MapEngine map, const ConstTensorND& given,
                       const Passage& passage);
  void finish(const Device& device, MapEngine map) const;

  const Contraction& job_;
  bool adds_bias_, adds_addend_, applies_relu_;
  Passage left_, right_, bias_, result_;
};

}  // namespace tenon::detail
