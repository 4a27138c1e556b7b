#include "formula.h"

#include <ATen/TensorIterator.h>

#include "rules.h"

namespace tenon::shim {
namespace {

bool is_among(Mode mode, std::initializer_list<Mode> modes) {
  return std::ranges::count(modes, mode) > 0;
}

bool is_test(Mode mode) {
  return (mode >= Mode::equal && mode <= Mode::logical_xor) || mode == Mode::isnan ||
         mode == Mode::isinf;
}
bool is_bitwise(Mode mode) { return mode >= Mode::bitwise_not && mode <= Mode::bitwise_xor; }
/// Whether PyTorch, too, has this mode for boolean.
bool takes_boolean(Mode mode) { return mode <= Mode::where || is_test(mode) || is_bitwise(mode); }
/// In these modes PyTorch first rounds a number to the tensors' dtype. In most arithmetic it does
/// not.
bool rounds_constants(Mode mode) {
  return mode <= Mode::logical_xor || mode == Mode::remainder || mode == Mode::fmod;
}

/// Whether PyTorch computes a vector of this mode in a few instructions. It widens the results of
/// tests one at a time, unless they are of bytes, and it has no vectors for `where`.
bool is_cheap(const Formula& formula) {
  using enum Elemwise::Mode;
  if (is_test(formula.mode)) return c10::elementSize(formula.dtype) == 1;
  if (formula.mode == div) return c10::isFloatingType(formula.dtype);
  if (is_among(formula.mode, {trunc, copysign}))
    return formula.dtype != at::kFloat && formula.dtype != at::kDouble;
  // clang-format off
  return is_bitwise(formula.mode) || is_among(formula.mode, {
      min, max, clamp, neg, abs, relu, add, sub, mul, fma, reciprocal, rsqrt, leaky_relu,
      floor, ceil, round, sign, shift_left, shift_right, lerp, hardswish, hardsigmoid,
      relu_backward, leaky_relu_backward, sigmoid_backward, tanh_backward,
      hardswish_backward, hardsigmoid_backward, hardtanh_backward, relu6_backward});
  // clang-format on
}

bool pytorch_is_as_fast(const Call& call, const Formula& formula, Operands operands) {
  if (call.always() || !is_cheap(formula)) return false;
  std::array<Tensor, 3> tensors;
  int64_t largest = 0;
  for (size_t i = 0; i < operands.size(); ++i) {
    if (const Tensor* x = operands.begin()[i].tensor()) tensors[i] = *x;
    largest = std::max(largest, elements_of(tensors[i]));
  }
  const auto bytes = largest * static_cast<int64_t>(c10::elementSize(formula.dtype));
  return (call.is_in_place() || !rules::bypasses_caches(bytes)) && rules::have_long_runs(tensors);
}

/// The caller's tensor, or a new one whose axes lie in the order that PyTorch would give them.
Tensor result_like(const Call& call, std::span<const Tensor> operands, ScalarType dtype) {
  at::TensorIteratorConfig config;
  config.check_all_same_dtype(false).allow_cpu_scalars(true);
  const Tensor absent;
  const Tensor* given = call.destination();
  config.add_output(given != nullptr ? *given : absent);
  if (given == nullptr) config.declare_static_dtype_and_device(dtype, call.device());
  for (const Tensor& x : operands) {
    if (x.defined()) config.add_const_input(x);
  }
  Tensor result = config.build().output();
  if (!call.is_in_place()) prefer_huge_pages(result);
  return result;
}

}  // namespace

ScalarType common_dtype(Operands operands) {
  at::native::ResultTypeState state{};
  for (const Operand& operand : operands) state = operand.join(state);
  return at::native::result_type(state);
}

ScalarType as_float(ScalarType dtype) {
  return c10::isFloatingType(dtype) ? dtype : c10::get_default_dtype_as_scalartype();
}

Result<Tensor> compute(const Call& call, const Formula& formula, Operands operands) {
  const ScalarType result_dtype = is_test(formula.mode) ? at::kBool : formula.dtype;
  if (call.destination() != nullptr && call.destination()->scalar_type() != result_dtype)
    return Decline::dtype;
  if (formula.dtype == at::kBool && !takes_boolean(formula.mode)) return Decline::dtype;
  if (pytorch_is_as_fast(call, formula, operands)) return Decline::slower;

  Elemwise op{.mode = formula.mode};
  std::array<Tensor, 3> tensors;  // In ATen's order.
  std::array<std::optional<ConstTensorND>, 3> views;
  for (size_t i = 0; i < operands.size(); ++i) {
    const Operand& operand = operands.begin()[formula.order[i]];
    const ScalarType dtype = i == 0 && formula.mode == Mode::where ? at::kBool : formula.dtype;
    Tensor& tensor = tensors[formula.order[i]];
    if (operand.is_constant() &&
        (i > 0 || operand.tensor() == nullptr || !call.device().is_cpu())) {
      const bool is_exact = c10::isFloatingType(dtype) && !rounds_constants(formula.mode);
      const auto value = is_exact ? constant(operand.value()) : constant_in(dtype, operand.value());
      if (!value) return Decline::arguments;
      if (i > 0) {
        (i == 1 ? op.b : op.c) = value;
        if (operand.tensor() != nullptr) tensor = *operand.tensor();
        continue;
      }
      tensor = at::scalar_tensor(operand.value(), at::TensorOptions(call.device()).dtype(dtype));
    } else {
      tensor = operand.tensor()->scalar_type() == dtype ? *operand.tensor()
                                                        : operand.tensor()->to(dtype);
    }
    views[i] = input(tensor);
  }
  Tensor result = result_like(call, tensors, result_dtype);
  call.run(op, {views[0].value(), views[1], views[2]}, {output(result)});
  return result;
}

}  // namespace tenon::shim
