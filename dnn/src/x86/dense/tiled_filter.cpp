#include "common/index_rule.h"
#include "x86/dense/tiled_convolution.h"
#include "x86/elementwise/map.h"

HWY_BEFORE_NAMESPACE();
namespace tenon::detail::x86::HWY_NAMESPACE {
namespace {

constexpr int64_t kPixelSlice = 128;

/// Some of a block's columns, which are contiguous in src: channels of one tap, or of neighbours.
struct WindowRun {
  int64_t column, count;
  int64_t dy, dx, last_dx;  // From the window's corner, in pixels.
  int64_t offset;           // The same, in elements.
};

}  // namespace

TiledFilter::TiledFilter(const Convolving& problem, const Device& device, Arena& arena)
    : device_(device),
      form_(problem),
      handover_(problem, form_.whole, arena),
      rows_(form_.weight().shape()[0]),
      columns_(form_.weight().numel() / rows_),
      pixels_(form_.dst().numel() / rows_),
      height_(share_of(rows_, 264, 4)),
      width_(share_of(columns_, kWidest, kPanel)),
      down_(ceil_div(rows_, height_)),
      across_(ceil_div(columns_, width_)) {
  constexpr int64_t kFewestTasks = 32;
  const int64_t wanted =
      std::max<int64_t>(std::min(kFewestTasks / (down_ * across_), pixels_ / 1024), 1);
  part_ = ceil_div(pixels_, wanted);
  parts_ = ceil_div(pixels_, part_);
  room_ = room_for(kPixelSlice * width_ + height_ * pitch_for(width_) + staging_for(kPixelSlice));
  rooms_ = arena.take<float>(workers_for(device, parts_ * down_ * across_, 1), room_);
  partials_ = arena.take<float>(parts_ > 1 ? parts_ : 0, rows_ * columns_);
}

void TiledFilter::pack_windows(const float* src, int64_t pixel, int64_t column, Extents extents,
                               const Rows packed) const {
  const Sliding& sliding = form_.sliding;
  const int64_t channels = form_.src().shape()[1];
  const int64_t height = form_.src().shape()[2];
  const int64_t width = form_.src().shape()[3];
  const int64_t across = form_.weight().shape()[3];
  std::array<WindowRun, kMostTaps> runs;
  int64_t run_count = 0;
  const int64_t longest = sliding.dilation[1] == 1 ? across * channels : channels;
  for (int64_t done = 0; done < extents.columns; done += runs[run_count++].count) {
    const int64_t at = column + done;
    const int64_t count = std::min(longest - at % longest, extents.columns - done);
    const int64_t dy = at / channels / across * sliding.dilation[0];
    const int64_t dx = at / channels % across * sliding.dilation[1];
    runs[run_count] = {done, count, dy, dx, dx + (at % channels + count - 1) / channels, 0};
    runs[run_count].offset = dx * channels + at % channels;
  }

  const Shape& dst = form_.dst().shape();
  int64_t j = pixel % dst[3];
  int64_t i = pixel / dst[3] % dst[2];
  int64_t sample = pixel / dst[3] / dst[2];
  // A row is put together here, unless one run inside the image is all of it.
  alignas(kLine) std::array<float, kWidest + kLanes<float>> joined{};
  for (int64_t k = 0; k < extents.depth; ++k) {
    const int64_t x = j * sliding.stride[1] - sliding.before[1];
    const float* row = joined.data();
    for (const WindowRun& run : std::span(runs.data(), run_count)) {
      const int64_t y = i * sliding.stride[0] - sliding.before[0] + run.dy;
      float* const to = &joined[run.column];
      if (!is_inside(y, height) || x + run.last_dx < 0 || x + run.dx >= width) {
        std::fill_n(to, run.count, 0);
        continue;
      }
      const float* const line = src + (sample * height + y) * width * channels;
      const int64_t first = x * channels + run.offset;
      const int64_t begin = std::max<int64_t>(-first, 0);
      const int64_t end = std::min(run.count, width * channels - first);
      if (end - begin == ceil_div(extents.columns, kPanel) * kPanel) {
        row = line + first;
        break;
      }
      if (begin > 0) std::fill_n(to, begin, 0);
      for_lanes(end - begin,
                [=](auto at) { store(to + begin, Whole{at.i}, load(line + (first + begin), at)); });
      if (end < run.count) std::fill(to + end, to + run.count, 0);
    }
    for (int64_t panel = 0; panel * kPanel < extents.columns; ++panel) {
      for (Whole at{0}; at.i < kPanel; at.i += kLanes<float>) {
        store(packed.row(k) + panel * packed.panel_stride, at, load(row + panel * kPanel, at));
      }
    }
    if (++j < dst[3]) continue;
    j = 0;
    if (++i < dst[2]) continue;
    i = 0;
    ++sample;
  }
}

void TiledFilter::run_task(int64_t task, const VendorPointers& tensors, float* room) const {
  const int64_t part = task / across_ / down_;
  const int64_t row = task / across_ % down_ * height_;
  const int64_t column = task % across_ * width_;
  Extents extents{std::min(height_, rows_ - row), 0, std::min(width_, columns_ - column)};
  const Rows packed{room, kPanel, kPixelSlice * kPanel};
  const Rows sums{room + kPixelSlice * width_, pitch_for(width_)};
  const ConstMatrix grad{{tensors.left, DType::f32}, 1, rows_};
  const int64_t end = std::min(pixels_, (part + 1) * part_);
  for (int64_t pixel = part * part_; pixel < end; pixel += kPixelSlice) {
    extents.depth = std::min(kPixelSlice, end - pixel);
    pack_windows(static_cast<const float*>(tensors.right), pixel, column, extents, packed);
    multiply(grad.from(row, pixel), sums.row(height_), packed, sums, extents,
             pixel == part * part_ ? Onto::zeros : Onto::sums);
  }
  void* const whole = parts_ > 1 ? partials_ + part * rows_ * columns_ : tensors.result;
  store_matrix(sums, extents.rows, extents.columns,
               Matrix{{whole, DType::f32}, columns_, 1}.from(row, column));
}

void TiledFilter::run() const {
  handover_.run(device_, map, [&] {
    const VendorPointers tensors = handover_.pointers();
    parallel_work(device_, parts_ * down_ * across_, 1,
                  [&](int worker, int64_t task, int64_t /*end*/) {
                    run_task(task, tensors, rooms_ + worker * room_);
                  });
    const int64_t size = parts_ > 1 ? rows_ * columns_ : 0;
    parallel_for(device_, size, kTaskBytes / 32, [&](int64_t begin, int64_t end) {
      for_lanes(end - begin, [&](auto at) {
        Floats sum = 0;
        for (int64_t part = 0; part < parts_; ++part)
          sum = sum + load(partials_ + part * size + begin, at);
        store(static_cast<float*>(tensors.result) + begin, at, sum);
      });
    });
  });
}

}  // namespace tenon::detail::x86::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
