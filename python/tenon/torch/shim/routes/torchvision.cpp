// Routes for torchvision's operators on regions, and for its deformable convolution. Its kernels
// give row-major results, whatever the order of the image.

#include "../routes.h"

namespace tenon::shim::torchvision {
namespace {

using OneTensor = std::tuple<Tensor>;

Result<OneTensor> nms(const Call& call, const Tensor& boxes, const Tensor& scores,
                      double threshold) {
  if (!have_one_dtype(boxes, scores)) return Decline::dtype;
  if (scores.dim() != 1) return Decline::arguments;
  const Tensor index = call.empty(scores.sizes(), at::kLong), count = call.empty({}, at::kLong);
  call.run(Nms{.iou_threshold = threshold}, {input(boxes), input(scores)},
           {output(index), output(count)});
  return OneTensor(index.resize_({count.item<int64_t>()}));
}

/// A tensor with a grid of bins for each box and channel.
Tensor empty_bins(const Call& call, const Tensor& x, const Tensor& boxes, int64_t down,
                  int64_t across, ScalarType dtype) {
  return call.empty({boxes.size(0), x.size(1), down, across}, dtype);
}

Result<OneTensor> roi_align(const Call& call, const Tensor& x, const Tensor& boxes, double scale,
                            int64_t down, int64_t across, int64_t sampling_ratio, bool aligned) {
  if (!have_one_dtype(x, boxes)) return Decline::dtype;
  const Tensor y = empty_bins(call, x, boxes, down, across, x.scalar_type());
  call.run(RoiAlign{{down, across}, scale, sampling_ratio, aligned}, {input(x), input(boxes)},
           {output(y)});
  return OneTensor(y);
}

Result<OneTensor> roi_align_backward(const Call& call, const Tensor& grad, const Tensor& boxes,
                                     double scale, int64_t down, int64_t across, int64_t batch,
                                     int64_t channels, int64_t height, int64_t width,
                                     int64_t sampling_ratio, bool aligned) {
  if (!have_one_dtype(grad, boxes)) return Decline::dtype;
  const Tensor grad_x = call.empty({batch, channels, height, width}, grad.scalar_type());
  call.run(RoiAlignBackward{{down, across}, scale, sampling_ratio, aligned},
           {input(grad), input(boxes)}, {output(grad_x)});
  return OneTensor(grad_x);
}

Result<TwoTensors> roi_pool(const Call& call, const Tensor& x, const Tensor& boxes, double scale,
                            int64_t down, int64_t across) {
  if (!have_one_dtype(x, boxes)) return Decline::dtype;
  const Tensor y = empty_bins(call, x, boxes, down, across, x.scalar_type());
  const Tensor index = empty_bins(call, x, boxes, down, across, at::kInt);
  call.run(RoiPool{{down, across}, scale}, {input(x), input(boxes)}, {output(y), output(index)});
  return TwoTensors(y, index);
}

Result<OneTensor> roi_pool_backward(const Call& call, const Tensor& grad, const Tensor& boxes,
                                    const Tensor& index, double /*scale*/, int64_t /*down*/,
                                    int64_t /*across*/, int64_t batch, int64_t channels,
                                    int64_t height, int64_t width) {
  if (!have_one_dtype(grad, boxes)) return Decline::dtype;
  const Tensor grad_x = call.empty({batch, channels, height, width}, grad.scalar_type());
  call.run(RoiPoolBackward{}, {input(grad), input(boxes), input(index)}, {output(grad_x)});
  return OneTensor(grad_x);
}

/// Tenon finds the numbers of groups from the shapes, so it would not notice others being given.
bool have_groups(const Tensor& x, const Tensor& weight, const Tensor& offset, int64_t groups,
                 int64_t offset_groups) {
  return weight.size(1) * groups == x.size(1) &&
         2 * weight.size(2) * weight.size(3) * offset_groups == offset.size(1);
}

Result<OneTensor> deform_conv2d(const Call& call, const Tensor& x, const Tensor& weight,
                                const Tensor& offset, const Tensor& mask, const Tensor& bias,
                                int64_t stride_h, int64_t stride_w, int64_t pad_h, int64_t pad_w,
                                int64_t dilation_h, int64_t dilation_w, int64_t groups,
                                int64_t offset_groups, bool use_mask) {
  if (!have_one_dtype(x, weight, offset, mask, bias)) return Decline::dtype;
  if (!have_groups(x, weight, offset, groups, offset_groups)) return Decline::arguments;
  const Tensor y =
      call.empty({x.size(0), weight.size(0), offset.size(2), offset.size(3)}, x.scalar_type());
  call.run(DeformableConvolution{{stride_h, stride_w}, {pad_h, pad_w}, {dilation_h, dilation_w}},
           {input(x), input(offset), input(weight), optional_input(use_mask ? mask : Tensor()),
            input(bias)},
           {output(y)});
  return OneTensor(y);
}

/// Those of the image, the weight, the offset, the mask and the bias.
using FiveGradients = std::tuple<Tensor, Tensor, Tensor, Tensor, Tensor>;

Result<FiveGradients> deform_conv2d_backward(const Call& call, const Tensor& grad, const Tensor& x,
                                             const Tensor& weight, const Tensor& offset,
                                             const Tensor& mask, const Tensor& bias,
                                             int64_t stride_h, int64_t stride_w, int64_t pad_h,
                                             int64_t pad_w, int64_t dilation_h, int64_t dilation_w,
                                             int64_t groups, int64_t offset_groups, bool use_mask) {
  if (!have_one_dtype(grad, x, weight, offset, mask, bias)) return Decline::dtype;
  if (!have_groups(x, weight, offset, groups, offset_groups)) return Decline::arguments;
  const auto like = [&](const Tensor& each) { return call.empty(each.sizes(), x.scalar_type()); };
  const Tensor grad_x = like(x), grad_weight = like(weight), grad_offset = like(offset);
  const Tensor grad_mask = like(mask), grad_bias = like(bias);
  if (!use_mask) grad_mask.zero_();
  call.run(
      DeformableConvolutionBackward{{stride_h, stride_w}, {pad_h, pad_w}, {dilation_h, dilation_w}},
      {input(grad), input(x), input(offset), input(weight),
       optional_input(use_mask ? mask : Tensor())},
      {output(grad_x), output(grad_offset), output(grad_weight),
       optional_output(use_mask ? grad_mask : Tensor()), output(grad_bias)});
  return FiveGradients(grad_x, grad_weight, grad_offset, grad_mask, grad_bias);
}

}  // namespace

void add_routes(Table& table) {
  // On a GPU, the gradients here are repeatable and torchvision's are not, but which is faster has
  // not been measured.
  constexpr Rule kBoxes{1 << 8, rules::kNever}, kImages{1 << 10, rules::kNever};
  table.add_boxed<nms>("torchvision::nms", kBoxes);
  table.add_boxed<roi_align>("torchvision::roi_align", kImages);
  table.add_boxed<roi_align_backward>("torchvision::_roi_align_backward", kImages);
  table.add_boxed<roi_pool>("torchvision::roi_pool", kImages);
  table.add_boxed<roi_pool_backward>("torchvision::_roi_pool_backward", kImages);
  table.add_boxed<deform_conv2d>("torchvision::deform_conv2d", kImages);
  table.add_boxed<deform_conv2d_backward>("torchvision::_deform_conv2d_backward", kImages);
}

}  // namespace tenon::shim::torchvision
