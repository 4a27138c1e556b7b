// Routes for activations and their gradients, which Elemwise computes. `relu` and `sigmoid` also
// take integers, so they are among the plain functions in elementwise.cpp.

#include "../formula.h"
#include "../routes.h"

namespace tenon::shim::activation {
namespace {

/// Activations and their gradients, which take floats of one dtype.
template <class... Others>
Result<Tensor> on_floats(const Call& call, Mode mode, const Tensor& x, const Others&... others) {
  if (!x.is_floating_point() || !have_one_dtype(x, others...)) return Decline::dtype;
  return compute(call, {mode, x.scalar_type()}, {x, others...});
}

template <Mode kMode>
Result<Tensor> plain(const Call& call, const Tensor& x) {
  return on_floats(call, kMode, x);
}

Result<Tensor> gelu(const Call& call, const Tensor& x, std::string_view approximate) {
  if (approximate != "none" && approximate != "tanh") return Decline::arguments;
  return on_floats(call, approximate == "none" ? Mode::gelu : Mode::gelu_tanh, x);
}

Result<Tensor> leaky_relu(const Call& call, const Tensor& x, const at::Scalar& slope) {
  if (!x.is_floating_point()) return Decline::dtype;
  return compute(call, {Mode::leaky_relu, x.scalar_type()}, {x, slope});
}

/// Past its threshold, PyTorch's softplus is x. So is Tenon's, where the rest is lost in rounding.
bool is_past_rounding(const at::Scalar& threshold, const Tensor& x) {
  return threshold.toDouble() >= (x.scalar_type() == at::kDouble ? 37 : 17);
}

Result<Tensor> softplus(const Call& call, const Tensor& x, const at::Scalar& beta,
                        const at::Scalar& threshold) {
  if (!x.is_floating_point()) return Decline::dtype;
  if (!is_past_rounding(threshold, x)) return Decline::arguments;
  return compute(call, {Mode::softplus, x.scalar_type()}, {x, beta});
}

Result<Tensor> elu(const Call& call, const Tensor& x, const at::Scalar& alpha,
                   const at::Scalar& scale, const at::Scalar& input_scale) {
  if (!x.is_floating_point()) return Decline::dtype;
  if (!scale.equal(1) || !input_scale.equal(1)) return Decline::arguments;
  return compute(call, {Mode::elu, x.scalar_type()}, {x, alpha});
}

/// The second result is exp(-|x|), which PyTorch's own gradient reads on the CPU.
Result<TwoTensors> logsigmoid(const Call& call, const Tensor& x) {
  if (!x.is_floating_point()) return Decline::dtype;
  if (!call.device().is_cpu()) return Decline::arguments;
  Tensor result = call.result(x.sizes(), x.scalar_type());
  Tensor odds = call.second_result(x.sizes(), x.scalar_type());
  call.run(Elemwise{Mode::copysign, -1}, {input(x)}, {output(odds)});
  call.run(Elemwise{Mode::exp}, {input(odds)}, {output(odds)});
  call.run(Elemwise{Mode::logsigmoid}, {input(x)}, {output(result)});
  return TwoTensors{result, odds};
}

Result<Tensor> hardtanh(const Call& call, const Tensor& x, const at::Scalar& low,
                        const at::Scalar& high) {
  if (!x.is_floating_point()) return Decline::dtype;
  return compute(call, {Mode::clamp, x.scalar_type()}, {x, low, high});
}

// Gradients of activations.

template <Mode kMode>
Result<Tensor> gradient(const Call& call, const Tensor& grad, const Tensor& saved) {
  return on_floats(call, kMode, grad, saved);
}

Result<Tensor> gelu_gradient(const Call& call, const Tensor& grad, const Tensor& x,
                             std::string_view approximate) {
  if (approximate != "none" && approximate != "tanh") return Decline::arguments;
  const Mode mode = approximate == "none" ? Mode::gelu_backward : Mode::gelu_tanh_backward;
  return on_floats(call, mode, grad, x);
}

Result<Tensor> relu_gradient(const Call& call, const Tensor& grad, const Tensor& x,
                             const at::Scalar& threshold) {
  if (!x.is_floating_point() || !have_one_dtype(x, grad)) return Decline::dtype;
  if (!threshold.equal(0)) return Decline::arguments;
  return compute(call, {Mode::relu_backward, x.scalar_type(), {1, 0}}, {x, grad});
}

Result<Tensor> leaky_relu_gradient(const Call& call, const Tensor& grad, const Tensor& x,
                                   const at::Scalar& slope, bool x_is_result) {
  if (!x.is_floating_point() || !have_one_dtype(x, grad)) return Decline::dtype;
  if (x_is_result && slope.toDouble() < 0) return Decline::arguments;
  return compute(call, {Mode::leaky_relu_backward, x.scalar_type(), {1, 0, 2}}, {x, grad, slope});
}

Result<Tensor> softplus_gradient(const Call& call, const Tensor& grad, const Tensor& x,
                                 const at::Scalar& beta, const at::Scalar& threshold) {
  if (!x.is_floating_point() || !have_one_dtype(x, grad)) return Decline::dtype;
  if (!is_past_rounding(threshold, x)) return Decline::arguments;
  return compute(call, {Mode::softplus_backward, x.scalar_type()}, {grad, x, beta});
}

Result<Tensor> elu_gradient(const Call& call, const Tensor& grad, const at::Scalar& alpha,
                            const at::Scalar& scale, const at::Scalar& input_scale,
                            bool x_is_result, const Tensor& x) {
  if (!x.is_floating_point() || !have_one_dtype(x, grad)) return Decline::dtype;
  if (x_is_result || !scale.equal(1) || !input_scale.equal(1)) return Decline::arguments;
  return compute(call, {Mode::elu_backward, x.scalar_type()}, {grad, x, alpha});
}

/// In f64, PyTorch's slope is 1/6 rounded to f32.
Result<Tensor> hardsigmoid_gradient(const Call& call, const Tensor& grad, const Tensor& x) {
  if (x.scalar_type() == at::kDouble) return Decline::dtype;
  return on_floats(call, Mode::hardsigmoid_backward, grad, x);
}

Result<Tensor> hardtanh_gradient(const Call& call, const Tensor& grad, const Tensor& x,
                                 const at::Scalar& low, const at::Scalar& high) {
  if (low.equal(0) && high.equal(6)) return on_floats(call, Mode::relu6_backward, grad, x);
  if (low.equal(-1) && high.equal(1)) return on_floats(call, Mode::hardtanh_backward, grad, x);
  return Decline::arguments;
}

/// PyTorch lays this result out as `grad` alone.
Result<Tensor> logsigmoid_gradient(const Call& call, const Tensor& grad, const Tensor& x,
                                   const Tensor& /*odds*/) {
  if (!grad.is_non_overlapping_and_dense() && !x.is_contiguous()) return Decline::arguments;
  return on_floats(call, Mode::logsigmoid_backward, grad, x);
}

void add_forward_routes(Table& table) {
  table.add<plain<Mode::silu>, ops::silu, ops::silu_, ops::silu_out>(rules::kMap);
  table.add<plain<Mode::mish>, ops::mish, ops::mish_, ops::mish_out>(rules::kMap);
  table.add<plain<Mode::hardswish>, ops::hardswish, ops::hardswish_, ops::hardswish_out>(
      rules::kMap);
  table.add<plain<Mode::hardsigmoid>, ops::hardsigmoid, ops::hardsigmoid_, ops::hardsigmoid_out>(
      rules::kMap);
  table.add<gelu, ops::gelu, ops::gelu_, ops::gelu_out>(rules::kMap);
  table.add<leaky_relu, ops::leaky_relu, ops::leaky_relu_, ops::leaky_relu_out>(rules::kMap);
  table.add<elu, ops::elu, ops::elu_, ops::elu_out>(rules::kMap);
  table.add<hardtanh, ops::hardtanh, ops::hardtanh_, ops::hardtanh_out>(rules::kMap);
  table.add<softplus, ops::softplus, ops::softplus_out>(rules::kMap);
  table.add<logsigmoid, ops::log_sigmoid_forward, ops::log_sigmoid_forward_output>(rules::kMap);
}

void add_gradient_routes(Table& table) {
  table.add<relu_gradient, ops::threshold_backward, ops::threshold_backward_grad_input>(
      rules::kMap);
  table.add<leaky_relu_gradient, ops::leaky_relu_backward, ops::leaky_relu_backward_grad_input>(
      rules::kMap);
  table.add<gradient<Mode::sigmoid_backward>, ops::sigmoid_backward,
            ops::sigmoid_backward_grad_input>(rules::kMap);
  table.add<gradient<Mode::tanh_backward>, ops::tanh_backward, ops::tanh_backward_grad_input>(
      rules::kMap);
  table.add<gradient<Mode::silu_backward>, ops::silu_backward, ops::silu_backward_grad_input>(
      rules::kMap);
  table.add<gradient<Mode::mish_backward>, ops::mish_backward>(rules::kMap);
  table.add<gradient<Mode::hardswish_backward>, ops::hardswish_backward>(rules::kMap);
  table.add<hardsigmoid_gradient, ops::hardsigmoid_backward, ops::hardsigmoid_backward_grad_input>(
      rules::kMap);
  table.add<hardtanh_gradient, ops::hardtanh_backward, ops::hardtanh_backward_grad_input>(
      rules::kMap);
  table.add<softplus_gradient, ops::softplus_backward, ops::softplus_backward_grad_input>(
      rules::kMap);
  table.add<elu_gradient, ops::elu_backward, ops::elu_backward_grad_input>(rules::kMap);
  table.add<logsigmoid_gradient, ops::log_sigmoid_backward, ops::log_sigmoid_backward_grad_input>(
      rules::kMap);
  table.add<gelu_gradient, ops::gelu_backward, ops::gelu_backward_grad_input>(rules::kMap);
}

}  // namespace

void add_routes(Table& table) {
  add_forward_routes(table);
  add_gradient_routes(table);
}

}  // namespace tenon::shim::activation
