#include "x86/engines/map/map.h"
#include "x86/engines/winograd/transforms.h"
#include "x86/engines/winograd/winograd.h"
#include "x86/simd/math.h"

HWY_BEFORE_NAMESPACE();
namespace tenon::detail::x86::HWY_NAMESPACE {
namespace {

constexpr int64_t kFilterPanel = kPanel<float>;
/// The channels of the filters that are mapped to points at once.
constexpr int64_t kFilterSlice = 64;
/// The channels that a task writes at once.
constexpr int64_t kColumnsAtOnce = std::max<int64_t>(32, kFilterPanel);

}  // namespace

template <int kSide>
WinogradConvolution<kSide>::WinogradConvolution(const Convolving& problem, const Device& device,
                                                Arena& arena)
    : device_(device),
      patches_(problem),
      handover_(problem, patches_.whole, arena),
      depth_(patches_.input.channels),
      panels_(ceil_div(patches_.output.channels, kFilterPanel)),
      shares_filters_(patches_.total > panels_ * kFilterPanel),
      height_(share_of(patches_.total, shares_filters_ ? 4 * kTileRows : 44 * kTileRows,
                       shares_filters_ ? kTileRows : 1)),
      blocks_(ceil_div(patches_.total, height_)),
      tasks_(shares_filters_ ? blocks_
                             : blocks_ * ceil_div(patches_.output.channels, kColumnsAtOnce)),
      shared_apart_(PointMatrices::apart_for(
          shares_filters_ ? depth_ * panels_ * kFilterPanel
                          : patches_.total * ceil_div(depth_, kFilterSlice) * kFilterSlice)),
      own_apart_(PointMatrices::apart_for(shares_filters_ ? height_ * pitch_for<float>(depth_)
                                                          : kFilterSlice * kColumnsAtOnce)),
      products_apart_(PointMatrices::apart_for(height_ * kColumnsAtOnce)),
      zeros_(arena.take<float>(depth_)),
      shared_(arena.take<float>(kPoints, shared_apart_)),
      rooms_(arena.take<float>(workers_for(device, tasks_, 1),
                               kPoints * (own_apart_ + products_apart_))) {}

/// Maps one panel of the filters, from channel `step` on, to points. Each channel gets a row.
template <int kSide>
HWY_FLATTEN void WinogradConvolution<kSide>::filters_to_points(const float* weight, int64_t step,
                                                               int64_t depth, int64_t column,
                                                               const PointMatrices points) const {
  const bool is_forward = patches_.direction == Direction::forward;
  const int64_t channels = patches_.weight().shape()[1];
  const int64_t columns = std::min(kFilterPanel, patches_.output.channels - column);
  constexpr int64_t kTap = kFilterSlice * kFilterPanel + kLine / sizeof(float);
  alignas(kLine) std::array<float, 9 * kTap> taps;
  for (int64_t tap = 0; tap < 9; ++tap) {
    const ConstMatrix all =
        ConstMatrix{{weight, DType::f32}, 9 * channels, 1}.from(0, tap * channels);
    pack_panels<float>((is_forward ? all.transposed() : all).from(step, column), depth, columns,
                       {&taps[(is_forward ? tap : 8 - tap) * kTap], kFilterPanel});
  }
  for (Whole at{0}; at.i < depth * kFilterPanel; at.i += kLanes<float>) {
    transform_square(
        Transforms<kSide>::filter,
        [&](size_t i, size_t j) { return load(&taps[(3 * i + j) * kTap], at); },
        [&](size_t i, size_t j, Floats x) { store(points[i * (kSide + 2) + j].data, at, x); });
  }
}

/// Maps the products back to pixels, and applies what the Handover has left to the kernel.
template <int kSide>
HWY_FLATTEN void WinogradConvolution<kSide>::write_patches(const VendorPointers& tensors,
                                                           const PointMatrices products,
                                                           int64_t first_patch, int64_t patches,
                                                           int64_t column, int64_t columns) const {
  const auto image = patches_.output;
  const auto* const bias = static_cast<const float*>(tensors.bias);
  const auto* const addend = static_cast<const float*>(tensors.addend);
  auto* const result = static_cast<float*>(tensors.result);
  const bool has_relu = patches_.whole.applies_relu;
  for (int64_t patch = 0; patch < patches; ++patch) {
    const auto corner = patches_.corner_of(first_patch + patch);
    const int64_t origin =
        ((corner.sample * image.height + corner.y) * image.width + corner.x) * image.channels +
        column;
    const float* const row = products.first.row(patch);
    for_lanes(columns, [&](auto at) {
      const Floats shift = bias != nullptr ? load(bias + column, at) : Floats();
      const auto read = [&](size_t i, size_t j) {
        return load(row + (i * (kSide + 2) + j) * products.apart, Whole{at.i});
      };
      transform_square(Transforms<kSide>::output, read, [&](int64_t i, int64_t j, Floats x) {
        if (corner.y + i >= image.height || corner.x + j >= image.width) return;
        const int64_t offset = origin + (i * image.width + j) * image.channels;
        prefetch(result + offset + at.i, kSide * image.channels * int64_t{sizeof(float)});
        x = addend != nullptr ? x + shift + load(addend + offset, at) : x + shift;
        store(result + offset, at, has_relu ? relu(x) : x);
      });
    });
  }
}

template <int kSide>
void WinogradConvolution<kSide>::run_sharing_filters(const VendorPointers& tensors) const {
  const auto filters_at = [&](int64_t column, int64_t step) {
    return PointMatrices{
        {shared_ + column * depth_ + step * kFilterPanel, kFilterPanel, depth_ * kFilterPanel},
        shared_apart_};
  };
  const int64_t slices = ceil_div(depth_, kFilterSlice);
  parallel_for(device_, panels_ * slices, 1, [&](int64_t task, int64_t /*end*/) {
    const int64_t column = task / slices * kFilterPanel;
    const int64_t step = task % slices * kFilterSlice;
    filters_to_points(static_cast<const float*>(tensors.right), step,
                      std::min(kFilterSlice, depth_ - step), column, filters_at(column, step));
  });
  parallel_work(device_, tasks_, 1, [&](int worker, int64_t task, int64_t /*end*/) {
    float* const room = rooms_ + worker * kPoints * (own_apart_ + products_apart_);
    const PointMatrices points{{room, pitch_for<float>(depth_)}, own_apart_};
    const PointMatrices products{{room + kPoints * own_apart_, kColumnsAtOnce}, products_apart_};
    const int64_t first = task * height_;
    const int64_t rows = std::min(height_, patches_.total - first);
    patches_.template to_points<true>(static_cast<const float*>(tensors.left), zeros_, first, rows,
                                      0, depth_, points);
    for (int64_t column = 0; column < patches_.output.channels; column += kColumnsAtOnce) {
      const int64_t columns = std::min(kColumnsAtOnce, patches_.output.channels - column);
      const PointMatrices filters = filters_at(column, 0);
      for (int64_t point = 0; point < kPoints; ++point)
        multiply(points[point].factors(), filters[point], products[point], {rows, depth_, columns},
                 Onto::zeros);
      write_patches(tensors, products, first, rows, column, columns);
    }
  });
}

template <int kSide>
void WinogradConvolution<kSide>::run_sharing_patches(const VendorPointers& tensors) const {
  // Each slice of the channels is a matrix of its own, which a task then reads in one sequence.
  const auto points_at = [&](int64_t patch, int64_t step) {
    return PointMatrices{{shared_ + step * patches_.total + patch * kFilterSlice, kFilterSlice},
                         shared_apart_};
  };
  parallel_for(device_, patches_.total, even_chunk(device_, patches_.total, kPoints * depth_ * 16),
               [&](int64_t begin, int64_t end) {
                 for (int64_t step = 0; step < depth_; step += kFilterSlice) {
                   patches_.template to_points<true>(
                       static_cast<const float*>(tensors.left), zeros_, begin, end - begin, step,
                       std::min(kFilterSlice, depth_ - step), points_at(begin, step));
                 }
               });
  parallel_work(device_, tasks_, 1, [&](int worker, int64_t task, int64_t /*end*/) {
    float* const room = rooms_ + worker * kPoints * (own_apart_ + products_apart_);
    const PointMatrices filters{{room, kFilterPanel, kFilterSlice * kFilterPanel}, own_apart_};
    const PointMatrices products{{room + kPoints * own_apart_, kColumnsAtOnce}, products_apart_};
    const int64_t first = task / (tasks_ / blocks_) * height_;
    const int64_t rows = std::min(height_, patches_.total - first);
    const int64_t column = task % (tasks_ / blocks_) * kColumnsAtOnce;
    const int64_t columns = std::min(kColumnsAtOnce, patches_.output.channels - column);
    for (int64_t step = 0; step < depth_; step += kFilterSlice) {
      const int64_t depth = std::min(kFilterSlice, depth_ - step);
      for (int64_t done = 0; done < columns; done += kFilterPanel) {
        filters_to_points(static_cast<const float*>(tensors.right), step, depth, column + done,
                          {{room + done * kFilterSlice, kFilterPanel}, own_apart_});
      }
      const PointMatrices points = points_at(first, step);
      for (int64_t point = 0; point < kPoints; ++point) {
        multiply(points[point].factors(), filters[point], products[point], {rows, depth, columns},
                 step == 0 ? Onto::zeros : Onto::sums);
      }
    }
    write_patches(tensors, products, first, rows, column, columns);
  });
}

template <int kSide>
void WinogradConvolution<kSide>::run() const {
  handover_.run(device_, map, [&] {
    std::fill_n(zeros_, depth_, 0);
    shares_filters_ ? run_sharing_filters(handover_.pointers())
                    : run_sharing_patches(handover_.pointers());
  });
}

template class WinogradConvolution<2>;
template class WinogradConvolution<4>;

}  // namespace tenon::detail::x86::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
