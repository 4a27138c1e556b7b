#include "x86/engines/tiles/tiled_convolution.h"

#include <numeric>

#include "common/plans/index_rule.h"
#include "x86/engines/map/map.h"
#include "x86/simd/math.h"

HWY_BEFORE_NAMESPACE();
namespace tenon::detail::x86::HWY_NAMESPACE {

const char* TiledForm::declines(const Convolving& problem) {
  return problem.is_empty() ? "a tensor is empty" : nullptr;
}

TiledForm::TiledForm(const Convolving& problem)
    : ConvolutionForm(problem),
      channels(weight().shape()[1]),
      filters(weight().shape()[0] / sliding.groups) {
  adopt_channels_last(problem, wide_dtype(problem.dtype()));
  const int given = sliding.stride.size();
  for (int i = 0; i < given; ++i) {
    axes[3 - given + i] = {src().shape()[2 + i], dst().shape()[2 + i], weight().shape()[2 + i],
                           sliding.stride[i],    sliding.dilation[i],  sliding.before[i]};
  }
}

template <class W>
struct TiledConvolution<W>::Phase {
  /// The values first, first + step, and so on.
  struct Progression {
    int64_t first, step;

    int64_t operator[](int64_t i) const { return first + i * step; }
  };

  /// Along one axis, pixel i of the phase is pixel `pixel[i]` of the result. Its tap t is tap
  /// `tap[t]` of the window, and reads pixel `i * stride + shift[t]` of the image.
  struct Axis {
    Progression pixel, tap, shift;
    int64_t stride, image_extent, result_extent;
  };

  std::array<Axis, 3> axes;
  std::array<int64_t, 3> pixels, taps;  ///< How many it has along each axis.

  int64_t pixels_per_sample() const { return pixels[0] * pixels[1] * pixels[2]; }
  int64_t tap_count() const { return taps[0] * taps[1] * taps[2]; }

  /// Calls `f(row of the block, pixel of the phase, count)` for each stretch of a block's pixels
  /// that lies along one line.
  template <class F>
  HWY_INLINE void for_each_line(int64_t first, int64_t rows, const F& f) const {
    Pixel at = Pixel::at(first, pixels);
    for (int64_t row = 0; row < rows; at.move_to_next_line(pixels)) {
      const int64_t count = std::min(pixels[2] - at.x, rows - row);
      f(row, at, count);
      row += count;
    }
  }
};

/// The part of the result that one task computes: some pixels of a phase, by some of the channels
/// of a group.
template <class W>
struct TiledConvolution<W>::Block {
  int64_t pixel, rows, group, column, columns;

  int64_t whole_rows() const { return ceil_div(rows, kTileRows) * kTileRows; }
};

template <class W>
TiledConvolution<W>::TiledConvolution(const Convolving& problem, const Device& device, Arena& arena)
    : device_(device),
      form_(problem),
      handover_(problem, form_.whole, arena),
      is_forward_(form_.direction == Direction::forward),
      depth_(is_forward_ ? form_.channels : form_.filters),
      columns_(is_forward_ ? form_.filters : form_.channels),
      taps_(form_.axes[0].taps * form_.axes[1].taps * form_.axes[2].taps),
      held_taps_(std::min<int64_t>(taps_, 64)) {
  int64_t pixels = form_.dst().shape()[0];  // Of the first phase, which is the largest.
  for (const TiledForm::Axis& axis : form_.axes) {
    pixels *= is_forward_ ? axis.dst : ceil_div(axis.src, axis.stride);
    phases_ *= is_forward_ ? 1 : std::min(axis.stride, axis.src);
  }
  // A block's sums, its packed weights and what it reads of the image share the second-level cache.
  constexpr int64_t kTallest = 396;
  constexpr int64_t kDeepest = 2304 / sizeof(W);
  constexpr int64_t kUnit = 32 / sizeof(W);
  const int64_t usual_taps = std::clamp<int64_t>(taps_ / phases_, 1, held_taps_);
  height_ = share_of(pixels, kTallest, kTileRows);
  width_ = share_of(columns_, 64, kPanel<W>);
  slice_ = share_of(depth_, std::min<int64_t>(kDeepest / usual_taps / kUnit * kUnit, 256), 1);
  across_ = ceil_div(columns_, width_);
  tasks_ = ceil_div(pixels, height_) * phases_ * form_.sliding.groups * across_;
  room_ = room_for(held_taps_ * slice_ * width_ + height_ * pitch_for<W>(width_));
  zeros_ = arena.take<W>(depth_);
  rooms_ = arena.take<W>(workers_for(device, tasks_, 1), room_);
  runs_ = arena.take<const W*>(workers_for(device, tasks_, 1), held_taps_ * height_);
}

template <class W>
auto TiledConvolution<W>::phase(int64_t number) const -> Phase {
  Phase result{};
  for (int i = 2; i >= 0; --i) {
    const auto [src, dst, taps, stride, dilation, before] = form_.axes[i];
    if (is_forward_) {
      result.axes[i] = {{0, 1}, {0, 1}, {-before, dilation}, stride, src, dst};
      result.pixels[i] = dst;
      result.taps[i] = taps;
      continue;
    }
    // Tap t joins pixel p of src to pixel (p + before - t * dilation) / stride of dst, if that is a
    // whole number. The taps for which it is lie `period` apart.
    const int64_t first = number % std::min(stride, src);
    number /= std::min(stride, src);
    const int64_t common = std::gcd(stride, dilation);
    const int64_t period = stride / common;
    int64_t tap = 0;
    while (tap < taps && (first + before - tap * dilation) % stride != 0) ++tap;
    const int64_t shift = (first + before - tap * dilation) / stride;
    result.axes[i] = {{first, stride}, {tap, period}, {shift, -dilation / common}, 1, dst, src};
    result.pixels[i] = ceil_div(src - first, stride);
    result.taps[i] = ceil_div(taps - tap, period);
  }
  return result;
}

/// Points each row of the block at the channels that one tap of the phase reads for it.
template <class W>
void TiledConvolution<W>::list_runs(const Phase& phase, const Block& block, int64_t tap,
                                    const W* image, const W** runs) const {
  const auto& deep = phase.axes[0];
  const auto& down = phase.axes[1];
  const auto& along = phase.axes[2];
  const Pixel own = Pixel::at(tap, phase.taps);
  const int64_t pitch = form_.sliding.groups * depth_;
  std::fill_n(runs, block.whole_rows(), zeros_);
  phase.for_each_line(block.pixel, block.rows, [&](int64_t row, const Pixel& at, int64_t count) {
    const int64_t z = at.z * deep.stride + deep.shift[own.z];
    const int64_t y = at.y * down.stride + down.shift[own.y];
    if (!is_inside(z, deep.image_extent) || !is_inside(y, down.image_extent)) return;
    const int64_t line = (at.sample * deep.image_extent + z) * down.image_extent + y;
    const W* const first = image + line * along.image_extent * pitch + block.group * depth_;
    for (int64_t i = 0; i < count; ++i) {
      const int64_t x = (at.x + i) * along.stride + along.shift[own.x];
      if (is_inside(x, along.image_extent)) runs[row + i] = first + x * pitch;
    }
  });
}

template <class W>
void TiledConvolution<W>::sum_block(const Phase& phase, const Block& block,
                                    const VendorPointers& tensors, int worker,
                                    const Rows<W> sums) const {
  const W** const runs = runs_ + worker * held_taps_ * height_;
  const auto* const image = static_cast<const W*>(tensors.left);
  // The weights of one tap, as [channels read, channels written].
  const auto weights_of = [&](int64_t tap) {
    const Pixel own = Pixel::at(tap, phase.taps);
    const int64_t line = phase.axes[0].tap[own.z] * form_.axes[1].taps + phase.axes[1].tap[own.y];
    const int64_t number = line * form_.axes[2].taps + phase.axes[2].tap[own.x];
    const ConstMatrix all{{tensors.right, dtype_of<W>}, taps_ * form_.channels, 1};
    const ConstMatrix weights = all.from(block.group * form_.filters, number * form_.channels);
    return is_forward_ ? weights.transposed() : weights;
  };

  if (phase.tap_count() == 0) std::fill(sums.data, sums.row(block.rows), 0);
  for (int64_t first = 0; first < phase.tap_count(); first += held_taps_) {
    const int64_t taps = std::min(held_taps_, phase.tap_count() - first);
    for (int64_t t = 0; t < taps; ++t)
      list_runs(phase, block, first + t, image, runs + t * block.whole_rows());
    for (int64_t step = 0; step < depth_; step += slice_) {
      const int64_t depth = std::min(slice_, depth_ - step);
      const Rows<W> packed{rooms_ + worker * room_, kPanel<W>, taps * depth * kPanel<W>};
      for (int64_t t = 0; t < taps; ++t) {
        pack_panels<W>(weights_of(first + t).from(step, block.column), depth, block.columns,
                       {packed.row(t * depth), kPanel<W>, packed.panel_stride});
      }
      multiply(runs, taps, step, packed, sums, {block.whole_rows(), depth, block.columns},
               first == 0 && step == 0 ? Onto::zeros : Onto::sums);
    }
  }
}

template <class W>
void TiledConvolution<W>::store_block(const Phase& phase, const Block& block,
                                      const VendorPointers& tensors, const Rows<W> sums) const {
  const auto& deep = phase.axes[0];
  const auto& down = phase.axes[1];
  const auto& along = phase.axes[2];
  const auto* const bias = static_cast<const W*>(tensors.bias);
  const auto* const addend = static_cast<const W*>(tensors.addend);
  auto* const result = static_cast<W*>(tensors.result);
  const bool has_relu = form_.whole.applies_relu;
  const int64_t pitch = form_.sliding.groups * columns_;
  const int64_t column = block.group * columns_ + block.column;
  const auto ahead = static_cast<int64_t>(uint64_t{8} * along.pixel.step * pitch * sizeof(W));
  phase.for_each_line(block.pixel, block.rows, [&](int64_t row, const Pixel& first, int64_t count) {
    const int64_t plane = first.sample * deep.result_extent + deep.pixel[first.z];
    const int64_t line = plane * down.result_extent + down.pixel[first.y];
    for (int64_t i = 0; i < count; ++i) {
      const int64_t offset =
          (line * along.result_extent + along.pixel[first.x + i]) * pitch + column;
      for_lanes<W>(block.columns, [&, from = sums.row(row + i)](auto at) {
        prefetch(result + offset + at.i, ahead);
        Lanes<W> value = load(from, at);
        if (bias != nullptr) value = value + load(bias + column, at);
        if (addend != nullptr) value = value + load(addend + offset, at);
        store(result + offset, at, has_relu ? relu(value) : value);
      });
    }
  });
}

template <class W>
void TiledConvolution<W>::run() const {
  handover_.run(device_, map, [&] {
    std::fill_n(zeros_, depth_, 0);
    const VendorPointers tensors = handover_.pointers();
    const int64_t groups = form_.sliding.groups;
    parallel_work(device_, tasks_, 1, [&](int worker, int64_t task, int64_t /*end*/) {
      const Phase own = phase(task / across_ / groups % phases_);
      const int64_t pixel = task / across_ / groups / phases_ * height_;
      const int64_t column = task % across_ * width_;
      const int64_t left = form_.dst().shape()[0] * own.pixels_per_sample() - pixel;
      if (left <= 0) return;  // Some phases have fewer pixels than the first.
      const Block block{pixel, std::min(height_, left), task / across_ % groups, column,
                        std::min(width_, columns_ - column)};
      const Rows<W> sums{rooms_ + worker * room_ + held_taps_ * slice_ * width_,
                         pitch_for<W>(width_)};
      sum_block(own, block, tensors, worker, sums);
      store_block(own, block, tensors, sums);
    });
  });
}

template class TiledConvolution<float>;
template class TiledConvolution<double>;

}  // namespace tenon::detail::x86::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
