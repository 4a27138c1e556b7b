#include "differential/cases.h"

#include <cmath>

#include "common/plans/spatial.h"
#include "tenon/checker/random.h"

// The draws favour the values that models use, since oneDNN has kernels and heuristics for just
// those. They mix in values that no model uses, since those are the ones that its makers did not
// test.

namespace tenon::test::differential {
namespace {

int64_t one_of(Generator& random, std::initializer_list<int64_t> values) {
  return values.begin()[random.between(0, std::ssize(values) - 1)];
}

/// From 1 to `most`, with each order of magnitude as likely as another.
int64_t any_size(Generator& random, int64_t most) {
  return static_cast<int64_t>(std::pow(static_cast<double>(most + 1), random.unit()));
}

/// The most multiplications, and the most elements of one tensor, that a case may have. A few
/// cases are far larger than the rest, because oneDNN cuts its work by the sizes of the caches.
struct Budget {
  double products = 1e6, elements = 6e4;

  explicit Budget(Generator& random) {
    const double scale = random.chance(0.9) ? 1 : random.chance(0.94) ? 8 : 128;
    products *= scale;
    elements *= std::min(scale, 64.0);
  }
};

double volume(const Shape& shape) {
  double product = 1;
  for (const int64_t extent : shape) product *= static_cast<double>(extent);
  return product;
}

DType any_dtype(Generator& random) {
  return random.chance(0.75) ? DType::f32 : random.chance(0.75) ? DType::bf16 : DType::f16;
}

int any_threads(Generator& random) {
  return static_cast<int>(random.between(1, random.chance(0.5) ? 2 : 7));
}

int64_t any_channels(Generator& random) {
  if (random.chance(0.35)) return any_size(random, 200);
  return one_of(random, {1, 2, 3, 4, 8, 8, 12, 16, 16, 24, 32, 32, 48, 64, 64, 96, 128, 256, 512});
}

/// How a window slides along one spatial axis.
struct Axis {
  int64_t side = 1, taps = 1, stride = 1, dilation = 1, before = 0, after = 0;

  int64_t reach() const { return (taps - 1) * dilation + 1; }
  int64_t least_side() const { return std::max<int64_t>(reach() - before - after, 1); }
  int64_t positions() const { return (before + side + after - reach()) / stride + 1; }
};

Axis any_axis(Generator& random, int axes, bool is_pointwise) {
  Axis axis;
  if (!is_pointwise) {
    axis.taps = random.chance(0.7) ? one_of(random, {1, 2, 3, 3, 3, 4, 5, 7})
                                   : any_size(random, std::array{1024, 31, 9}[axes - 1]);
  }
  if (random.chance(0.5)) axis.stride = random.chance(0.6) ? 2 : 1 + any_size(random, 16);
  if (random.chance(is_pointwise ? 0.05 : 0.3))
    axis.dilation = 1 + any_size(random, std::array{127, 35, 5}[axes - 1]);
  // Steps as long as the contract allows overflow a kernel's 32-bit offsets.
  if (random.chance(0.01)) {
    axis.stride = any_size(random, 1 << 28);
    axis.dilation = any_size(random, (1 << 28) / axis.taps);
  }
  const int64_t full = axis.reach() - 1;
  switch (random.between(0, is_pointwise ? 29 : 9)) {
    case 0: axis.before = full; break;  // As in a causal convolution.
    case 1: axis.before = axis.after = random.between(0, full); break;
    case 2: axis.before = axis.after = random.between(0, full + 24 / axes); break;
    case 3:
      axis.before = random.between(0, full + 2);
      axis.after = random.between(0, full + 2);
      break;
    case 4:
    case 5:
    case 6:
    case 7:  // The result is as large as the image.
      axis.before = full / 2;
      axis.after = full - axis.before;
      break;
    default: break;
  }
  const int64_t longest = random.chance(0.15) ? 4096 : std::array{4096, 256, 40}[axes - 1];
  axis.side = axis.least_side() - 1 + any_size(random, longest);
  return axis;
}

/// A layer's extents, while they are being fitted to a budget.
struct Sketch {
  int64_t batch, groups, channels, filters;  // The last two are those of one group.
  std::vector<Axis> axes;

  bool fits(const Budget& budget) const {
    Shape src = {batch, groups, channels};
    Shape weight = {groups, filters, channels};
    Shape pixels = {batch};
    for (const Axis& axis : axes) {
      src.push_back(axis.side);
      weight.push_back(axis.taps);
      pixels.push_back(axis.positions());
    }
    const double dst = volume(pixels) * volume({groups, filters});
    return std::max({volume(src), volume(weight), dst}) <= budget.elements &&
           volume(pixels) * volume(weight) <= budget.products;
  }

  /// Halves one extent.
  void shrink(Generator& random) {
    const auto halve = [](int64_t& extent, int64_t least) { extent = std::max(extent / 2, least); };
    Axis& axis = axes[random.between(0, std::ssize(axes) - 1)];
    if (random.chance(0.5)) return halve(axis.side, axis.least_side());
    if (random.chance(0.6)) return halve(batch, 1);
    halve(random.chance(0.2) ? groups : random.chance(0.5) ? channels : filters, 1);
  }
};

Sketch any_sketch(Generator& random) {
  Sketch sketch{any_size(random, 40), 1, any_channels(random), any_channels(random), {}};
  if (random.chance(0.15)) {  // Depthwise.
    sketch.groups = std::exchange(sketch.channels, 1);
    sketch.filters = random.chance(0.8) ? 1 : random.between(2, 4);
  } else if (random.chance(0.25)) {
    sketch.groups = 1 + any_size(random, 31);
    if (random.chance(0.4)) sketch.channels = sketch.filters = one_of(random, {2, 4, 8, 16, 32});
  }
  if (random.chance(0.1)) {  // The window of Winograd's method, and of most depthwise layers.
    for (int axis = 0; axis < 2; ++axis) {
      sketch.axes.push_back({.side = 2 + any_size(random, 64),
                             .taps = 3,
                             .before = random.between(0, 3),
                             .after = random.between(0, 3)});
    }
    return sketch;
  }
  const auto axes = static_cast<int>(one_of(random, {1, 1, 1, 2, 2, 2, 2, 2, 3, 3}));
  const bool is_pointwise = random.chance(0.2);
  const bool is_square = random.chance(0.5);
  sketch.axes.push_back(any_axis(random, axes, is_pointwise));
  while (std::ssize(sketch.axes) < axes)
    sketch.axes.push_back(is_square ? sketch.axes[0] : any_axis(random, axes, is_pointwise));
  return sketch;
}

Layer any_layer(Generator& random) {
  const Budget budget(random);
  Sketch sketch = any_sketch(random);
  for (int attempt = 1; !sketch.fits(budget); ++attempt) {
    sketch.shrink(random);
    if (attempt % 32 == 0) sketch = any_sketch(random);  // Its window alone may be too large.
  }
  Layer layer{{sketch.batch, sketch.groups * sketch.channels},
              {sketch.groups * sketch.filters, sketch.channels},
              {.groups = sketch.groups},
              any_threads(random),
              random.chance(0.5),
              any_dtype(random)};
  for (const Axis& axis : sketch.axes) {
    layer.src.push_back(axis.side);
    layer.weight.push_back(axis.taps);
    layer.param.stride.push_back(axis.stride);
    layer.param.dilation.push_back(axis.dilation);
    layer.param.padding.push_back(axis.before);
  }
  for (const Axis& axis : sketch.axes) layer.param.padding.push_back(axis.after);
  return layer;
}

Case any_convolution(Generator& random) {
  Case call = any_layer(random).cases()[random.between(0, 2)];
  if (!std::holds_alternative<ConvolutionBackwardFilter>(call.op) && random.chance(0.4))
    call.bias = TensorLayout({call.result.shape()[1]}, DType::f32);
  return call;
}

/// A batch of matrices, which may be transposed, and may be cut out of wider or taller ones.
TensorLayout any_matrices(Generator& random, const Shape& shape, DType dtype) {
  const bool is_transposed = random.chance(0.35);
  const Shape stored = is_transposed ? Shape{shape[0], shape[2], shape[1]} : shape;
  const auto axis = static_cast<int>(random.between(1, 2));
  const int64_t spare = random.chance(0.25) ? any_size(random, 64) : 0;
  TensorLayout whole(stored.with(axis, stored[axis] + spare), dtype);
  // Attention's heads lie between the rows and the columns.
  if (random.chance(0.15)) {
    const Shape& extents = whole.shape();
    whole = TensorLayout({extents[1], extents[0], extents[2]}, dtype).permute({1, 0, 2});
  }
  const TensorLayout part = whole.slice(axis, 0, stored[axis]).layout;
  return is_transposed ? part.permute({0, 2, 1}) : part;
}

Case any_product(Generator& random) {
  const Budget budget(random);
  const auto any_extent = [&] {
    return random.chance(0.6) ? any_size(random, 4096) : 8 * any_size(random, 256);
  };
  Shape extents = {random.chance(0.6) ? 1 : any_size(random, 64), any_extent(), any_extent(),
                   any_extent()};
  const auto fits = [&] {
    const int64_t least = std::min({extents[1], extents[2], extents[3]});
    return volume(extents) <= budget.products &&
           volume(extents) <= budget.elements * static_cast<double>(least);
  };
  while (!fits()) {
    int64_t& extent = extents[static_cast<int>(random.between(0, 3))];
    extent -= extent / 2;
  }
  const auto batch_or_one = [&] { return random.chance(0.8) ? extents[0] : 1; };
  const Shape left = {batch_or_one(), extents[1], extents[2]};
  const Shape right = {batch_or_one(), extents[2], extents[3]};
  const Shape result = {std::max(left[0], right[0]), left[1], right[2]};
  const DType dtype = any_dtype(random);
  Case call{MatrixMul{}, any_matrices(random, left, dtype), any_matrices(random, right, dtype),
            any_matrices(random, result, random.chance(0.5) ? dtype : DType::f32),
            any_threads(random)};
  if (random.chance(0.4)) call.bias = TensorLayout({result[2]}, DType::f32);
  return call;
}

}  // namespace

std::string to_string(const Case& call) {
  const std::string op = std::visit([](const auto& its) { return tenon::to_string(its); }, call.op);
  return detail::text("{} of {} and {} into {}{}{}{}, {} threads", op, call.left, call.right,
                      call.result, call.bias ? ", with a bias" : "",
                      call.has_addend ? ", with an addend" : "", call.in_place ? " in place" : "",
                      call.threads);
}

std::vector<Case> Layer::cases() const {
  const auto layout_of = [&](const Shape& shape) {
    return channels_last ? detail::channels_last(shape, dtype) : TensorLayout(shape, dtype);
  };
  const TensorLayout image = layout_of(src);
  const TensorLayout filters = layout_of(weight);
  const TensorLayout dst =
      layout_of(Handle::naive().create_operator(param).deduce_layout({image, filters}).dst.shape());
  const auto& [stride, padding, dilation, groups, relu] = param;
  return {
      {param, image, filters, dst, threads},
      {ConvolutionBackwardData{stride, padding, dilation, groups}, dst, filters, image, threads},
      {ConvolutionBackwardFilter{stride, padding, dilation, groups}, dst, image, filters, threads}};
}

Case random_case(uint64_t seed) {
  Generator random(seed);
  Case call = random.chance(0.8) ? any_convolution(random) : any_product(random);
  call.has_addend = random.chance(0.2);
  call.in_place = call.has_addend && random.chance(0.5);
  return call;
}

}  // namespace tenon::test::differential
