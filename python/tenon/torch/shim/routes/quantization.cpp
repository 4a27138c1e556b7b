// Routes for fake quantization. PyTorch multiplies by the reciprocal of an f32 scale, and so do
// these. The gradient of the operators that keep a mask is a product, which has its own route.

#include "../routes.h"

namespace tenon::shim::quantization {
namespace {

constexpr Rule kFakeQuantization{1 << 11, rules::kNever};

/// The arguments that all the operators have, in one way or another.
struct Quantizer {
  const Tensor &scale, &zero_point;
  std::optional<int64_t> axis;
  int64_t lowest, highest;

  /// PyTorch's rules are narrower than Tenon's, and it keeps an f32 reciprocal beside f64 data.
  std::optional<Decline> objection(const Tensor& x) const {
    if (x.scalar_type() == at::kDouble || scale.scalar_type() != at::kFloat) return Decline::dtype;
    const bool fits =
        axis ? *axis >= 0 && *axis < x.dim() && scale.dim() == 1 && scale.numel() == x.size(*axis)
             : scale.numel() == 1;
    return fits ? std::nullopt : std::optional(Decline::arguments);
  }

  bool has_zero_points_within(double least, double most) const {
    if (zero_point.numel() == 1) {
      const double only = zero_point.item<double>();
      return least <= only && only <= most;
    }
    const auto [smallest, largest] = zero_point.aminmax();
    return least <= smallest.item<double>() && largest.item<double>() <= most;
  }

  template <class Op>
  Op op() const {
    return {static_cast<int>(axis.value_or(0)), 0, lowest, highest, /*by_reciprocal=*/true};
  }
};

Result<TwoTensors> with_mask(const Call& call, const Tensor& x, const Quantizer& quantizer) {
  if (const auto objection = quantizer.objection(x)) return *objection;
  // Tenon would clamp a zero point that PyTorch refuses.
  if (!quantizer.has_zero_points_within(quantizer.lowest, quantizer.highest))
    return Decline::arguments;
  const Tensor result = at::empty_like(x), mask = at::empty_like(x, at::kBool);
  prefer_huge_pages(result);
  prefer_huge_pages(mask);
  call.run(quantizer.op<FakeQuantize>(),
           {input(x), input(quantizer.scale), input(quantizer.zero_point)},
           {output(result), output(mask)});
  return TwoTensors(result, mask);
}

Result<TwoTensors> by_numbers(const Call& call, const Tensor& x, double scale, int64_t zero_point,
                              int64_t lowest, int64_t highest) {
  return with_mask(call, x,
                   {at::scalar_tensor(scale, x.options().dtype(at::kFloat)),
                    at::scalar_tensor(zero_point, x.options().dtype(at::kLong)),
                    {},
                    lowest,
                    highest});
}

Result<TwoTensors> by_tensors(const Call& call, const Tensor& x, const Tensor& scale,
                              const Tensor& zero_point, const Tensor& enabled, int64_t lowest,
                              int64_t highest) {
  if (zero_point.is_floating_point()) return Decline::dtype;
  if (enabled.item().toInt() != 1) return Decline::arguments;
  return with_mask(call, x, {scale, zero_point, {}, lowest, highest});
}

Result<TwoTensors> by_channel(const Call& call, const Tensor& x, const Tensor& scale,
                              const Tensor& zero_point, int64_t axis, int64_t lowest,
                              int64_t highest) {
  // PyTorch adds a float zero point before it rounds.
  if (zero_point.scalar_type() != at::kInt) return Decline::dtype;
  return with_mask(call, x, {scale, zero_point, axis, lowest, highest});
}

Result<Tensor> learnable(const Call& call, const Tensor& x, const Quantizer& quantizer) {
  if (const auto objection = quantizer.objection(x)) return *objection;
  if (quantizer.zero_point.scalar_type() != at::kFloat) return Decline::dtype;
  if (!quantizer.axis && quantizer.scale.dim() != 1) return Decline::arguments;
  const Tensor result = at::empty_like(x);
  prefer_huge_pages(result);
  call.run(quantizer.op<FakeQuantize>(),
           {input(x), input(quantizer.scale), input(quantizer.zero_point)}, {output(result)});
  return result;
}

Result<ThreeTensors> learnable_gradients(const Call& call, const Tensor& grad, const Tensor& x,
                                         const Quantizer& quantizer, double factor) {
  const auto& [scale, zero_point, axis, lowest, highest] = quantizer;
  if (const auto objection = quantizer.objection(x)) return *objection;
  if (!have_one_dtype(scale, zero_point, x, grad)) return Decline::dtype;
  // Unlike its forward pass, PyTorch's gradient adds the zero point before it rounds. Next to a
  // tie, that gives the same level only if the zero point rounds to 0.
  if (scale.dim() != 1 || lowest > 0 || highest < 0 ||
      !quantizer.has_zero_points_within(std::max(-0.49, 1.0 * lowest),
                                        std::min(0.49, 1.0 * highest)))
    return Decline::arguments;
  const Tensor grad_x = at::empty_like(x);
  const Tensor grad_scale = call.empty(scale.sizes(), at::kFloat);
  const Tensor grad_zero_point = call.empty(scale.sizes(), at::kFloat);
  prefer_huge_pages(grad_x);
  call.run(quantizer.op<FakeQuantizeBackward>(),
           {input(grad), input(x), input(scale), input(zero_point)},
           {output(grad_x), output(grad_scale), output(grad_zero_point)});
  return ThreeTensors(grad_x, grad_scale.mul_(factor), grad_zero_point.mul_(factor));
}

Result<Tensor> learnable_by_tensor(const Call& call, const Tensor& x, const Tensor& scale,
                                   const Tensor& zero_point, int64_t lowest, int64_t highest,
                                   double /*factor*/) {
  return learnable(call, x, {scale, zero_point, {}, lowest, highest});
}

Result<Tensor> learnable_by_channel(const Call& call, const Tensor& x, const Tensor& scale,
                                    const Tensor& zero_point, int64_t axis, int64_t lowest,
                                    int64_t highest, double /*factor*/) {
  return learnable(call, x, {scale, zero_point, axis, lowest, highest});
}

Result<ThreeTensors> gradients_by_tensor(const Call& call, const Tensor& grad, const Tensor& x,
                                         const Tensor& scale, const Tensor& zero_point,
                                         int64_t lowest, int64_t highest, double factor) {
  return learnable_gradients(call, grad, x, {scale, zero_point, {}, lowest, highest}, factor);
}

Result<ThreeTensors> gradients_by_channel(const Call& call, const Tensor& grad, const Tensor& x,
                                          const Tensor& scale, const Tensor& zero_point,
                                          int64_t axis, int64_t lowest, int64_t highest,
                                          double factor) {
  return learnable_gradients(call, grad, x, {scale, zero_point, axis, lowest, highest}, factor);
}

}  // namespace

void add_routes(Table& table) {
  table.add<by_numbers, ops::fake_quantize_per_tensor_affine_cachemask>(kFakeQuantization);
  table.add<by_tensors, ops::_fake_quantize_per_tensor_affine_cachemask_tensor_qparams>(
      kFakeQuantization);
  table.add<by_channel, ops::fake_quantize_per_channel_affine_cachemask>(kFakeQuantization);
  table.add<learnable_by_tensor, ops::_fake_quantize_learnable_per_tensor_affine>(
      kFakeQuantization);
  table.add<learnable_by_channel, ops::_fake_quantize_learnable_per_channel_affine>(
      kFakeQuantization);
  table.add<gradients_by_tensor, ops::_fake_quantize_learnable_per_tensor_affine_backward>(
      kFakeQuantization);
  table.add<gradients_by_channel, ops::_fake_quantize_learnable_per_channel_affine_backward>(
      kFakeQuantization);
}

}  // namespace tenon::shim::quantization
