#pragma once

#include "common/dispatch/rules.h"
#include "common/math/float_array.h"
#include "tenon/signature.h"

// The weight and the bias of a normalisation: the checks of their shapes and dtypes, and the rules
// for their gradients, which all the norms share. A parameter may have the dtype of src or its wide
// dtype, such as f32 beside bf16. An addend is an earlier gradient, to which the new one is added.

namespace tenon::detail {

inline void require_parameter(const char* name, const std::optional<ConstTensorND>& parameter,
                              const Shape& shape, DType of_src) {
  require_like(name, parameter, shape, {of_src, wide_dtype(of_src)});
}

/// Checks `in.weight` and the addends, and deduces `out.grad_weight` and `out.grad_bias`. Their
/// dtype is that of the addend, or else the hint, the weight or grad_dst.
template <class Inputs, class Hints, class Layouts>
void deduce_parameter_gradients(const Inputs& in, const Hints& hints, const Shape& shape,
                                Layouts& out) {
  const DType of_data = in.grad_dst.layout.dtype();
  require_parameter("weight", in.weight, shape, of_data);
  const auto deduce = [&](const char* name, const std::optional<ConstTensorND>& addend,
                          const std::optional<LayoutHint>& hint) -> std::optional<TensorLayout> {
    require_parameter(name, addend, shape, of_data);
    if (addend) return TensorLayout(shape, addend->layout.dtype());
    if (!hint) return std::nullopt;
    for (const DType allowed : {of_data, wide_dtype(of_data)}) {
      if (hint->dtype == allowed) return TensorLayout(shape, allowed);
    }
    return TensorLayout(shape, in.weight ? in.weight->layout.dtype() : of_data);
  };
  out.grad_weight = deduce("weight_addend", in.weight_addend, hints.grad_weight);
  out.grad_bias = deduce("bias_addend", in.bias_addend, hints.grad_bias);
}

/// Where the two gradients go, from contiguous tensors.
class ParameterGradients {
 public:
  template <class Inputs, class Outputs>
  ParameterGradients(const Inputs& in, const Outputs& out)
      : weight_addend_(in.weight_addend),
        bias_addend_(in.bias_addend),
        grad_weight_(out.grad_weight),
        grad_bias_(out.grad_bias) {}

  template <class W>
  TENON_HOST_DEVICE void store(int64_t i, W of_weight, W of_bias) const {
    grad_weight_.set(i, weight_addend_.get<W>(i) + of_weight);
    grad_bias_.set(i, bias_addend_.get<W>(i) + of_bias);
  }

 private:
  ConstFloatArray weight_addend_, bias_addend_;
  FloatArray grad_weight_, grad_bias_;
};

}  // namespace tenon::detail
