#pragma once

#include "common/plans/index_rule.h"
#include "cuda/device/divider.cuh"
#include "cuda/engines/tiles/job.cuh"

// The job (see job.cuh) of a convolution, which is a product for each group. A tap is one spatial
// position within a filter. In each direction, the axes and the operands of the product are:
//
//              rows                columns    depth               left       right
//   forward    pixels of dst       filters    channels and taps   src        weight
//   data       pixels of src       channels   filters and taps    grad_dst   weight
//   filter     channels and taps   filters    pixels of dst       src        grad_dst
//
// So the left operand is always the image that the window slides over, and the columns are always
// one axis of a tensor.

namespace tenon::detail::cuda::tiles {

inline constexpr int kSpatialAxes = 3;

/// A pixel or a tap: its sample or its channel, and its coordinates.
struct Site {
  int64_t outer, at[kSpatialAxes];
};

/// The last values of `dims`, one for each spatial axis that there is, after `fill` for the others.
inline std::array<int64_t, kSpatialAxes> spatial(const Dims& dims, int axes, int64_t fill) {
  std::array<int64_t, kSpatialAxes> values = {fill, fill, fill};
  for (int i = 1; i <= axes; ++i) values[kSpatialAxes - i] = dims[dims.size() - i];
  return values;
}

inline std::array<int64_t, kSpatialAxes> spatial_extents(const TensorLayout& layout) {
  return spatial(layout.shape(), layout.rank() - 2, 1);
}

/// Numbers the pixels of all samples, or the taps of all channels.
class SiteOrder {
 public:
  /// The outer axis is the slowest, unless `innermost_extent` gives its extent.
  explicit SiteOrder(const TensorLayout& layout, int64_t innermost_extent = 0)
      : outer_(std::max<int64_t>(innermost_extent, 1)), outer_is_fastest_(innermost_extent > 0) {
    for (int axis = 0; axis < kSpatialAxes; ++axis)
      axes_[axis] = Divider<uint64_t>(std::max<int64_t>(spatial_extents(layout)[axis], 1));
  }

  __device__ Site operator()(uint64_t number) const {
    Site site{};
    if (outer_is_fastest_) site.outer = static_cast<int64_t>(outer_.split(number));
#pragma unroll
    for (int axis = kSpatialAxes - 1; axis >= 0; --axis)
      site.at[axis] = static_cast<int64_t>(axes_[axis].split(number));
    site.outer += static_cast<int64_t>(number);
    return site;
  }

 private:
  Divider<uint64_t> axes_[kSpatialAxes], outer_;
  bool outer_is_fastest_;
};

/// The strides of a tensor in which one of the first two axes is that of the sites.
struct SiteStrides {
  int64_t outer = 0, other = 0;
  std::array<int64_t, kSpatialAxes> at{};

  SiteStrides() = default;
  SiteStrides(const TensorLayout& layout, int outer_axis)
      : outer(layout.strides()[outer_axis]),
        other(layout.strides()[1 - outer_axis]),
        at(spatial(layout.strides(), layout.rank() - 2, 0)) {}

  __device__ uint64_t operator()(const Site& site) const {
    uint64_t offset = static_cast<uint64_t>(site.outer) * outer;
#pragma unroll
    for (int i = 0; i < kSpatialAxes; ++i) offset += static_cast<uint64_t>(site.at[i]) * at[i];
    return offset;
  }
};

/// A convolution's tensors by their roles in the product.
struct ConvolutionRoles {
  explicit ConvolutionRoles(const Convolving& its_problem)
      : problem(its_problem),
        of_data(problem.direction == Direction::data),
        of_filter(problem.direction == Direction::filter),
        image(of_filter ? problem.right : problem.left),
        other(of_filter ? problem.left : problem.right),
        pixels(of_filter ? problem.left.layout : problem.output.layout),
        weight(of_filter ? problem.output.layout : problem.right.layout),
        filters(weight.shape()[0] / problem.sliding.groups),
        image_channels(of_data ? filters : weight.shape()[1]),
        is_channels_last(image.layout.strides()[1] == 1) {}

  ProductSizes sizes() const {
    if (problem.output.layout.empty()) return {};
    const int64_t columns = of_data ? weight.shape()[1] : filters;
    const int64_t all_pixels = pixels.numel() / pixels.shape()[1];
    const int64_t all_taps = weight.numel() / problem.sliding.groups / columns;
    return {problem.sliding.groups, of_filter ? all_taps : all_pixels, columns,
            of_filter ? all_pixels : all_taps};
  }

  SiteOrder pixel_order() const { return SiteOrder(pixels); }
  /// Channels and taps are numbered as the image has them in memory.
  SiteOrder tap_order() const { return SiteOrder(weight, is_channels_last ? image_channels : 0); }

  const Convolving& problem;
  bool of_data, of_filter;
  const ConstTensorND &image, &other;   ///< The left and the right operand.
  const TensorLayout &pixels, &weight;  ///< `pixels` has a pixel for each position of the window.
  int64_t filters, image_channels;      ///< In a group.
  bool is_channels_last;
};

/// The image, as the window sees it. A pixel and a tap together name one of its elements.
///
/// Forward, that is at `pixel * stride - before + tap * dilation`. For the gradient of the data it
/// is at `(pixel + before - tap * dilation) / stride`, if that is whole. It is whole where the
/// pixel's term and the tap's leave the same remainder. So each is divided alone, and its remainder
/// is added in as a multiple of `far`. Equal remainders cancel, and others put the element outside.
class WindowOperand {
 public:
  struct alignas(16) Place {
    uint64_t offset;  ///< It wraps, since it may be far off while the coordinates are outside.
    int64_t at[kSpatialAxes];

    __device__ static Place nowhere() { return {0, {INT64_MIN / 2, 0, 0}}; }
  };

  ConstArray array;
  bool along_depth;

  explicit WindowOperand(const ConvolutionRoles& roles)
      : array(roles.image),
        along_depth(roles.is_channels_last != roles.of_filter),
        of_data_(roles.of_data),
        of_filter_(roles.of_filter),
        pixels_(roles.pixel_order()),
        taps_(roles.tap_order()),
        pixel_strides_(roles.image.layout, 0),
        tap_strides_(roles.image.layout, 1),
        group_stride_(roles.image_channels * tap_strides_.outer) {
    const Sliding& sliding = roles.problem.sliding;
    const int given = sliding.stride.size();
    for (int i = 0; i < kSpatialAxes; ++i) {
      Axis& axis = axes_[i];
      axis.extent = spatial_extents(roles.image.layout)[i];
      axis.stride = spatial(sliding.stride, given, 1)[i];
      axis.dilation = spatial(sliding.dilation, given, 1)[i];
      axis.before = spatial(sliding.before, given, 0)[i];
      axis.by_stride = Divider<uint64_t>(axis.stride);
      const int64_t reach = (spatial_extents(roles.weight)[i] - 1) * axis.dilation;
      const int64_t padded = spatial_extents(roles.pixels)[i] + axis.before;
      axis.far = std::max(axis.extent + reach / axis.stride, padded / axis.stride + 1);
    }
  }

  __device__ int64_t origin(int64_t group) const { return group * group_stride_; }
  __device__ Place line(int64_t i) const { return of_filter_ ? tap(i) : pixel(i); }
  __device__ Place step(int64_t k) const { return of_filter_ ? pixel(k) : tap(k); }

  __device__ bool has(const Place& a, const Place& b) const {
    bool inside = true;
#pragma unroll
    for (int i = 0; i < kSpatialAxes; ++i) inside &= is_inside(a.at[i] + b.at[i], axes_[i].extent);
    return inside;
  }

 private:
  struct Axis {
    int64_t extent, stride, dilation, before, far;
    Divider<uint64_t> by_stride;

    __device__ int64_t divide(uint64_t term) const {
      const uint64_t remainder = by_stride.split(term);
      return static_cast<int64_t>(term + remainder * far);
    }
  };

  __device__ Place pixel(int64_t number) const {
    Site site = pixels_(number);
#pragma unroll
    for (int i = 0; i < kSpatialAxes; ++i) {
      const Axis& axis = axes_[i];
      site.at[i] =
          of_data_ ? axis.divide(site.at[i] + axis.before) : site.at[i] * axis.stride - axis.before;
    }
    return {pixel_strides_(site), {site.at[0], site.at[1], site.at[2]}};
  }

  __device__ Place tap(int64_t number) const {
    Site site = taps_(number);
#pragma unroll
    for (int i = 0; i < kSpatialAxes; ++i) {
      site.at[i] *= axes_[i].dilation;
      if (of_data_) site.at[i] = -axes_[i].divide(site.at[i]);
    }
    return {tap_strides_(site), {site.at[0], site.at[1], site.at[2]}};
  }

  bool of_data_, of_filter_;
  SiteOrder pixels_, taps_;
  SiteStrides pixel_strides_, tap_strides_;
  int64_t group_stride_;
  Axis axes_[kSpatialAxes];
};

/// The weight or grad_dst. Its steps are sites, and its lines are the other of its first two axes.
struct SiteOperand : UnpaddedOperand {
  ConstArray array;
  SiteOrder order;
  SiteStrides strides;
  int64_t group_stride;
  bool along_depth;

  explicit SiteOperand(const ConvolutionRoles& roles)
      : array(roles.other),
        order(roles.of_filter ? roles.pixel_order() : roles.tap_order()),
        strides(roles.other.layout, roles.of_data || roles.of_filter ? 0 : 1),
        group_stride(roles.filters * (roles.of_data ? strides.outer : strides.other)),
        along_depth(strides.other != 1) {}

  __device__ int64_t origin(int64_t group) const { return group * group_stride; }
  __device__ Offset line(int64_t j) const { return {static_cast<uint64_t>(j * strides.other)}; }
  __device__ Offset step(int64_t k) const { return {strides(order(k))}; }
};

struct ConvolutionJob {
  WindowOperand left;
  SiteOperand right;
  SiteOrder rows;
  SiteStrides of_addend, of_dst;
  Epilogue first;
  int64_t columns;

  explicit ConvolutionJob(const ConvolutionRoles& roles)
      : left(roles),
        right(roles),
        rows(roles.of_filter ? roles.tap_order() : roles.pixel_order()),
        columns(roles.sizes().columns) {
    const Convolving& problem = roles.problem;
    const int outer_axis = roles.of_filter ? 1 : 0;
    of_dst = {problem.output.layout, outer_axis};
    first.dst = {problem.output, 0, of_dst.other};
    first.activation = problem.activation;
    if (problem.bias) first.bias = {*problem.bias, 0, problem.bias->layout.strides()[0]};
    if (!problem.addend) return;
    of_addend = {problem.addend->layout, outer_axis};
    first.addend = {*problem.addend, 0, of_addend.other};
  }

  __device__ Epilogue epilogue(int64_t group) const {
    const int64_t column = group * columns;
    return {first.bias.from(0, column), first.addend.from(0, column), first.dst.from(0, column),
            first.activation};
  }

  __device__ Epilogue at_row(Epilogue epilogue, int64_t i) const {
    const Site site = rows(i);
    epilogue.addend.origin += static_cast<int64_t>(of_addend(site));
    epilogue.dst.origin += static_cast<int64_t>(of_dst(site));
    return epilogue;
  }
};

}  // namespace tenon::detail::cuda::tiles
