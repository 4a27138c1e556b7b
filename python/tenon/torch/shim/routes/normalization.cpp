// Routes for softmax and the norms.

#include "../routes.h"

namespace tenon::shim::normalization {
namespace {

/// Which gradients the caller wants: that of the input, of the weight and of the bias.
using Wanted = std::array<bool, 3>;

template <bool kLog>
Result<Tensor> softmax(const Call& call, const Tensor& x, int64_t dim, bool gives_f32) {
  const std::optional<int> axis = axis_of(x, dim);
  if (!axis || gives_f32) return Decline::arguments;
  if (!x.is_floating_point()) return Decline::dtype;
  Tensor result = call.result(x.sizes(), x.scalar_type());
  call.run(Softmax{*axis, kLog}, {input(x)}, {output(result)});
  return result;
}

template <bool kLog>
Result<Tensor> softmax_gradient(const Call& call, const Tensor& grad, const Tensor& y, int64_t dim,
                                ScalarType dtype) {
  const std::optional<int> axis = axis_of(y, dim);
  if (!axis) return Decline::arguments;
  if (dtype != y.scalar_type() || !have_one_dtype(y, grad)) return Decline::dtype;
  // Without an exponential, both sides are bound by the caches along a contiguous axis.
  const bool is_plain = !kLog && *axis == y.dim() - 1 && y.size(-1) >= 16;
  if (!call.always() && is_plain && !rules::bypasses_caches(y.numel() * y.element_size()))
    return Decline::slower;
  Tensor result = call.result(y.sizes(), dtype);
  call.run(SoftmaxBackward{*axis, kLog}, {input(grad), input(y)}, {output(result)});
  return result;
}

/// The one dtype of the parameters that are given, or that of `x` if there are none. Nothing if
/// they differ, or are neither as `x` nor f32 beside 16 bits.
std::optional<ScalarType> parameter_dtype(const Tensor& x,
                                          std::initializer_list<const Tensor*> parameters) {
  std::optional<ScalarType> dtype;
  for (const Tensor* parameter : parameters) {
    if (!parameter->defined()) continue;
    if (dtype.value_or(parameter->scalar_type()) != parameter->scalar_type()) return {};
    dtype = parameter->scalar_type();
  }
  if (!x.is_floating_point()) return {};
  if (dtype && dtype != x.scalar_type() && dtype != wide(x.scalar_type())) return {};
  return dtype.value_or(x.scalar_type());
}

/// A statistic in the dtype in which PyTorch saves it. On the CPU that is the parameters'.
Tensor as_saved(const Tensor& statistic, ScalarType parameters) {
  return statistic.is_cpu() ? statistic.to(parameters) : statistic;
}

/// The part that the gradients of all norms share. `Op` is one of Tenon's backward operators.
template <class Op>
Result<ThreeTensors> norm_gradients(const Call& call, const Op& op, at::MemoryFormat format,
                                    const Tensor& grad, const Tensor& x, const Tensor& mean,
                                    const Tensor& rstd, const Tensor& weight, Wanted wanted) {
  if (!parameter_dtype(x, {&weight}) || !have_one_dtype(x, grad)) return Decline::dtype;
  if (!weight.defined() && (wanted[1] || wanted[2])) return Decline::arguments;
  const auto like_weight = [&](bool is_wanted) {
    return is_wanted ? call.empty(weight.sizes(), weight.scalar_type()) : Tensor();
  };
  const Tensor of_x = call.empty(x.sizes(), x.scalar_type(), format);
  const Tensor of_weight = like_weight(wanted[1]), of_bias = like_weight(wanted[2]);
  const ScalarType dtype = wide(x.scalar_type());
  call.run(
      op,
      {input(grad), input(x), input(mean.to(dtype)), input(rstd.to(dtype)), optional_input(weight)},
      {output(of_x), optional_output(of_weight), optional_output(of_bias)});
  return ThreeTensors(wanted[0] ? of_x : Tensor(), of_weight, of_bias);
}

/// The first of the trailing axes that have this shape.
std::optional<int> first_normalized_axis(const Tensor& x, IntArrayRef shape) {
  const auto axis = static_cast<int>(x.dim() - std::ssize(shape));
  if (shape.empty() || axis < 0 || x.sizes().slice(axis) != shape) return {};
  return axis;
}

Result<ThreeTensors> layer_norm(const Call& call, const Tensor& x, IntArrayRef shape,
                                const Tensor& weight, const Tensor& bias, double eps) {
  const std::optional<int> axis = first_normalized_axis(x, shape);
  const std::optional<ScalarType> parameters = parameter_dtype(x, {&weight, &bias});
  if (!axis || !parameters) return axis ? Decline::dtype : Decline::arguments;
  at::DimVector kept(x.sizes().slice(0, *axis));
  kept.resize(x.dim(), 1);
  const Tensor y = call.empty(x.sizes(), x.scalar_type());
  const Tensor mean = call.empty(kept, wide(x.scalar_type()));
  const Tensor rstd = call.empty(kept, wide(x.scalar_type()));
  call.run(LayerNorm{*axis, eps}, {input(x), optional_input(weight), optional_input(bias)},
           {output(y), output(mean), output(rstd)});
  return ThreeTensors(y, as_saved(mean, *parameters), as_saved(rstd, *parameters));
}

Result<ThreeTensors> layer_norm_gradients(const Call& call, const Tensor& grad, const Tensor& x,
                                          IntArrayRef shape, const Tensor& mean, const Tensor& rstd,
                                          const Tensor& weight, const Tensor& /*bias*/,
                                          Wanted wanted) {
  const std::optional<int> axis = first_normalized_axis(x, shape);
  if (!axis) return Decline::arguments;
  return norm_gradients(call, LayerNormBackward{*axis}, at::MemoryFormat::Contiguous, grad, x, mean,
                        rstd, weight, wanted);
}

at::MemoryFormat batch_norm_format(const Tensor& x) {
  return x.is_cpu() && x.is_contiguous() ? at::MemoryFormat::Contiguous : x.suggest_memory_format();
}

Result<ThreeTensors> batch_norm(const Call& call, const Tensor& x, const Tensor& weight,
                                const Tensor& bias, const Tensor& running_mean,
                                const Tensor& running_var, bool training, double momentum,
                                double eps) {
  const auto parameters = parameter_dtype(x, {&weight, &bias, &running_mean, &running_var});
  if (!parameters) return Decline::dtype;
  if (x.dim() < 2 || (training && x.numel() == x.size(1))) return Decline::arguments;
  const Tensor y = call.empty(x.sizes(), x.scalar_type(), batch_norm_format(x));
  const Tensor mean = call.empty(x.size(1), wide(x.scalar_type()));
  const Tensor rstd = call.empty(x.size(1), wide(x.scalar_type()));
  const auto updated = [&](const Tensor& running) {
    return training ? optional_output(running) : std::nullopt;
  };
  call.run(BatchNorm{training, momentum, eps},
           {input(x), optional_input(weight), optional_input(bias), std::nullopt,
            optional_input(running_mean), optional_input(running_var)},
           {output(y), output(mean), output(rstd), updated(running_mean), updated(running_var)});
  if (!training && x.is_cpu())
    return ThreeTensors(y, call.empty(0, *parameters), call.empty(0, *parameters));
  return ThreeTensors(y, as_saved(mean, *parameters), as_saved(rstd, *parameters));
}

Result<ThreeTensors> batch_norm_without_running(const Call& call, const Tensor& x,
                                                const Tensor& weight, const Tensor& bias,
                                                bool training, double momentum, double eps) {
  return batch_norm(call, x, weight, bias, {}, {}, training, momentum, eps);
}

Result<ThreeTensors> batch_norm_gradients(const Call& call, const Tensor& grad, const Tensor& x,
                                          const Tensor& weight, const Tensor& running_mean,
                                          const Tensor& running_var, const Tensor& saved_mean,
                                          const Tensor& saved_rstd, bool training, double eps,
                                          Wanted wanted) {
  const Tensor& mean = training ? saved_mean : running_mean;
  if (!mean.defined() || !(training ? saved_rstd : running_var).defined())
    return Decline::arguments;
  const Tensor rstd = training ? saved_rstd : (running_var.to(wide(x.scalar_type())) + eps).rsqrt();
  return norm_gradients(call, BatchNormBackward{training}, batch_norm_format(x), grad, x, mean,
                        rstd, weight, wanted);
}

Result<std::tuple<Tensor, Tensor, Tensor, Tensor>> cudnn_batch_norm(
    const Call& call, const Tensor& x, const Tensor& weight, const Tensor& bias,
    const Tensor& running_mean, const Tensor& running_var, bool training, double momentum,
    double eps) {
  auto result =
      batch_norm(call, x, weight, bias, running_mean, running_var, training, momentum, eps);
  if (!result) return result.reason();
  return std::tuple_cat(*result, std::tuple(call.empty(0, at::kByte)));
}

Result<ThreeTensors> cudnn_batch_norm_gradients(const Call& call, const Tensor& x,
                                                const Tensor& grad, const Tensor& weight,
                                                const Tensor& /*running_mean*/,
                                                const Tensor& /*running_var*/, const Tensor& mean,
                                                const Tensor& rstd, double eps,
                                                const Tensor& /*reserved*/) {
  return batch_norm_gradients(call, grad, x, weight, {}, {}, mean, rstd, true, eps,
                              {true, true, true});
}

bool has_sizes(const Tensor& x, int64_t batch, int64_t channels, int64_t pixels) {
  return x.dim() >= 2 && x.size(0) == batch && x.size(1) == channels &&
         x.numel() / batch / channels == pixels;
}

/// Tenon's GroupNorm pays for each channel of each image, which small planes do not make up for.
bool has_small_planes(const Call& call, const Tensor& x, int64_t pixels) {
  return !call.always() && x.is_contiguous() && pixels < 64;
}

Result<ThreeTensors> group_norm(const Call& call, const Tensor& x, const Tensor& weight,
                                const Tensor& bias, int64_t batch, int64_t channels, int64_t pixels,
                                int64_t groups, double eps) {
  const std::optional<ScalarType> parameters = parameter_dtype(x, {&weight, &bias});
  if (!parameters) return Decline::dtype;
  if (!has_sizes(x, batch, channels, pixels) || groups < 1 || groups > channels)
    return Decline::arguments;
  if (has_small_planes(call, x, pixels)) return Decline::slower;
  const Tensor y = call.empty(x.sizes(), x.scalar_type(), x.suggest_memory_format());
  const Tensor mean = call.empty({batch, groups}, wide(x.scalar_type()));
  const Tensor rstd = call.empty({batch, groups}, wide(x.scalar_type()));
  call.run(GroupNorm{groups, eps}, {input(x), optional_input(weight), optional_input(bias)},
           {output(y), output(mean), output(rstd)});
  const ScalarType saved = x.is_cpu() ? *parameters : x.scalar_type();
  return ThreeTensors(y, mean.to(saved), rstd.to(saved));
}

Result<ThreeTensors> group_norm_gradients(const Call& call, const Tensor& grad, const Tensor& x,
                                          const Tensor& mean, const Tensor& rstd,
                                          const Tensor& weight, int64_t batch, int64_t channels,
                                          int64_t pixels, int64_t groups, Wanted wanted) {
  if (x.numel() == 0 || !has_sizes(x, batch, channels, pixels)) return Decline::arguments;
  if (has_small_planes(call, x, pixels)) return Decline::slower;
  return norm_gradients(call, GroupNormBackward{groups}, x.suggest_memory_format(), grad, x, mean,
                        rstd, weight, wanted);
}

}  // namespace

void add_routes(Table& table) {
  constexpr Rule kRule = rules::kNormalization;
  table.add<softmax<false>, ops::_softmax, ops::_softmax_out>(kRule);
  table.add<softmax<true>, ops::_log_softmax, ops::_log_softmax_out>(kRule);
  table.add<softmax_gradient<false>, ops::_softmax_backward_data, ops::_softmax_backward_data_out>(
      kRule);
  table.add<softmax_gradient<true>, ops::_log_softmax_backward_data,
            ops::_log_softmax_backward_data_out>(kRule);
  table.add<layer_norm, ops::native_layer_norm>(kRule);
  table.add<layer_norm_gradients, ops::native_layer_norm_backward>(kRule);
  table.add<batch_norm, ops::native_batch_norm, ops::_native_batch_norm_legit>(kRule);
  table.add<batch_norm_without_running, ops::_native_batch_norm_legit_no_stats>(kRule);
  table.add<batch_norm_gradients, ops::native_batch_norm_backward>(kRule);
  table.add<cudnn_batch_norm, ops::cudnn_batch_norm>(kRule);
  table.add<cudnn_batch_norm_gradients, ops::cudnn_batch_norm_backward>(kRule);
  table.add<group_norm, ops::native_group_norm>(kRule);
  table.add<group_norm_gradients, ops::native_group_norm_backward>(kRule);
}

}  // namespace tenon::shim::normalization
