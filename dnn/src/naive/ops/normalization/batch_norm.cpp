#include "common/ops/normalization/batch_norm.h"

#include "naive/subspace.h"

namespace tenon::detail {
namespace naive {
namespace {

/// Where the statistics of an element lie.
Dims set_of(const ChannelNorm& norm, const Dims& at) {
  return norm.per_sample ? Dims{at[0], at[1] / norm.group_size} : Dims{at[1]};
}

/// Calls `f(the elements of a set, where its statistics lie)`.
template <class F>
void for_each_set(const ChannelNorm& norm, const Shape& shape, const F& f) {
  for_each_index({norm.batches(), norm.groups}, [&](const Dims& set) {
    f(Subspace{Dims::filled(shape.size(), 0).with(0, set[0]).with(1, set[1] * norm.group_size),
               shape.with(0, norm.batch_size()).with(1, norm.group_size)},
      norm.per_sample ? set : Dims{set[1]});
  });
}

void normalize_channels(const ChannelNorm& norm, const Tensors<BatchNorm>& tensors) {
  const InputsOf<BatchNorm>& in = tensors.in;
  const OutputsOf<BatchNorm>& out = tensors.out;
  const auto x = [&](const Dims& at) { return load_number(in.src, at); };
  for_each_set(norm, in.src.layout.shape(), [&](const Subspace& elements, const Dims& set) {
    const double old_mean = load_or(in.running_mean, set, 0);
    const double old_variance = load_or(in.running_var, set, 0);
    const Moments moments = norm.training ? elements.moments(x, /*centered=*/true) : Moments();
    const double mean = norm.training ? moments.mean : old_mean;
    const double rstd =
        norm.training ? moments.rstd(norm.eps) : 1 / std::sqrt(old_variance + norm.eps);
    store_as(out.mean, set, mean);
    store_as(out.rstd, set, rstd);

    const double pull = moments.count > 0 ? norm.momentum : 0;
    store_if(out.new_running_mean, set, (1 - pull) * old_mean + pull * mean);
    store_if(out.new_running_var, set,
             (1 - pull) * old_variance + pull * moments.unbiased_variance());
    elements.for_each([&](const Dims& at) {
      const double y = (x(at) - mean) * rstd * load_or(in.weight, {at[1]}, 1) +
                       load_or(in.bias, {at[1]}, 0) + load_or(in.residual, at, 0);
      store_as(out.dst, at, norm.relu && y < 0 ? 0 : y);
    });
  });
}

void differentiate_channels(const ChannelNorm& norm, const Tensors<BatchNormBackward>& tensors) {
  const InputsOf<BatchNormBackward>& in = tensors.in;
  const OutputsOf<BatchNormBackward>& out = tensors.out;
  const auto standard = [&](const Dims& at) {
    const Dims set = set_of(norm, at);
    return (load_number(in.src, at) - load_number(in.mean, set)) * load_number(in.rstd, set);
  };
  const auto grad = [&](const Dims& at) {
    return load_or(in.dst, at, 1) <= 0 ? 0 : load_number(in.grad_dst, at);
  };
  const auto weighted = [&](const Dims& at) { return grad(at) * load_or(in.weight, {at[1]}, 1); };

  for_each_subspace(in.src.layout.shape(), ~AxisSet(1 << 1), [&](const Subspace& channel) {
    const Dims to = channel.kept_coordinates();
    const double of_weight = channel.sum([&](const Dims& at) { return grad(at) * standard(at); });
    store_if(out.grad_weight, to, load_or(in.weight_addend, to, 0) + of_weight);
    store_if(out.grad_bias, to, load_or(in.bias_addend, to, 0) + channel.sum(grad));
  });
  for_each_set(norm, in.src.layout.shape(), [&](const Subspace& elements, const Dims& set) {
    const double shift = elements.mean(weighted);
    const double slope = elements.mean([&](const Dims& at) { return weighted(at) * standard(at); });
    elements.for_each([&](const Dims& at) {
      const double through_statistics = norm.training ? shift + standard(at) * slope : 0;
      store_if(out.grad_residual, at, grad(at));
      store_as(out.grad_src, at, load_number(in.rstd, set) * (weighted(at) - through_statistics));
    });
  });
}

template <class Op>
void channel_norm(const Call<Op>& call) {
  normalize_channels(call.problem, Tensors<BatchNorm>(call));
}

template <class Op>
void channel_norm_backward(const Call<Op>& call) {
  differentiate_channels(call.problem, Tensors<BatchNormBackward>(call));
}

}  // namespace
}  // namespace naive

template <>
KernelTable<BatchNorm> kernel_table<BatchNorm, Backend::naive>() {
  return naive::only_kernel<BatchNorm, naive::channel_norm>;
}

template <>
KernelTable<GroupNorm> kernel_table<GroupNorm, Backend::naive>() {
  return naive::only_kernel<GroupNorm, naive::channel_norm>;
}

template <>
KernelTable<BatchNormBackward> kernel_table<BatchNormBackward, Backend::naive>() {
  return naive::only_kernel<BatchNormBackward, naive::channel_norm_backward>;
}

template <>
KernelTable<GroupNormBackward> kernel_table<GroupNormBackward, Backend::naive>() {
  return naive::only_kernel<GroupNormBackward, naive::channel_norm_backward>;
}

}  // namespace tenon::detail
