#include "common/plans/index_rule.h"
#include "x86/engines/winograd/transforms.h"
#include "x86/engines/winograd/winograd.h"

HWY_BEFORE_NAMESPACE();
namespace tenon::detail::x86::HWY_NAMESPACE {

const char* unsuited_to_winograd(const Convolving& problem, const Device& device) {
  if (!device.info.allow_winograd) return "the handle lacks allow_winograd";
  const ConvolutionForm form(problem);
  const Shape& weight = form.weight().shape();
  if (weight.size() != 4 || weight[2] != 3 || weight[3] != 3) return "the window is not 3 x 3";
  if (form.sliding.stride != Dims{1, 1} || form.sliding.dilation != Dims{1, 1})
    return "the window has a stride or a dilation";
  if (form.sliding.groups > 1) return "there are groups";
  if (problem.dtype() == DType::f64) return "it computes in f32, and the data is f64";
  return problem.is_empty() ? "a tensor is empty" : nullptr;
}

int best_patch_side(const Convolving& problem) {
  const ConvolutionForm form(problem);
  const Shape& image = (form.direction == Direction::data ? form.src() : form.dst()).shape();
  const auto filters = static_cast<double>(form.weight().shape()[0]);
  const auto channels = static_cast<double>(form.weight().shape()[1]);
  const auto patches = [&](int64_t side) {
    return static_cast<double>(image[0] * ceil_div(image[2], side) * ceil_div(image[3], side));
  };
  // In multiplications. Mapping a channel of a patch takes about 12 for each point, and a
  // filter 16.
  const auto cost = [&](int side) {
    // A tile of one vector takes nearly as long as one of two.
    constexpr double kStep = 2 * kLanes<float>;
    const auto padded = [](double count) { return std::ceil(count / kStep) * kStep; };
    const double products = form.direction == Direction::forward ? padded(filters) * channels
                                                                 : filters * padded(channels);
    return (side + 2) * (side + 2) *
           (patches(side) * (products + 12 * (padded(filters) + padded(channels))) + 16 * products);
  };
  const int side = cost(4) <= cost(2) ? 4 : 2;
  return cost(side) < 9 * patches(1) * filters * channels ? side : 0;
}

template <int kSide>
Patches<kSide>::Patches(const Convolving& problem) : ConvolutionForm(problem) {
  adopt_channels_last(problem, DType::f32);
  const auto image_of = [](const TensorLayout& layout) {
    return Image{layout.shape()[1], layout.shape()[2], layout.shape()[3]};
  };
  const bool is_reversed = direction == Direction::data;
  input = image_of(is_reversed ? dst() : src());
  output = image_of(is_reversed ? src() : dst());
  input.top = is_reversed ? sliding.before[0] - 2 : -sliding.before[0];
  input.left = is_reversed ? sliding.before[1] - 2 : -sliding.before[1];
  down = ceil_div(output.height, kSide);
  across = ceil_div(output.width, kSide);
  total = dst().shape()[0] * down * across;
}

template <int kSide>
template <bool kIsInput>
HWY_FLATTEN void Patches<kSide>::to_points(const float* image, const float* zeros,
                                           int64_t first_patch, int64_t patches, int64_t first,
                                           int64_t count, const PointMatrices points) const {
  constexpr int64_t kRead = kIsInput ? kSpan : kSide;
  const Image shape = kIsInput ? input : output;
  for (int64_t patch = 0; patch < patches; ++patch) {
    const Corner corner = corner_of(first_patch + patch);
    std::array<std::array<const float*, kRead>, kRead> pixels;
    for (int64_t i = 0; i < kRead; ++i) {
      const int64_t y = shape.top + corner.y + i;
      for (int64_t j = 0; j < kRead; ++j) {
        const int64_t x = shape.left + corner.x + j;
        const int64_t pixel = (corner.sample * shape.height + y) * shape.width + x;
        pixels[i][j] = is_inside(y, shape.height) && is_inside(x, shape.width)
                           ? image + pixel * shape.channels + first
                           : zeros;
      }
    }
    float* const row = points.first.row(patch);
    const int64_t to_next_patch = kSide * shape.channels * int64_t{sizeof(float)};
    for_lanes(count, [&](auto at) {
      const auto read = [&](size_t i, size_t j) {
        prefetch(pixels[i][j] + at.i, to_next_patch);
        return load(pixels[i][j], at);
      };
      const auto write = [&](size_t i, size_t j, Floats x) {
        store(row + (i * kSpan + j) * points.apart, Whole{at.i}, x);
      };
      if constexpr (kIsInput) {
        transform_square(Transforms<kSide>::input, read, write);
      } else {
        transform_square(Transforms<kSide>::spread, read, write);
      }
    });
  }
}

template class Patches<2>;
template void Patches<2>::to_points<true>(const float*, const float*, int64_t, int64_t, int64_t,
                                          int64_t, PointMatrices) const;
template void Patches<2>::to_points<false>(const float*, const float*, int64_t, int64_t, int64_t,
                                           int64_t, PointMatrices) const;
template class Patches<4>;
template void Patches<4>::to_points<true>(const float*, const float*, int64_t, int64_t, int64_t,
                                          int64_t, PointMatrices) const;
template void Patches<4>::to_points<false>(const float*, const float*, int64_t, int64_t, int64_t,
                                           int64_t, PointMatrices) const;

}  // namespace tenon::detail::x86::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
