#pragma once

#include <ATen/ATen.h>
#include <ATen/native/TypeProperties.h>
#include <tenon/tenon.h>

#include "call.h"

// Runs one call of Elemwise by PyTorch's rules for promotion, for numbers and for the strides of
// the result.

namespace tenon::shim {

using Mode = Elemwise::Mode;

/// A tensor or a number. PyTorch passes a Python number as either, depending on the overload.
class Operand {
 public:
  Operand(const Tensor& x) : tensor_(&x) {}
  Operand(const at::Scalar& value) : number_(&value) {}

  /// Null for a number.
  const Tensor* tensor() const { return tensor_; }
  /// Whether the value is one number that the host can read.
  bool is_constant() const {
    return tensor_ == nullptr || (tensor_->dim() == 0 && tensor_->is_cpu());
  }
  at::Scalar value() const { return tensor_ != nullptr ? tensor_->item() : *number_; }

  at::native::ResultTypeState join(const at::native::ResultTypeState& state) const {
    return tensor_ != nullptr ? at::native::update_result_type_state(*tensor_, state)
                              : at::native::update_result_type_state(*number_, state);
  }

 private:
  const Tensor* tensor_ = nullptr;
  const at::Scalar* number_ = nullptr;
};

using Operands = std::initializer_list<Operand>;

/// The dtype that PyTorch's promotion gives.
ScalarType common_dtype(Operands operands);

/// `dtype` if it is a float, and otherwise PyTorch's default.
ScalarType as_float(ScalarType dtype);

/// One call of Elemwise, whose operands are converted to `dtype`.
struct Formula {
  Mode mode;
  ScalarType dtype;
  /// Which of the ATen operator's operands are `a`, `b` and `c`. They must come in ATen's order,
  /// since that decides the strides of the result.
  std::array<size_t, 3> order = {0, 1, 2};
};

/// It declines a call that PyTorch is known to run as fast.
Result<Tensor> compute(const Call& call, const Formula& formula, Operands operands);

}  // namespace tenon::shim
