// Routes for convolutions. A transposed one is the gradient of an ordinary one for its input.

#include <ATen/native/ConvUtils.h>

#include "../routes.h"

namespace tenon::shim::convolution {
namespace {

/// The arguments that the forward and the backward operator share.
struct Geometry {
  IntArrayRef stride, padding, dilation;
  bool is_transposed;
  IntArrayRef output_padding;
  int64_t groups;

  /// The parameters of one of Tenon's three operators.
  template <class Op>
  Op as() const {
    return {dims(stride), dims(padding), dims(dilation), groups};
  }

  bool fits(const Tensor& x, const Tensor& weight) const {
    const auto has_each_axis = [&](IntArrayRef list) {
      return list.size() == 1 || std::ssize(list) == x.dim() - 2;
    };
    return x.dim() >= 3 && x.dim() <= 5 && weight.dim() == x.dim() && has_each_axis(stride) &&
           has_each_axis(padding) && has_each_axis(dilation) && has_each_axis(output_padding);
  }

  /// A list with a value for each spatial axis of `x`.
  static at::DimVector for_each_axis(IntArrayRef list, const Tensor& x) {
    return list.size() == 1 ? at::DimVector(x.dim() - 2, list[0]) : at::DimVector(list);
  }

  /// The order in memory of PyTorch's results, which depends on the kernel that it would choose.
  /// Nothing if that kernel is as fast. This throws PyTorch's errors for shapes that do not fit.
  std::optional<at::MemoryFormat> format(const Call& call, const Tensor& x, const Tensor& weight,
                                         const Tensor& bias) const {
    using at::native::ConvBackend;
    const auto symbolic = [](IntArrayRef list) { return c10::fromIntArrayRefSlow(list); };
    const ConvBackend backend = at::native::select_conv_backend(
        x, weight, bias, symbolic(stride), symbolic(padding), symbolic(dilation), is_transposed,
        symbolic(output_padding), groups, std::nullopt);
    const at::MemoryFormat format =
        x.dim() == 3 ? at::MemoryFormat::Contiguous
                     : at::native::_determine_backend_memory_format(x, weight, backend);
    const bool uses_onednn =
        backend == ConvBackend::Mkldnn || backend == ConvBackend::MkldnnTranspose;
    if (!call.always() && uses_onednn && !beats_onednn(call, x, weight, format)) return {};
    return format;
  }

  /// Whether Tenon has a better way than oneDNN's direct kernels, which it otherwise shares with
  /// PyTorch: a stencil for small groups, Winograd's method, or a product with no reordering.
  bool beats_onednn(const Call& call, const Tensor& x, const Tensor& weight,
                    at::MemoryFormat format) const {
    const auto are_ones = [](IntArrayRef list) {
      return std::ranges::count(list, 1) == std::ssize(list);
    };
    const IntArrayRef window = weight.sizes().slice(2);
    if (x.dim() == 5) return false;
    if (groups > 1) return weight.size(1) <= 4;
    if (rules::has_native_products(x)) return false;
    if (are_ones(window)) return format == at::MemoryFormat::Contiguous || x.size(1) < 16;
    return call.handle().info().allow_winograd && window == IntArrayRef({3, 3}) &&
           are_ones(stride) && are_ones(dilation) && std::min(weight.size(0), weight.size(1)) >= 24;
  }

  /// Nothing if the result would be empty, or if PyTorch refuses the output padding.
  std::optional<at::DimVector> result_shape(const Tensor& x, const Tensor& weight) const {
    const at::DimVector s = for_each_axis(stride, x), p = for_each_axis(padding, x);
    const at::DimVector d = for_each_axis(dilation, x), extra = for_each_axis(output_padding, x);
    at::DimVector shape{x.size(0), is_transposed ? weight.size(1) * groups : weight.size(0)};
    for (int i = 0; i < x.dim() - 2; ++i) {
      const int64_t n = x.size(i + 2), reach = d[i] * (weight.size(i + 2) - 1) + 1;
      if (is_transposed && extra[i] >= s[i]) return {};
      shape.push_back(is_transposed ? (n - 1) * s[i] - 2 * p[i] + reach + extra[i]
                                    : (n + 2 * p[i] - reach) / s[i] + 1);
    }
    return std::ranges::min(shape) > 0 ? std::optional(shape) : std::nullopt;
  }
};

std::optional<Decline> objection_to(const Geometry& geometry, const Tensor& x, const Tensor& weight,
                                    const Tensor& other) {
  if (!x.is_floating_point() || !have_one_dtype(x, weight, other)) return Decline::dtype;
  if (!geometry.fits(x, weight)) return Decline::arguments;
  // PyTorch would take such a weight for a channels-last image of one row.
  if (x.dim() == 3 && weight.stride(1) < weight.stride(2)) return Decline::tensor;
  return {};
}

Result<Tensor> convolve(const Call& call, const Tensor& x, const Tensor& weight, const Tensor& bias,
                        IntArrayRef stride, IntArrayRef padding, IntArrayRef dilation,
                        bool is_transposed, IntArrayRef output_padding, int64_t groups) {
  const Geometry geometry{stride, padding, dilation, is_transposed, output_padding, groups};
  if (const auto objection = objection_to(geometry, x, weight, bias)) return *objection;
  const std::optional<at::MemoryFormat> format = geometry.format(call, x, weight, bias);
  if (!format) return Decline::slower;
  const std::optional<at::DimVector> shape = geometry.result_shape(x, weight);
  if (!shape) return Decline::arguments;
  Tensor result = call.result(*shape, x.scalar_type(), *format);
  if (is_transposed) {
    call.run(geometry.as<ConvolutionBackwardData>(),
             {input(x), input(weight), optional_input(bias)}, {output(result)});
  } else {
    call.run(geometry.as<Convolution>(), {input(x), input(weight), optional_input(bias)},
             {output(result)});
  }
  return result;
}

Result<ThreeTensors> convolution_gradients(const Call& call, const Tensor& grad, const Tensor& x,
                                           const Tensor& weight,
                                           const at::OptionalSymIntArrayRef& /*bias_shape*/,
                                           IntArrayRef stride, IntArrayRef padding,
                                           IntArrayRef dilation, bool is_transposed,
                                           IntArrayRef output_padding, int64_t groups,
                                           std::array<bool, 3> wanted) {
  const Geometry geometry{stride, padding, dilation, is_transposed, output_padding, groups};
  if (const auto objection = objection_to(geometry, x, weight, grad)) return *objection;
  const std::optional<at::MemoryFormat> format = geometry.format(call, x, weight, {});
  if (!format) return Decline::slower;
  const std::optional<at::DimVector> shape = geometry.result_shape(x, weight);
  if (!shape || grad.sizes() != IntArrayRef(*shape)) return Decline::arguments;

  Tensor of_x, of_weight, of_bias;
  if (wanted[0]) {
    of_x = call.empty(x.sizes(), x.scalar_type(), *format);
    if (is_transposed) {
      call.run(geometry.as<Convolution>(), {input(grad), input(weight)}, {output(of_x)});
    } else {
      call.run(geometry.as<ConvolutionBackwardData>(), {input(grad), input(weight)},
               {output(of_x)});
    }
  }
  if (wanted[1]) {
    of_weight = call.empty(weight.sizes(), x.scalar_type(), *format);
    call.run(geometry.as<ConvolutionBackwardFilter>(),
             {input(is_transposed ? x : grad), input(is_transposed ? grad : x)},
             {output(of_weight)});
  }
  if (wanted[2]) {
    of_bias = call.empty(grad.size(1), x.scalar_type());
    Dims others{0};
    for (int axis = 2; axis < grad.dim(); ++axis) others.push_back(axis);
    call.run(Reduce{.axes = Axes(others)}, {input(grad)}, {output(of_bias)});
  }
  return ThreeTensors(of_x, of_weight, of_bias);
}

}  // namespace

void add_routes(Table& table) {
  table.add<convolve, ops::convolution>(rules::kConvolution, Switches::convolution);
  table.add<convolution_gradients, ops::convolution_backward>(rules::kConvolution,
                                                              Switches::convolution);
}

}  // namespace tenon::shim::convolution
