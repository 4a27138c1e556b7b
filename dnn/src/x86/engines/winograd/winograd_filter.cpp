#include "x86/engines/map/map.h"
#include "x86/engines/tiles/partial_sums.h"
#include "x86/engines/winograd/transforms.h"
#include "x86/engines/winograd/winograd.h"

HWY_BEFORE_NAMESPACE();
namespace tenon::detail::x86::HWY_NAMESPACE {

template <int kSide>
WinogradFilter<kSide>::WinogradFilter(const Convolving& problem, const Device& device, Arena& arena)
    : device_(device),
      patches_(problem),
      handover_(problem, patches_.whole, arena),
      height_(share_of(patches_.output.channels, 128, 1)),
      width_(share_of(patches_.input.channels, 128, kPanel<float>)),
      down_(ceil_div(patches_.output.channels, height_)),
      across_(ceil_div(patches_.input.channels, width_)),
      part_(ceil_div(patches_.total,
                     std::clamp<int64_t>(patches_.total / 96, 1, ceil_div(32, down_ * across_)))),
      parts_(ceil_div(patches_.total, part_)),
      slice_(share_of(part_, 128, 1)),
      gradients_apart_(PointMatrices::apart_for(slice_ * pitch_for<float>(height_))),
      inputs_apart_(PointMatrices::apart_for(slice_ * width_)),
      sums_apart_(PointMatrices::apart_for(height_ * width_)),
      zeros_(arena.take<float>(std::max(height_, width_))),
      rooms_(arena.take<float>(workers_for(device, parts_ * down_ * across_, 1),
                               kPoints * (gradients_apart_ + inputs_apart_ + sums_apart_))),
      partials_(arena.take<float>(parts_ > 1 ? parts_ : 0, patches_.weight().numel())) {}

template <int kSide>
HWY_FLATTEN void WinogradFilter<kSide>::run_task(int64_t task, const VendorPointers& tensors,
                                                 float* room) const {
  const int64_t part = task / across_ / down_;
  const int64_t filter = task / across_ % down_ * height_;
  const int64_t channel = task % across_ * width_;
  const int64_t channels = patches_.input.channels;
  Extents extents{std::min(height_, patches_.output.channels - filter), 0,
                  std::min(width_, channels - channel)};
  const PointMatrices gradients{{room, pitch_for<float>(height_)}, gradients_apart_};
  const PointMatrices inputs{{gradients[kPoints].data, width_}, inputs_apart_};
  const PointMatrices sums{{inputs[kPoints].data, width_}, sums_apart_};
  // Stale denormals in the spare columns would be slow.
  if (extents.columns % kPanel<float> != 0) std::fill(inputs.first.data, sums.first.data, 0);

  const int64_t end = std::min(patches_.total, (part + 1) * part_);
  for (int64_t patch = part * part_; patch < end; patch += slice_) {
    extents.depth = std::min(slice_, end - patch);
    patches_.template to_points<false>(static_cast<const float*>(tensors.left), zeros_, patch,
                                       extents.depth, filter, extents.rows, gradients);
    patches_.template to_points<true>(static_cast<const float*>(tensors.right), zeros_, patch,
                                      extents.depth, channel, extents.columns, inputs);
    for (int64_t point = 0; point < kPoints; ++point) {
      multiply(gradients[point].transposed(), inputs[point], sums[point], extents,
               patch == part * part_ ? Onto::zeros : Onto::sums);
    }
  }

  float* const whole = parts_ > 1 ? partials_ + part * patches_.weight().numel()
                                  : static_cast<float*>(tensors.result);
  for (int64_t row = 0; row < extents.rows; ++row) {
    float* const taps = whole + (filter + row) * 9 * channels + channel;
    for_lanes(extents.columns, [&](auto at) {
      transform_square(
          Transforms<kSide>::gather,
          [&](size_t i, size_t j) { return load(sums[i * (kSide + 2) + j].row(row), Whole{at.i}); },
          [&](size_t i, size_t j, Floats x) { store(taps + (3 * i + j) * channels, at, x); });
    });
  }
}

template <int kSide>
void WinogradFilter<kSide>::run() const {
  handover_.run(device_, map, [&] {
    const VendorPointers tensors = handover_.pointers();
    std::fill_n(zeros_, std::max(height_, width_), 0);
    const int64_t room = kPoints * (gradients_apart_ + inputs_apart_ + sums_apart_);
    parallel_work(device_, parts_ * down_ * across_, 1,
                  [&](int worker, int64_t task, int64_t /*end*/) {
                    run_task(task, tensors, rooms_ + worker * room);
                  });
    if (parts_ > 1)
      add_parts(device_, partials_, parts_, patches_.weight().numel(),
                static_cast<float*>(tensors.result));
  });
}

template class WinogradFilter<2>;
template class WinogradFilter<4>;

}  // namespace tenon::detail::x86::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
