#pragma once

#include "common/core/device.h"
#include "common/dispatch/arena.h"
#include "common/plans/mapping.h"

// What MatrixMul and the convolutions share: a sum of products, and then an epilogue.

namespace tenon::detail {

/// output = activation(contract(left, right) + bias + addend).
struct Contraction {
  ConstTensorND left, right;
  std::optional<ConstTensorND> bias;  ///< It broadcasts to the output.
  std::optional<ConstTensorND> addend;
  TensorND output;
  Elemwise::Mode activation = Elemwise::Mode::identity;

  DType dtype() const { return left.layout.dtype(); }
  /// Then every sum is 0, or there is none.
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
  bool adds_bias = false;    ///< Which is then contiguous, in the dtype of the result.
  bool adds_addend = false;  ///< Which is then like the result.
};

/// The dtype of a result that is rounded only once, if the vendor adds these and the rest follows.
DType result_dtype(const Contraction& job, bool adds_bias, bool adds_addend);

struct VendorPointers {
  const void *left, *right, *bias, *addend;
  void* result;
};

/// A backend's elementwise engine.
using MapEngine = void (*)(const Device&, const Mapping&);

/// Takes the operands to the layouts and dtypes that a vendor is to see, through the workspace, and
/// its result to the output, through whatever it leaves of the epilogue.
///
/// That always includes the activation. Vendors' fused ReLUs turn NaN into 0.
class Handover {
 public:
  Handover(const Contraction& job, const VendorLayouts& layouts, Arena& arena);

  VendorPointers pointers() const;

  /// `contract` fills the result. It is not called for an empty job.
  void run(const Device& device, MapEngine map, FunctionRef<void()> contract) const;

 private:
  /// One tensor's way between two layouts. Turning and casting are each fast only alone, so where
  /// both are needed it is first turned into `between`.
  struct Passage {
    std::optional<TensorND> copy, between;
  };

  static Passage passage_in(const TensorLayout& given, const TensorLayout& wanted, Arena& arena);
  static void bring_in(const Device& device, MapEngine map, const ConstTensorND& given,
                       const Passage& passage);
  void finish(const Device& device, MapEngine map) const;

  const Contraction& job_;
  bool adds_bias_, adds_addend_;
  Passage left_, right_, result_;
};

}  // namespace tenon::detail
