#include "common/plans/channel_norm.h"

namespace tenon::detail {

ChannelNorm::ChannelNorm(const TensorLayout& src, std::optional<int64_t> given_groups,
                         bool in_training, bool with_relu)
    : samples(src.shape()[0]),
      channels(src.shape()[1]),
      groups(given_groups.value_or(channels)),
      per_sample(given_groups.has_value()),
      training(in_training),
      relu(with_relu),
      dtype(src.dtype()) {
  require(src.rank() >= 2, "src {} must be [N, C] and then any spatial axes", src);
  require_float("src", src);
  require(!per_sample || (groups > 0 && channels % groups == 0),
          "groups = {} must be positive and divide the channels of src {}", groups, src);
  group_size = per_sample ? channels / groups : 1;
  for (const int64_t extent : src.shape().from(2)) pixels *= extent;
  channels_last = !src.is_contiguous() || pixels == 1;
}

TensorLayout ChannelNorm::statistics_layout() const {
  return {per_sample ? Shape{samples, groups} : Shape{channels}, wide_dtype(dtype)};
}

OutputsOf<BatchNorm, TensorLayout> ChannelNorm::deduce_forward(
    const InputsOf<BatchNorm>& in) const {
  const TensorLayout& src = in.src.layout;
  require_within("eps", eps, 0);
  require_within("momentum", momentum, 0, 1);
  require_parameter("weight", in.weight, {channels}, dtype);
  require_parameter("bias", in.bias, {channels}, dtype);
  require_like("residual", in.residual, src.shape(), {dtype});
  require_parameter("running_mean", in.running_mean, {channels}, dtype);
  require_parameter("running_var", in.running_var, {channels}, dtype);
  require(in.running_mean.has_value() == in.running_var.has_value(),
          "running_mean and running_var go together");
  require(training || in.running_mean, "out of training, it needs running_mean and running_var");

  OutputsOf<BatchNorm, TensorLayout> out{src.dense_like(src.shape(), dtype), statistics_layout(),
                                         statistics_layout()};
  if (training && in.running_mean) {
    require(set_size() != 1, "src {} has one value for each channel, and so no unbiased variance",
            src);
    out.new_running_mean = {{channels}, in.running_mean->layout.dtype()};
    out.new_running_var = {{channels}, in.running_var->layout.dtype()};
  }
  return out;
}

OutputsOf<BatchNormBackward, TensorLayout> ChannelNorm::deduce_backward(
    const InputsOf<BatchNormBackward>& in, const HintsOf<BatchNormBackward>& hints) const {
  const TensorLayout& src = in.src.layout;
  const TensorLayout statistics = statistics_layout();
  require_like("grad_dst", in.grad_dst, src.shape(), {dtype});
  require_like("mean", in.mean, statistics.shape(), {statistics.dtype()});
  require_like("rstd", in.rstd, statistics.shape(), {statistics.dtype()});
  require(in.dst.has_value() == relu, relu ? "relu needs dst" : "dst is only for relu");
  require_like("dst", in.dst, src.shape(), {dtype});
  OutputsOf<BatchNormBackward, TensorLayout> out{src.dense_like(src.shape(), dtype)};
  deduce_parameter_gradients(in, hints, {channels}, out);
  if (hints.grad_residual) out.grad_residual = out.grad_src;
  return out;
}

}  // namespace tenon::detail
