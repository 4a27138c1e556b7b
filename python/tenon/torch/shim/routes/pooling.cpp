// Routes for pooling in two and three dimensions. PyTorch builds that in one from that in two.

#include "../routes.h"

namespace tenon::shim::pooling {
namespace {

using Mode = Pooling::Mode;

/// The parameters of a call, and the spatial extents of its result.
struct Windows {
  Pooling op;
  at::DimVector extents;
};

/// One value for each of `axes`, from a list that has those or one for all.
std::optional<Dims> for_each_axis(IntArrayRef values, int axes) {
  if (values.size() == 1) return Dims::filled(axes, values[0]);
  return std::ssize(values) == axes ? std::optional(dims(values)) : std::nullopt;
}

/// Whether `x` is an image with this many spatial axes, with or without an axis for the batch.
bool is_image(const Tensor& x, int axes) {
  return x.is_floating_point() &&
         (x.dim() == axes + 2 || (x.dim() == axes + 1 && x.is_contiguous()));
}

std::optional<Windows> sliding_windows(const Tensor& x, int axes, Mode mode, IntArrayRef window,
                                       IntArrayRef stride, IntArrayRef padding,
                                       IntArrayRef dilation, bool ceil_mode) {
  const auto k = for_each_axis(window, axes),
             s = for_each_axis(stride.empty() ? window : stride, axes);
  const auto p = for_each_axis(padding, axes), d = for_each_axis(dilation, axes);
  if (!k || !s || !p || !d || !is_image(x, axes)) return {};
  Windows windows{{mode, *k, *s, *p, *d, ceil_mode}, {}};
  for (int i = 0; i < axes; ++i) {
    const int64_t n = x.size(i - axes), size = (*k)[i], step = (*s)[i], pad = (*p)[i];
    if (std::min({size, step, (*d)[i]}) < 1 || std::max({size, step, (*d)[i]}) > INT32_MAX)
      return {};
    const int64_t room = n + 2 * pad - (*d)[i] * (size - 1) - 1;
    if (pad < 0 || pad > size / 2 || room < 0) return {};
    // A dilated window can then lie wholly in the padding, for which PyTorch has its own index.
    if ((*d)[i] > n) return {};
    if (axes == 3 && mode == Mode::average && n < size) return {};
    const int64_t count = (room + (ceil_mode ? step - 1 : 0)) / step + 1;
    windows.extents.push_back(ceil_mode && (count - 1) * step >= n + pad ? count - 1 : count);
  }
  return windows;
}

std::optional<Windows> adaptive_windows(const Tensor& x, int axes, Mode mode, IntArrayRef size) {
  if (!is_image(x, axes) || std::ssize(size) != axes || std::ranges::min(size) < 1) return {};
  return Windows{{.mode = mode, .output_size = dims(size)}, at::DimVector(size)};
}

/// A view with an axis for the batch.
template <class View>
View batched(const View& image, size_t axes) {
  if (image.layout.rank() == static_cast<int>(axes) + 2) return image;
  return image.reshape(Dims{1}.append(image.layout.shape().from(0)));
}

/// `keeps_format` says whether PyTorch's kernel gives channels-last for channels-last.
at::MemoryFormat pooled_format(const Tensor& x, size_t axes, bool keeps_format) {
  return keeps_format && x.dim() == static_cast<int64_t>(axes) + 2 ? x.suggest_memory_format()
                                                                   : at::MemoryFormat::Contiguous;
}

Result<TwoTensors> pool(const Call& call, const Tensor& x, const std::optional<Windows>& windows,
                        bool keeps_format) {
  if (!windows) return Decline::arguments;
  const size_t axes = windows->extents.size();
  at::DimVector shape(x.sizes().slice(0, x.dim() - axes));
  shape.append(windows->extents);
  const at::MemoryFormat format = pooled_format(x, axes, keeps_format);
  const Tensor y = call.result(shape, x.scalar_type(), format);
  const bool has_index = windows->op.mode == Mode::max;
  const Tensor index = has_index ? call.second_result(shape, at::kLong, format) : Tensor();
  call.run(windows->op, {batched(input(x), axes)},
           {batched(output(y), axes),
            has_index ? std::optional(batched(output(index), axes)) : std::nullopt});
  return TwoTensors(y, index);
}

Result<Tensor> first_of(Result<TwoTensors> both) {
  return both ? Result<Tensor>(std::get<0>(*both)) : both.reason();
}

Result<Tensor> unpool(const Call& call, const Tensor& grad, const Tensor& x, const Tensor& index,
                      const std::optional<Windows>& windows, bool keeps_format) {
  if (!windows || grad.dim() != x.dim()) return Decline::arguments;
  if (!have_one_dtype(x, grad)) return Decline::dtype;
  const size_t axes = windows->extents.size();
  const Pooling& op = windows->op;
  // Where every pixel has a window, both sides add one gradient at a time.
  if (!call.always() && op.mode == Mode::max && !op.stride.empty() && op.stride.back() == 1)
    return Decline::slower;
  Tensor result = call.result(x.sizes(), x.scalar_type(), pooled_format(x, axes, keeps_format));
  call.run(PoolingBackward{op.mode, op.window, op.stride, op.padding, op.dilation, op.ceil_mode,
                           op.count_padding, op.output_size},
           {batched(input(grad), axes),
            index.defined() ? std::optional(batched(input(index), axes)) : std::nullopt},
           {batched(output(result), axes)});
  return result;
}

template <int kAxes>
struct Pools {
  static Result<TwoTensors> max(const Call& call, const Tensor& x, IntArrayRef window,
                                IntArrayRef stride, IntArrayRef padding, IntArrayRef dilation,
                                bool ceil_mode) {
    return pool(call, x,
                sliding_windows(x, kAxes, Mode::max, window, stride, padding, dilation, ceil_mode),
                true);
  }

  static Result<Tensor> max_gradient(const Call& call, const Tensor& grad, const Tensor& x,
                                     IntArrayRef window, IntArrayRef stride, IntArrayRef padding,
                                     IntArrayRef dilation, bool ceil_mode, const Tensor& index) {
    return unpool(
        call, grad, x, index,
        sliding_windows(x, kAxes, Mode::max, window, stride, padding, dilation, ceil_mode), true);
  }

  static Result<Tensor> average(const Call& call, const Tensor& x, IntArrayRef window,
                                IntArrayRef stride, IntArrayRef padding, bool ceil_mode,
                                bool count_padding, std::optional<int64_t> divisor) {
    const auto windows = averaged(x, window, stride, padding, ceil_mode, count_padding, divisor);
    return first_of(pool(call, x, windows, kAxes == 2));
  }

  static Result<Tensor> average_gradient(const Call& call, const Tensor& grad, const Tensor& x,
                                         IntArrayRef window, IntArrayRef stride,
                                         IntArrayRef padding, bool ceil_mode, bool count_padding,
                                         std::optional<int64_t> divisor) {
    const auto windows = averaged(x, window, stride, padding, ceil_mode, count_padding, divisor);
    return unpool(call, grad, x, {}, windows, kAxes == 2);
  }

  static Result<TwoTensors> adaptive_max(const Call& call, const Tensor& x, IntArrayRef size) {
    return pool(call, x, adaptive_windows(x, kAxes, Mode::max, size), kAxes == 2);
  }

  static Result<Tensor> adaptive_max_gradient(const Call& call, const Tensor& grad, const Tensor& x,
                                              const Tensor& index) {
    return unpool(call, grad, x, index, adapted_to(grad, x, Mode::max), kAxes == 2);
  }

  static Result<Tensor> adaptive_average(const Call& call, const Tensor& x, IntArrayRef size) {
    return first_of(pool(call, x, adaptive_windows(x, kAxes, Mode::average, size), kAxes == 2));
  }

  static Result<Tensor> adaptive_average_gradient(const Call& call, const Tensor& grad,
                                                  const Tensor& x) {
    return unpool(call, grad, x, {}, adapted_to(grad, x, Mode::average), kAxes == 2);
  }

 private:
  static std::optional<Windows> averaged(const Tensor& x, IntArrayRef window, IntArrayRef stride,
                                         IntArrayRef padding, bool ceil_mode, bool count_padding,
                                         std::optional<int64_t> divisor) {
    // PyTorch's CPU kernel in three dimensions takes no 16-bit floats.
    if (divisor || (kAxes == 3 && x.is_cpu() && x.element_size() == 2)) return {};
    auto windows = sliding_windows(x, kAxes, Mode::average, window, stride, padding, 1, ceil_mode);
    if (windows) windows->op.count_padding = count_padding;
    return windows;
  }

  static std::optional<Windows> adapted_to(const Tensor& grad, const Tensor& x, Mode mode) {
    if (grad.dim() < kAxes) return {};
    return adaptive_windows(x, kAxes, mode, grad.sizes().slice(grad.dim() - kAxes));
  }
};

}  // namespace

void add_routes(Table& table) {
  constexpr Rule kRule = rules::kPooling;
  table.add<Pools<2>::max, ops::max_pool2d_with_indices, ops::max_pool2d_with_indices_out>(kRule);
  table.add<Pools<2>::max_gradient, ops::max_pool2d_with_indices_backward>(kRule);
  table.add<Pools<2>::average, ops::avg_pool2d, ops::avg_pool2d_out>(kRule);
  table.add<Pools<2>::average_gradient, ops::avg_pool2d_backward>(kRule);
  table.add<Pools<2>::adaptive_max, ops::adaptive_max_pool2d, ops::adaptive_max_pool2d_out>(kRule);
  table.add<Pools<2>::adaptive_max_gradient, ops::adaptive_max_pool2d_backward>(kRule);
  table.add<Pools<2>::adaptive_average, ops::_adaptive_avg_pool2d>(kRule);
  table.add<Pools<2>::adaptive_average_gradient, ops::_adaptive_avg_pool2d_backward>(kRule);
  table.add<Pools<3>::max, ops::max_pool3d_with_indices, ops::max_pool3d_with_indices_out>(kRule);
  table.add<Pools<3>::max_gradient, ops::max_pool3d_with_indices_backward>(kRule);
  table.add<Pools<3>::average, ops::avg_pool3d, ops::avg_pool3d_out>(kRule);
  table.add<Pools<3>::average_gradient, ops::avg_pool3d_backward>(kRule);
  table.add<Pools<3>::adaptive_max, ops::adaptive_max_pool3d, ops::adaptive_max_pool3d_out>(kRule);
  table.add<Pools<3>::adaptive_max_gradient, ops::adaptive_max_pool3d_backward>(kRule);
  table.add<Pools<3>::adaptive_average, ops::_adaptive_avg_pool3d>(kRule);
  table.add<Pools<3>::adaptive_average_gradient, ops::_adaptive_avg_pool3d_backward>(kRule);
}

}  // namespace tenon::shim::pooling
