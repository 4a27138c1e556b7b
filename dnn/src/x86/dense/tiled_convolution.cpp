#include "x86/dense/tiled_convolution.h"

#include "common/index_rule.h"
#include "common/spatial.h"
#include "x86/elementwise/map.h"
#include "x86/tuned.h"

HWY_BEFORE_NAMESPACE();
namespace tenon::detail::x86::HWY_NAMESPACE {

const char* TiledForm::declines(const Convolving& problem) {
  if (const char* reason = too_wide(problem.dtype())) return reason;
  if (problem.is_empty()) return "a tensor is empty";
  if (problem.sliding.groups > 1 || problem.left.layout.rank() > 4)
    return "there are groups, or three spatial axes";
  const Shape weight = ConvolutionForm(problem).weight().shape();
  const Dims& stride = problem.sliding.stride;
  return std::max(weight[2] * weight[3], stride[0] * stride[1]) > kMostTaps
             ? "the window or the stride is too large"
             : nullptr;
}

TiledForm::TiledForm(const Convolving& problem) : ConvolutionForm(problem) {
  for (TensorLayout* layout : {&whole.left, &whole.right, &whole.result})
    *layout = channels_last(layout->shape(), DType::f32);
  whole.adds_bias = problem.bias && problem.bias->layout.dtype() == DType::f32 &&
                    problem.bias->layout.is_contiguous();
  whole.adds_addend = direction != Direction::filter && problem.addend &&
                      problem.addend->layout.is_equivalent(whole.result);
}

/// Along each axis, pixel i of a phase is pixel `first + i * step` of the result, and its taps read
/// the pixels `i * stride + shift` of the image.
struct TiledConvolution::Phase {
  struct Axis {
    int64_t first = 0, step = 1, count = 0, stride = 1;
  };
  struct Tap {
    int64_t number;
    std::array<int64_t, 2> shift;
  };

  std::array<Axis, 2> axes;
  std::array<Tap, kMostTaps> taps;
  int64_t tap_count = 0;

  /// Calls `f(row of the block, sample, y, x)`.
  template <class F>
  HWY_INLINE void for_each_pixel(int64_t first, int64_t count, const F& f) const {
    int64_t x = first % axes[1].count;
    int64_t y = first / axes[1].count % axes[0].count;
    int64_t sample = first / axes[1].count / axes[0].count;
    for (int64_t i = 0; i < count; ++i) {
      f(i, sample, y, x);
      if (++x < axes[1].count) continue;
      x = 0;
      if (++y < axes[0].count) continue;
      y = 0;
      ++sample;
    }
  }
};

struct TiledConvolution::Block {
  int64_t pixel, rows, column, columns;

  int64_t whole_rows() const { return ceil_div(rows, kTileRows) * kTileRows; }
};

TiledConvolution::TiledConvolution(const Convolving& problem, const Device& device, Arena& arena)
    : device_(device),
      form_(problem),
      handover_(problem, form_.whole, arena),
      depth_(form_.whole.left.shape()[1]),
      columns_(form_.whole.result.shape()[1]),
      taps_(form_.weight().shape()[2] * form_.weight().shape()[3]),
      phases_(form_.direction == Direction::data ? form_.sliding.stride[0] * form_.sliding.stride[1]
                                                 : 1) {
  // A block's sums, its packed weights and what it reads of the image share the second-level cache.
  constexpr int64_t kTallest = 396;
  constexpr int64_t kDeepest = 576;
  const Phase largest = phase(0);
  const int64_t pixels =
      form_.whole.result.shape()[0] * largest.axes[0].count * largest.axes[1].count;
  height_ = share_of(pixels, kTallest, kTileRows);
  width_ = share_of(columns_, 64, kPanel);
  slice_ = share_of(depth_, std::clamp<int64_t>(kDeepest * phases_ / taps_ / 8 * 8, 8, 256), 1);
  down_ = ceil_div(pixels, height_);
  across_ = ceil_div(columns_, width_);
  tasks_ = down_ * phases_ * across_;
  room_ = room_for(taps_ * slice_ * width_ + height_ * pitch_for(width_));
  zeros_ = arena.take<float>(depth_);
  rooms_ = arena.take<float>(workers_for(device, tasks_, 1), room_);
  runs_ = arena.take<const float*>(workers_for(device, tasks_, 1), taps_ * height_);
}

TiledConvolution::Phase TiledConvolution::phase(int64_t i) const {
  const Sliding& sliding = form_.sliding;
  const bool is_forward = form_.direction == Direction::forward;
  Phase result;
  for (int axis = 0; axis < 2; ++axis) {
    Phase::Axis& own = result.axes[axis];
    (is_forward ? own.stride : own.step) = sliding.stride[axis];
    own.first = axis == 0 ? i / sliding.stride[1] : i % sliding.stride[1];
    own.count =
        ceil_div(std::max<int64_t>(form_.whole.result.shape()[2 + axis] - own.first, 0), own.step);
  }
  const int64_t across = form_.weight().shape()[3];
  for (int64_t tap = 0; tap < taps_; ++tap) {
    Phase::Tap found{tap, {tap / across, tap % across}};
    bool belongs = true;
    for (int axis = 0; axis < 2; ++axis) {
      const int64_t reach = found.shift[axis] * sliding.dilation[axis] - sliding.before[axis];
      const Phase::Axis& own = result.axes[axis];
      belongs &= (own.first - reach) % own.step == 0;
      found.shift[axis] = is_forward ? reach : (own.first - reach) / own.step;
    }
    if (belongs) result.taps[result.tap_count++] = found;
  }
  return result;
}

void TiledConvolution::list_runs(const Phase& phase, const Block& block, const float* image,
                                 const float** runs) const {
  const int64_t height = form_.whole.left.shape()[2];
  const int64_t width = form_.whole.left.shape()[3];
  for (int64_t t = 0; t < phase.tap_count; ++t, runs += block.whole_rows()) {
    const std::array<int64_t, 2> shift = phase.taps[t].shift;
    phase.for_each_pixel(block.pixel, block.rows,
                         [&](int64_t row, int64_t sample, int64_t i, int64_t j) {
                           const int64_t y = i * phase.axes[0].stride + shift[0];
                           const int64_t x = j * phase.axes[1].stride + shift[1];
                           runs[row] = is_inside(y, height) && is_inside(x, width)
                                           ? image + ((sample * height + y) * width + x) * depth_
                                           : zeros_;
                         });
    std::fill(runs + block.rows, runs + block.whole_rows(), zeros_);
  }
}

void TiledConvolution::run_block(const Phase& phase, const Block& block,
                                 const VendorPointers& tensors, int worker) const {
  const float** const runs = runs_ + worker * taps_ * height_;
  list_runs(phase, block, static_cast<const float*>(tensors.left), runs);
  // For each tap, the weights as [channels read, channels written].
  const int64_t channels = form_.weight().shape()[1];
  ConstMatrix weights{{tensors.right, DType::f32}, taps_ * channels, 1};
  if (form_.direction == Direction::forward) weights = weights.transposed();

  float* const room = rooms_ + worker * room_;
  const Rows sums{room + taps_ * slice_ * width_, pitch_for(width_)};
  for (int64_t step = 0; step < depth_; step += slice_) {
    const int64_t depth = std::min(slice_, depth_ - step);
    const Rows packed{room, kPanel, phase.tap_count * depth * kPanel};
    for (int64_t t = 0; t < phase.tap_count; ++t) {
      weights.origin = phase.taps[t].number * channels;
      pack_panels(weights.from(step, block.column), depth, block.columns,
                  {packed.row(t * depth), kPanel, packed.panel_stride});
    }
    multiply(runs, phase.tap_count, step, packed, sums, {block.whole_rows(), depth, block.columns},
             step == 0 ? Onto::zeros : Onto::sums);
  }

  const Shape& shape = form_.whole.result.shape();
  const auto* const bias = static_cast<const float*>(tensors.bias);
  const auto* const addend = static_cast<const float*>(tensors.addend);
  auto* const result = static_cast<float*>(tensors.result);
  phase.for_each_pixel(
      block.pixel, block.rows, [&](int64_t row, int64_t sample, int64_t i, int64_t j) {
        const int64_t y = phase.axes[0].first + i * phase.axes[0].step;
        const int64_t x = phase.axes[1].first + j * phase.axes[1].step;
        const int64_t offset = ((sample * shape[2] + y) * shape[3] + x) * columns_ + block.column;
        for_lanes(block.columns, [&, from = sums.row(row),
                                  ahead = 8 * phase.axes[1].step * columns_](auto at) {
          prefetch(result + offset + at.i, ahead * sizeof(float));
          Floats value = load(from, at);
          if (bias != nullptr) value = value + load(bias + block.column, at);
          store(result + offset, at, addend != nullptr ? value + load(addend + offset, at) : value);
        });
      });
}

void TiledConvolution::run() const {
  handover_.run(device_, map, [&] {
    std::fill_n(zeros_, depth_, 0);
    const VendorPointers tensors = handover_.pointers();
    parallel_work(device_, tasks_, 1, [&](int worker, int64_t task, int64_t /*end*/) {
      const Phase own = phase(task / across_ % phases_);
      const int64_t pixel = task / across_ / phases_ * height_;
      const int64_t column = task % across_ * width_;
      const int64_t left =
          form_.whole.result.shape()[0] * own.axes[0].count * own.axes[1].count - pixel;
      if (left <= 0) return;
      run_block(own, {pixel, std::min(height_, left), column, std::min(width_, columns_ - column)},
                tensors, worker);
    });
  });
}

}  // namespace tenon::detail::x86::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
