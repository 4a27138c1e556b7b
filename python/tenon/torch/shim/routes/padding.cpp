// Routes for padding, im2col and col2im. PyTorch builds circular padding from copies, and the
// gradient of constant padding from that operator itself.

#include "../routes.h"

namespace tenon::shim::padding {
namespace {

using Mode = Pad::Mode;

/// A call of Pad, and the shape of its result.
struct Padding {
  Pad op;
  at::DimVector shape;
};

/// PyTorch lists both amounts for the last axis, then those for the one before it, and so on.
/// Nothing if the result would be empty.
std::optional<Padding> padding_of(const Tensor& x, IntArrayRef amounts, Mode mode) {
  const int64_t axes = std::ssize(amounts) / 2;
  if (amounts.size() % 2 != 0 || axes > x.dim()) return {};
  Padding padding{{.mode = mode}, at::DimVector(x.sizes())};
  for (int64_t i = axes - 1; i >= 0; --i) {
    const int64_t before = amounts[2 * i], after = amounts[2 * i + 1];
    int64_t& extent = padding.shape[x.dim() - 1 - i];
    if (std::min(before, after) < -extent || std::max(before, after) > INT32_MAX) return {};
    if (mode == Mode::reflect && std::max(before, after) >= extent) return {};
    if ((extent += before + after) < 1) return {};
    padding.op.before.push_back(before);
    padding.op.after.push_back(after);
  }
  return padding;
}

Result<Tensor> pad_with_constant(const Call& call, const Tensor& x, IntArrayRef amounts,
                                 const at::Scalar& value) {
  std::optional<Padding> padding = padding_of(x, amounts, Mode::constant);
  const std::optional<Scalar> element = constant_in(x.scalar_type(), value);
  // If it only crops, PyTorch clones a view, which keeps any order of the axes.
  const bool grows = std::ranges::any_of(amounts, [](int64_t amount) { return amount > 0; });
  if (!padding || !element || !grows) return Decline::arguments;
  padding->op.value = *element;
  Tensor result = call.result(padding->shape, x.scalar_type(), x.suggest_memory_format());
  call.run(padding->op, {input(x)}, {output(result)});
  return result;
}

/// Reflection or replication, of an image with or without an axis for the batch.
template <Mode kMode, int kAxes>
struct Edges {
  static Result<Tensor> forward(const Call& call, const Tensor& x, IntArrayRef amounts) {
    const std::optional<Padding> padding = of_image(x, amounts);
    if (!padding) return Decline::arguments;
    if (x.scalar_type() == at::kBool) return Decline::dtype;
    Tensor result = call.result(padding->shape, x.scalar_type(), format_for(x));
    call.run(padding->op, {input(x)}, {output(result)});
    return result;
  }

  static Result<Tensor> backward(const Call& call, const Tensor& grad, const Tensor& x,
                                 IntArrayRef amounts) {
    const std::optional<Padding> padding = of_image(x, amounts);
    if (!padding || grad.sizes() != IntArrayRef(padding->shape)) return Decline::arguments;
    if (!x.is_floating_point() || !have_one_dtype(x, grad)) return Decline::dtype;
    Tensor result = call.result(x.sizes(), x.scalar_type(), format_for(x));
    call.run(PadBackward{padding->op.before, padding->op.after, kMode}, {input(grad)},
             {output(result)});
    return result;
  }

 private:
  static std::optional<Padding> of_image(const Tensor& x, IntArrayRef amounts) {
    const bool is_image = x.dim() == kAxes + 2 || (x.dim() == kAxes + 1 && x.is_contiguous());
    if (!is_image || amounts.size() != size_t{2} * kAxes) return {};
    return padding_of(x, amounts, kMode);
  }

  /// Only PyTorch's CPU kernels keep channels-last.
  static at::MemoryFormat format_for(const Tensor& x) {
    return x.is_cpu() && x.dim() == kAxes + 2 ? x.suggest_memory_format()
                                              : at::MemoryFormat::Contiguous;
  }
};

/// Runs Unfold or Fold. `batched_rank` is that of `x` if it has an axis for the batch.
template <class Op>
Result<Tensor> rearrange(const Call& call, const Op& op, const Tensor& x, int batched_rank) {
  for (const Dims& values : {op.window, op.stride, op.padding, op.dilation}) {
    if (values.size() != 2) return Decline::arguments;
  }
  if (x.dim() != batched_rank && x.dim() != batched_rank - 1) return Decline::arguments;
  if (!x.is_floating_point()) return Decline::dtype;
  const int missing = batched_rank - static_cast<int>(x.dim());
  const ConstTensorND src = input(x).broadcast(Dims::filled(missing, 1).append(x.sizes()));
  const Shape shape = call.handle().create_operator(op).deduce_layout({src.layout}).dst.shape();
  Tensor result = call.result({shape.begin() + missing, shape.end()}, x.scalar_type());
  call.run(op, {src}, {output(result).reshape(shape)});
  return result;
}

Result<Tensor> im2col(const Call& call, const Tensor& x, IntArrayRef window, IntArrayRef dilation,
                      IntArrayRef padding, IntArrayRef stride) {
  return rearrange(call, Unfold{dims(window), dims(stride), dims(padding), dims(dilation)}, x, 4);
}

Result<Tensor> col2im(const Call& call, const Tensor& x, IntArrayRef size, IntArrayRef window,
                      IntArrayRef dilation, IntArrayRef padding, IntArrayRef stride) {
  if (size.size() != 2) return Decline::arguments;
  return rearrange(
      call, Fold{dims(size), dims(window), dims(stride), dims(padding), dims(dilation)}, x, 3);
}

template <int kAxes>
using Reflection = Edges<Mode::reflect, kAxes>;
template <int kAxes>
using Replication = Edges<Mode::replicate, kAxes>;

constexpr Rule kForward{1 << 12, rules::kNever};
/// On a GPU, PyTorch adds these gradients with atomics, and launches im2col for each sample.
constexpr Rule kBackward{1 << 12, 1 << 20};
constexpr Rule kColumns{1 << 10, 1 << 20};

}  // namespace

void add_routes(Table& table) {
  table.add<pad_with_constant, ops::constant_pad_nd, ops::constant_pad_nd_out>(kForward);
  table.add<Reflection<1>::forward, ops::reflection_pad1d, ops::reflection_pad1d_out>(kForward);
  table.add<Reflection<1>::backward, ops::reflection_pad1d_backward,
            ops::reflection_pad1d_backward_grad_input>(kBackward);
  table.add<Reflection<2>::forward, ops::reflection_pad2d, ops::reflection_pad2d_out>(kForward);
  table.add<Reflection<2>::backward, ops::reflection_pad2d_backward,
            ops::reflection_pad2d_backward_grad_input>(kBackward);
  table.add<Reflection<3>::forward, ops::reflection_pad3d, ops::reflection_pad3d_out>(kForward);
  table.add<Reflection<3>::backward, ops::reflection_pad3d_backward,
            ops::reflection_pad3d_backward_grad_input>(kBackward);
  table.add<Replication<1>::forward, ops::replication_pad1d, ops::replication_pad1d_out>(kForward);
  table.add<Replication<1>::backward, ops::replication_pad1d_backward,
            ops::replication_pad1d_backward_grad_input>(kBackward);
  table.add<Replication<2>::forward, ops::replication_pad2d, ops::replication_pad2d_out>(kForward);
  table.add<Replication<2>::backward, ops::replication_pad2d_backward,
            ops::replication_pad2d_backward_grad_input>(kBackward);
  table.add<Replication<3>::forward, ops::replication_pad3d, ops::replication_pad3d_out>(kForward);
  table.add<Replication<3>::backward, ops::replication_pad3d_backward,
            ops::replication_pad3d_backward_grad_input>(kBackward);
  table.add<im2col, ops::im2col, ops::im2col_out>(kColumns);
  table.add<col2im, ops::col2im, ops::col2im_out>(kColumns);
}

}  // namespace tenon::shim::padding
