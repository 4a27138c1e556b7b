#include "common/math/sampling.h"
#include "common/plans/spatial.h"
#include "cuda/device/divider.cuh"
#include "cuda/engines/sampler/blend.cuh"
#include "cuda/engines/sampler/sampler.h"

namespace tenon::detail::cuda {
namespace {

/// One point of a Sampling. `flat` counts through all the sets.
struct SampledPoint {
  int64_t flat, image, group, index;
};

/// The taps of a point, in batches whose loads are in flight together.
template <class W, int kSide>
struct PointTaps {
  static constexpr int kCount = kSide * kSide;
  static constexpr int kBatch = std::min(kCount, kInFlight);
  static constexpr int kBatches = kCount / kBatch;

  scalar::AxisTaps<W, kSide> x, y;
  W factor;
  PixelTap<W> batches[kBatches][kBatch];
};

/// The points of a Sampling, as a kernel finds them.
template <class W>
class SampledPoints {
 public:
  explicit SampledPoints(const Sampling& job)
      : x_(job.rule_for<W>(job.width)),
        y_(job.rule_for<W>(job.height)),
        coordinates_(job.coordinates),
        factors_(job.factors),
        width_(static_cast<int32_t>(job.width)),
        points_(job.points),
        groups_(job.groups),
        has_origins_(job.origins.has_value()) {
    if (!job.origins) return;
    origins_ = *job.origins;
    tap_columns_ = Divider<uint32_t>(origins_.x.taps);
    tap_rows_ = Divider<uint32_t>(origins_.y.taps);
    columns_ = Divider<uint32_t>(origins_.columns);
  }

  __device__ bool has_y_first() const { return has_origins_; }

  __device__ SampledPoint operator[](int64_t flat) const {
    auto image = static_cast<uint64_t>(flat);
    const auto index = static_cast<int64_t>(points_.split(image));
    const auto group = static_cast<int64_t>(groups_.split(image));
    return {flat, static_cast<int64_t>(image), group, index};
  }

  template <int kSide>
  __device__ PointTaps<W, kSide> taps_of(const SampledPoint& point) const {
    using Taps = PointTaps<W, kSide>;
    const auto [x, y] = coordinates_of(point);
    Taps taps{scalar::axis_taps<kSide>(x_, x),
              scalar::axis_taps<kSide>(y_, y),
              factors_.get<W>(point.flat, 1),
              {}};
#pragma unroll
    for (int k = 0; k < Taps::kCount; ++k) {
      const auto row = static_cast<int32_t>(taps.y.pixels[k / kSide]);
      const auto column = static_cast<int32_t>(taps.x.pixels[k % kSide]);
      taps.batches[k / Taps::kBatch][k % Taps::kBatch] = {
          (row | column) < 0 ? kNoPixel : row * width_ + column,
          taps.y.weights[k / kSide] * taps.factor * taps.x.weights[k % kSide]};
    }
    return taps;
  }

 private:
  struct Coordinates {
    W x, y;
  };

  __device__ Coordinates coordinates_of(const SampledPoint& point) const {
    const W first = coordinates_.get<W>(2 * point.flat);
    const W second = coordinates_.get<W>(2 * point.flat + 1);
    if (!has_origins_) return {first, second};
    auto row = static_cast<uint32_t>(point.index);
    const uint32_t tap_column = tap_columns_.split(row);
    const uint32_t tap_row = tap_rows_.split(row);
    const uint32_t column = columns_.split(row);
    return {second + static_cast<W>(origins_.x.pixel(column, tap_column)),
            first + static_cast<W>(origins_.y.pixel(row, tap_row))};
  }

  AxisRule<W> x_, y_;
  ConstArray coordinates_, factors_;
  int32_t width_;
  Divider<uint64_t> points_, groups_;
  bool has_origins_;
  WindowOrigins origins_{};
  Divider<uint32_t> tap_columns_, tap_rows_, columns_;
};

/// The strides of the image or of the values. `pitch` is from one pixel or point to the next.
struct SampledStrides {
  int64_t image, group, channel;
  int32_t pitch;

  SampledStrides(const Sampling& job, int64_t length)
      : image(job.all_channels() * length),
        group(job.channels_last ? job.channels : job.channels * length),
        channel(job.channels_last ? 1 : length),
        pitch(job.channels_last ? static_cast<int32_t>(job.all_channels()) : 1) {}

  __device__ int64_t of_set(const SampledPoint& point) const {
    return point.image * image + point.group * group;
  }
};

/// How threads share the points and the channels. A task is one thread of one team, for one slice.
struct SamplingTasks {
  SampledStrides of_image, of_values;
  DType dtype;
  int team_bits;
  Divider<uint64_t> points;  // Of all the sets.
  int64_t channels, slice;
  int64_t count;

  __device__ int team() const { return 1 << team_bits; }
};

/// `in_slices` allows them. Without slices, planes that have few points get larger teams.
SamplingTasks tasks_for(const CudaDevice& gpu, const Sampling& job, int lanes, bool in_slices) {
  const int64_t points = job.sets() * job.points;
  const int64_t packs = job.channels / lanes;
  // The threads for each point that would fill the device, but leave each a few channels.
  const int64_t wanted =
      std::min(ceil_div(int64_t{2048} * gpu.limits().multiprocessors, points), ceil_div(packs, 4));
  const int64_t sharing = job.channels_last ? std::max(packs / 2, wanted) : in_slices ? 1 : wanted;
  const int team = power_of_two_for(sharing, kWarp);
  const int64_t slice = in_slices && !job.channels_last ? ceil_div(packs, wanted) : job.channels;
  return {.of_image = {job, job.pixels()},
          .of_values = {job, job.points},
          .dtype = job.dtype,
          .team_bits = std::countr_zero(static_cast<unsigned>(team)),
          .points = Divider<uint64_t>(points),
          .channels = job.channels,
          .slice = slice,
          .count = points * team * ceil_div(job.channels, slice)};
}

template <class F, int kSide>
__global__ void __launch_bounds__(kThreads, kSide < 4 ? 4 : 2)
    sample_points_kernel(const __grid_constant__ SampledPoints<typename F::W> points,
                         const __grid_constant__ SamplingTasks tasks,
                         const typename F::Element* __restrict__ image,
                         typename F::Element* __restrict__ values) {
  for (int64_t task = thread_in_grid(); task < tasks.count; task += grid_threads()) {
    auto slice = static_cast<uint64_t>(task >> tasks.team_bits);
    const SampledPoint point = points[static_cast<int64_t>(tasks.points.split(slice))];
    const auto taps = points.template taps_of<kSide>(point);
    const int64_t first = static_cast<int64_t>(slice) * tasks.slice;
    const auto end = static_cast<int>(std::min(first + tasks.slice, tasks.channels));
    const int step = tasks.team() * F::kLanes;
    auto c = static_cast<int>(first + (task & (tasks.team() - 1)) * F::kLanes);
    int64_t from = tasks.of_image.of_set(point) + c * tasks.of_image.channel;
    int64_t to = tasks.of_values.of_set(point) + point.index * tasks.of_values.pitch +
                 c * tasks.of_values.channel;
#pragma unroll 1
    for (; c < end; c += step) {
      const TappedImage<F> tapped{image + from, tasks.of_image.pitch, tasks.dtype};
      auto sums = splat<F::kLanes>(typename F::W{-0.0});
#pragma unroll
      for (const auto& batch : taps.batches) tapped.blend(batch, sums);
      F::store(values + to, tasks.dtype, sums);
      from += step * tasks.of_image.channel;
      to += step * tasks.of_values.channel;
    }
  }
}

template <class F, int kSide>
__global__ void __launch_bounds__(kThreads)
    differentiate_points_kernel(const __grid_constant__ SampledPoints<typename F::W> points,
                                const __grid_constant__ SamplingTasks tasks,
                                const typename F::Element* image, const typename F::Element* grads,
                                Array grad_coordinates, Array grad_factors) {
  using W = typename F::W;
  using Taps = PointTaps<W, kSide>;
  // A whole warp stays in the loop, for the shuffles. Threads past the end repeat the last point.
  for (int64_t task = thread_in_grid(); task - lane() < tasks.count; task += grid_threads()) {
    const SampledPoint point = points[std::min(task, tasks.count - 1) >> tasks.team_bits];
    const Taps taps = points.template taps_of<kSide>(point);
    const int member = lane() & (tasks.team() - 1);
    const auto* const src = image + tasks.of_image.of_set(point);
    const auto* const by =
        grads + tasks.of_values.of_set(point) + point.index * tasks.of_values.pitch;
    W dots[Taps::kCount] = {};
#pragma unroll 1
    for (int c = member * F::kLanes; c < tasks.channels; c += tasks.team() * F::kLanes) {
      const TappedImage<F> tapped{src + c * tasks.of_image.channel, tasks.of_image.pitch,
                                  tasks.dtype};
      const auto grad = F::load(by + c * tasks.of_values.channel, tasks.dtype);
#pragma unroll
      for (int i = 0; i < Taps::kBatches; ++i)
        tapped.dot(taps.batches[i], grad, dots + i * Taps::kBatch);
    }
    const scalar::PointGradient<W> own = scalar::point_gradient(taps.x, taps.y, dots, taps.factor);
    const W x = warp_sum(own.x, tasks.team());
    const W y = warp_sum(own.y, tasks.team());
    const W factor = grad_factors ? warp_sum(own.factor, tasks.team()) : 0;
    if (member != 0 || task >= tasks.count) continue;
    grad_coordinates.set(2 * point.flat, points.has_y_first() ? y : x);
    grad_coordinates.set(2 * point.flat + 1, points.has_y_first() ? x : y);
    grad_factors.set(point.flat, factor);
  }
}

/// A Spreader's rows are the groups of channels of the points, and of the pixels.
struct SpreadRows {
  int64_t points, pixels, groups;

  __device__ int64_t of(const SampledPoint& point, int64_t length, int64_t i) const {
    return (point.image * length + i) * groups + point.group;
  }
};

template <class W, int kSide>
__global__ void __launch_bounds__(kThreads, 2)
    list_taps_kernel(const __grid_constant__ SampledPoints<W> points, SpreadRows rows,
                     TapList list) {
  using Taps = PointTaps<W, kSide>;
  for (int64_t flat = thread_in_grid(); flat < list.points; flat += grid_threads()) {
    const SampledPoint point = points[flat];
    const Taps taps = points.template taps_of<kSide>(point);
#pragma unroll
    for (int k = 0; k < Taps::kCount; ++k) {
      const PixelTap<W> tap = taps.batches[k / Taps::kBatch][k % Taps::kBatch];
      list.set(rows.of(point, rows.points, point.index), k,
               tap.pixel < 0 ? kNoPixel : rows.of(point, rows.pixels, tap.pixel), tap.weight);
    }
  }
}

/// Calls `f(ChannelFormat, side)` for reading the image beside `values`.
template <class F>
void visit_sampling(const Sampling& job, const void* values, const F& f) {
  const uint64_t bits =
      address_of(job.image.data) | address_of(values) | job.channels * size_of(job.dtype);
  visit_channel_format(job.dtype, job.channels_last && widest_unit(bits) == 16, [&](auto format) {
    visit_side(job.side(), [&](auto side) { f(format, side); });
  });
}

void sample_points(const CudaDevice& gpu, const Sampling& job) {
  visit_sampling(
      job, job.values->data, [&]<class F, int kSide>(F, std::integral_constant<int, kSide>) {
        using T = typename F::Element;
        const SamplingTasks tasks = tasks_for(gpu, job, F::kLanes, /*in_slices=*/true);
        launch(gpu, sample_points_kernel<F, kSide>, grid_for(gpu, tasks.count),
               SampledPoints<typename F::W>(job), tasks, job.image.as<T>(), job.values->as<T>());
      });
}

void differentiate_points(const CudaDevice& gpu, const Sampling& job) {
  visit_sampling(
      job, job.grad_values.data, [&]<class F, int kSide>(F, std::integral_constant<int, kSide>) {
        if constexpr (kSide > 1) {
          using T = typename F::Element;
          const SamplingTasks tasks = tasks_for(gpu, job, F::kLanes, /*in_slices=*/false);
          launch(gpu, differentiate_points_kernel<F, kSide>, grid_for(gpu, tasks.count),
                 SampledPoints<typename F::W>(job), tasks, job.image.as<T>(),
                 job.grad_values.as<T>(), job.grad_coordinates, job.grad_factors);
        }
      });
}

}  // namespace

const char* Sampler::declines(const Sampling& job) {
  if (!job.has_values()) return nullptr;
  if (const char* const reason = Sampling::declines(job)) return reason;
  if (!fits_32_bits(2 * job.all_channels())) return "an image has 2^30 channels or more";
  if (!job.grad_image && !job.origins) return nullptr;
  return RadixSort::declines(std::min(job.sets() * job.points, int64_t{1} << 31) * job.taps());
}

Sampler::Sampler(const Sampling& job, const Device& device, Arena& arena)
    : job_(job), gpu_(gpu_of(device)) {
  if (!job.grad_image || !job.has_values()) return;
  spreader_.emplace(Spreader::Sizes{job.sets() * job.points, job.taps(), job.sets() * job.pixels(),
                                    job.channels, job.dtype},
                    gpu_, arena);
  if (job.channels_last) return;
  value_rows_ = arena.take(channels_last(job.grad_values.layout.shape(), job.dtype));
  sum_rows_ = arena.take(channels_last(job.grad_image->layout.shape(), job.dtype));
}

void Sampler::run() {
  if (job_.values && job_.has_values()) sample_points(gpu_, job_);
  if (job_.differentiates_points()) {
    differentiate_points(gpu_, job_);
  } else {
    if (job_.grad_coordinates) gpu_.clear(*job_.grad_coordinates);
    if (job_.grad_factors) gpu_.clear(*job_.grad_factors);
  }
  if (spreader_) return spread();
  if (job_.grad_image && !job_.adds) gpu_.clear(*job_.grad_image);
}

void Sampler::spread() {
  const TapList list = spreader_->list();
  visit_wide(job_.dtype, [&]<class W>(W) {
    visit_side(job_.side(), [&]<int kSide>(std::integral_constant<int, kSide>) {
      launch(gpu_, list_taps_kernel<W, kSide>, grid_for(gpu_, list.points), SampledPoints<W>(job_),
             {job_.points, job_.pixels(), job_.groups}, list);
    });
  });
  if (job_.channels_last)
    return spreader_->run(job_.grad_values.data, job_.grad_image->data, job_.adds);
  gpu_.repack(job_.grad_values, value_rows_);
  spreader_->run(value_rows_.data, sum_rows_.data);
  gpu_.repack(sum_rows_, *job_.grad_image);
}

}  // namespace tenon::detail::cuda
