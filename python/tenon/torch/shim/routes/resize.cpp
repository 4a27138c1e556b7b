// Routes for the upsample operators, which `interpolate` calls to shrink an image too.

#include <algorithm>
#include <cmath>

#include "../routes.h"

namespace tenon::shim::resize {
namespace {

using Mode = Resize::Mode;
using Scale = std::optional<double>;

constexpr Rule kRule{1 << 10, 1 << 20};

/// Whether PyTorch picks the same pixels on an axis as Tenon does. It computes their places in f32,
/// so one on a boundary may fall on the wrong side. Its kernels also differ among themselves, in
/// how they round and in whether they ignore the scale when an extent doubles.
bool picks_exactly(Mode mode, int64_t from, int64_t to, Scale scale) {
  const auto extent = static_cast<double>(from);
  const bool is_by_size = !scale || extent * *scale == static_cast<double>(to);
  if (!is_by_size && to == 2 * from) return false;
  if (is_by_size && (to == from || to == 2 * from) && to < (1 << 22)) return true;
  const float step =
      scale ? static_cast<float>(1 / *scale) : static_cast<float>(from) / static_cast<float>(to);
  for (int64_t i = 0; i < to; ++i) {
    const double place = static_cast<double>(i) + (mode == Mode::nearest ? 0 : 0.5);
    const auto exact = static_cast<int64_t>(is_by_size ? place * extent / static_cast<double>(to)
                                                       : place / *scale);
    if (static_cast<int64_t>(static_cast<float>(place) * step) != exact) return false;
    if (mode != Mode::nearest && static_cast<int64_t>(place * step) != exact) return false;
  }
  return true;
}

/// The Resize of an image of `shape`. Nothing if PyTorch would give another result, or an error.
std::optional<Resize> resize_for(Resize op, IntArrayRef shape, IntArrayRef size,
                                 std::initializer_list<Scale> given) {
  const size_t axes = given.size();
  if (shape.size() != axes + 2 || size.size() != axes || std::ranges::min(size) < 1) return {};
  const std::array own = {&op.scale_depth, &op.scale_height, &op.scale_width};
  const bool has_scales = std::ranges::any_of(given, [](Scale scale) { return scale > 0.0; });
  if (!has_scales || op.align_corners) op.size = dims(size);
  for (size_t i = 0; i < axes; ++i) {
    const int64_t from = shape[i + 2];
    const Scale scale = op.size.empty() ? given.begin()[i] : std::nullopt;
    if (op.size.empty()) {
      const double scaled = std::floor(static_cast<double>(from) * scale.value_or(0));
      if (scaled != static_cast<double>(size[i]) || (size[i] == from && scale != 1.0)) return {};
      *own[3 - axes + i] = scale;
    }
    if (op.mode <= Mode::nearest_exact && !picks_exactly(op.mode, from, size[i], scale)) return {};
  }
  return op;
}

Result<Tensor> upsample(const Call& call, const Tensor& x, IntArrayRef size, const Resize& method,
                        std::initializer_list<Scale> scales) {
  // PyTorch rounds bytes after each axis, so only their copies are the same.
  const bool copies_bytes = x.scalar_type() == at::kByte && method.mode <= Mode::nearest_exact;
  if (!x.is_floating_point() && !copies_bytes) return Decline::dtype;
  const std::optional<Resize> op = resize_for(method, x.sizes(), size, scales);
  if (!op) return Decline::arguments;
  at::DimVector shape(x.sizes().slice(0, 2));
  shape.append(size.begin(), size.end());
  const at::MemoryFormat format = x.suggest_memory_format();
  // PyTorch copies wide pixels as fast, until the result is large enough to stream.
  const bool copies_pixels = method.mode <= Mode::nearest_exact &&
                             format != at::MemoryFormat::Contiguous && x.size(1) >= 32;
  const int64_t bytes = TensorLayout(dims(shape), input(x).layout.dtype()).span_bytes();
  if (!call.always() && copies_pixels && !rules::bypasses_caches(bytes)) return Decline::slower;
  Tensor y = call.result(shape, x.scalar_type(), format);
  call.run(*op, {input(x)}, {output(y)});
  return y;
}

Result<Tensor> upsample_gradient(const Call& call, const Tensor& grad, IntArrayRef size,
                                 IntArrayRef shape, const Resize& method,
                                 std::initializer_list<Scale> scales) {
  if (!grad.is_floating_point()) return Decline::dtype;
  const std::optional<Resize> op = resize_for(method, shape, size, scales);
  if (!op) return Decline::arguments;
  // Only these of PyTorch's kernels give channels-last for channels-last.
  const bool keeps_format =
      size.size() == 2 ? method.mode != Mode::cubic : method.mode == Mode::linear;
  Tensor result =
      call.result(shape, grad.scalar_type(),
                  keeps_format ? grad.suggest_memory_format() : at::MemoryFormat::Contiguous);
  call.run(ResizeBackward{op->mode, op->size, op->scale, op->align_corners, op->antialias,
                          op->scale_depth, op->scale_height, op->scale_width},
           {input(grad)}, {output(result)});
  return result;
}

// ATen has an argument for the scale of each axis. `Scales` is Scale, that many times.

template <Mode kMode, class... Scales>
struct Nearest {
  static Result<Tensor> forward(const Call& call, const Tensor& x, IntArrayRef size,
                                Scales... scales) {
    return upsample(call, x, size, {.mode = kMode}, {scales...});
  }

  static Result<Tensor> gradient(const Call& call, const Tensor& grad, IntArrayRef size,
                                 IntArrayRef shape, Scales... scales) {
    return upsample_gradient(call, grad, size, shape, {.mode = kMode}, {scales...});
  }
};

template <Mode kMode, bool kAntialias, class... Scales>
struct Filtered {
  static Result<Tensor> forward(const Call& call, const Tensor& x, IntArrayRef size,
                                bool align_corners, Scales... scales) {
    return upsample(call, x, size, method(align_corners), {scales...});
  }

  static Result<Tensor> gradient(const Call& call, const Tensor& grad, IntArrayRef size,
                                 IntArrayRef shape, bool align_corners, Scales... scales) {
    return upsample_gradient(call, grad, size, shape, method(align_corners), {scales...});
  }

 private:
  static Resize method(bool align_corners) {
    return {.mode = kMode, .align_corners = align_corners, .antialias = kAntialias};
  }
};

template <class Routes, class Forward, class ForwardOut, class Backward, class BackwardOut>
void add_both_ways(Table& table) {
  table.add<Routes::forward, Forward, ForwardOut>(kRule);
  table.add<Routes::gradient, Backward, BackwardOut>(kRule);
}

}  // namespace

void add_routes(Table& table) {
  add_both_ways<Nearest<Mode::nearest, Scale>, ops::upsample_nearest1d, ops::upsample_nearest1d_out,
                ops::upsample_nearest1d_backward, ops::upsample_nearest1d_backward_grad_input>(
      table);
  add_both_ways<Nearest<Mode::nearest, Scale, Scale>, ops::upsample_nearest2d,
                ops::upsample_nearest2d_out, ops::upsample_nearest2d_backward,
                ops::upsample_nearest2d_backward_grad_input>(table);
  add_both_ways<Nearest<Mode::nearest, Scale, Scale, Scale>, ops::upsample_nearest3d,
                ops::upsample_nearest3d_out, ops::upsample_nearest3d_backward,
                ops::upsample_nearest3d_backward_grad_input>(table);
  add_both_ways<Nearest<Mode::nearest_exact, Scale>, ops::_upsample_nearest_exact1d,
                ops::_upsample_nearest_exact1d_out, ops::_upsample_nearest_exact1d_backward,
                ops::_upsample_nearest_exact1d_backward_grad_input>(table);
  add_both_ways<Nearest<Mode::nearest_exact, Scale, Scale>, ops::_upsample_nearest_exact2d,
                ops::_upsample_nearest_exact2d_out, ops::_upsample_nearest_exact2d_backward,
                ops::_upsample_nearest_exact2d_backward_grad_input>(table);
  add_both_ways<Nearest<Mode::nearest_exact, Scale, Scale, Scale>, ops::_upsample_nearest_exact3d,
                ops::_upsample_nearest_exact3d_out, ops::_upsample_nearest_exact3d_backward,
                ops::_upsample_nearest_exact3d_backward_grad_input>(table);
  add_both_ways<Filtered<Mode::linear, false, Scale>, ops::upsample_linear1d,
                ops::upsample_linear1d_out, ops::upsample_linear1d_backward,
                ops::upsample_linear1d_backward_grad_input>(table);
  add_both_ways<Filtered<Mode::linear, false, Scale, Scale>, ops::upsample_bilinear2d,
                ops::upsample_bilinear2d_out, ops::upsample_bilinear2d_backward,
                ops::upsample_bilinear2d_backward_grad_input>(table);
  add_both_ways<Filtered<Mode::linear, false, Scale, Scale, Scale>, ops::upsample_trilinear3d,
                ops::upsample_trilinear3d_out, ops::upsample_trilinear3d_backward,
                ops::upsample_trilinear3d_backward_grad_input>(table);
  add_both_ways<Filtered<Mode::cubic, false, Scale, Scale>, ops::upsample_bicubic2d,
                ops::upsample_bicubic2d_out, ops::upsample_bicubic2d_backward,
                ops::upsample_bicubic2d_backward_grad_input>(table);
  add_both_ways<Filtered<Mode::linear, true, Scale, Scale>, ops::_upsample_bilinear2d_aa,
                ops::_upsample_bilinear2d_aa_out, ops::_upsample_bilinear2d_aa_backward,
                ops::_upsample_bilinear2d_aa_backward_grad_input>(table);
  add_both_ways<Filtered<Mode::cubic, true, Scale, Scale>, ops::_upsample_bicubic2d_aa,
                ops::_upsample_bicubic2d_aa_out, ops::_upsample_bicubic2d_aa_backward,
                ops::_upsample_bicubic2d_aa_backward_grad_input>(table);
}

}  // namespace tenon::shim::resize
