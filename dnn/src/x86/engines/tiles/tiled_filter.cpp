#include "common/plans/index_rule.h"
#include "x86/engines/map/map.h"
#include "x86/engines/tiles/partial_sums.h"
#include "x86/engines/tiles/tiled_convolution.h"

HWY_BEFORE_NAMESPACE();
namespace tenon::detail::x86::HWY_NAMESPACE {
namespace {

constexpr int64_t kPixelSlice = 128;
/// The most columns in a block.
constexpr int64_t kWidestWindows = 192;

/// Some of a block's columns, which are contiguous in src: channels of one tap, or of neighbours.
struct WindowRun {
  int64_t column, count;
  int64_t dz, dy, dx, last_dx;  // From the window's corner, in pixels.
  int64_t offset;               // The same along the line, in elements.
};

}  // namespace

template <class W>
TiledFilter<W>::TiledFilter(const Convolving& problem, const Device& device, Arena& arena)
    : device_(device),
      form_(problem),
      handover_(problem, form_.whole, arena),
      columns_(form_.weight().numel() / form_.weight().shape()[0]),
      pixels_(form_.dst().numel() / form_.dst().shape()[1]),
      height_(share_of(form_.filters, 264, 4)),
      width_(share_of(columns_, kWidestWindows, kPanel<W>)),
      down_(ceil_div(form_.filters, height_)),
      across_(ceil_div(columns_, width_)),
      blocks_(form_.sliding.groups * down_ * across_) {
  constexpr int64_t kFewestTasks = 32;
  const int64_t wanted = std::max<int64_t>(std::min(kFewestTasks / blocks_, pixels_ / 1024), 1);
  part_ = ceil_div(pixels_, wanted);
  parts_ = ceil_div(pixels_, part_);
  room_ =
      room_for(kPixelSlice * width_ + height_ * pitch_for<W>(width_) + staging_for<W>(kPixelSlice));
  rooms_ = arena.take<W>(workers_for(device, parts_ * blocks_, 1), room_);
  partials_ = arena.take<W>(parts_ > 1 ? parts_ : 0, form_.weight().numel());
}

/// Packs some columns of the windows of some pixels. `src` points at the first channel of a group.
template <class W>
void TiledFilter<W>::pack_windows(const W* src, int64_t pixel, int64_t column, Extents extents,
                                  const Rows<W> packed) const {
  const auto [deep, down, along] = form_.axes;
  const int64_t channels = form_.channels;
  const int64_t pitch = form_.src().shape()[1];
  std::array<WindowRun, kWidestWindows> runs;
  int64_t run_count = 0;
  const bool taps_adjoin = along.dilation == 1 && pitch == channels;
  const int64_t longest = taps_adjoin ? along.taps * channels : channels;
  for (int64_t done = 0; done < extents.columns; done += runs[run_count++].count) {
    const int64_t at = column + done;
    const int64_t count = std::min(longest - at % longest, extents.columns - done);
    const Pixel tap = Pixel::at(at / channels, {deep.taps, down.taps, along.taps});
    const int64_t dx = tap.x * along.dilation;
    runs[run_count] = {.column = done,
                       .count = count,
                       .dz = tap.z * deep.dilation,
                       .dy = tap.y * down.dilation,
                       .dx = dx,
                       .last_dx = dx + (at % channels + count - 1) / channels,
                       .offset = dx * pitch + at % channels};
  }

  const std::array<int64_t, 3> dst = {deep.dst, down.dst, along.dst};
  Pixel own = Pixel::at(pixel, dst);
  // A row is put together here, unless one run inside the image is all of it.
  alignas(kLine) std::array<W, kWidestWindows + kLanes<W>> joined{};
  for (int64_t k = 0; k < extents.depth; ++k) {
    const int64_t x = own.x * along.stride - along.before;
    const W* row = joined.data();
    for (const WindowRun& run : std::span(runs.data(), run_count)) {
      const int64_t z = own.z * deep.stride - deep.before + run.dz;
      const int64_t y = own.y * down.stride - down.before + run.dy;
      W* const to = &joined[run.column];
      if (!is_inside(z, deep.src) || !is_inside(y, down.src) || x + run.last_dx < 0 ||
          x + run.dx >= along.src) {
        std::fill_n(to, run.count, 0);
        continue;
      }
      const W* const line = src + ((own.sample * deep.src + z) * down.src + y) * along.src * pitch;
      const int64_t first = x * pitch + run.offset;
      const int64_t begin = std::max<int64_t>(-first, 0);
      const int64_t end = std::min(run.count, along.src * pitch - first);
      if (end - begin == ceil_div(extents.columns, kPanel<W>) * kPanel<W>) {
        row = line + first;
        break;
      }
      if (begin > 0) std::fill_n(to, begin, 0);
      for_lanes<W>(end - begin, [=](auto at) {
        store(to + begin, Whole{at.i}, load(line + (first + begin), at));
      });
      if (end < run.count) std::fill(to + end, to + run.count, 0);
    }
    for (int64_t panel = 0; panel * kPanel<W> < extents.columns; ++panel) {
      for (Whole at{0}; at.i < kPanel<W>; at.i += kLanes<W>) {
        store(packed.row(k) + panel * packed.panel_stride, at, load(row + panel * kPanel<W>, at));
      }
    }
    if (++own.x == along.dst) own.move_to_next_line(dst);
  }
}

template <class W>
void TiledFilter<W>::run_task(int64_t task, const VendorPointers& tensors, W* room) const {
  const int64_t part = task / blocks_;
  const int64_t group = task % blocks_ / across_ / down_;
  const int64_t row = task / across_ % down_ * height_;
  const int64_t filter = group * form_.filters + row;
  const int64_t column = task % across_ * width_;
  Extents extents{std::min(height_, form_.filters - row), 0, std::min(width_, columns_ - column)};
  const W* const src = static_cast<const W*>(tensors.right) + group * form_.channels;
  const Rows<W> packed{room, kPanel<W>, kPixelSlice * kPanel<W>};
  const Rows<W> sums{room + kPixelSlice * width_, pitch_for<W>(width_)};
  const ConstMatrix grad{{tensors.left, dtype_of<W>}, 1, form_.dst().shape()[1]};
  const int64_t end = std::min(pixels_, (part + 1) * part_);
  for (int64_t pixel = part * part_; pixel < end; pixel += kPixelSlice) {
    extents.depth = std::min(kPixelSlice, end - pixel);
    pack_windows(src, pixel, column, extents, packed);
    multiply(grad.from(filter, pixel), sums.row(height_), packed, sums, extents,
             pixel == part * part_ ? Onto::zeros : Onto::sums);
  }
  void* const whole = parts_ > 1 ? partials_ + part * form_.weight().numel() : tensors.result;
  store_matrix(sums, extents.rows, extents.columns,
               Matrix{{whole, dtype_of<W>}, columns_, 1}.from(filter, column));
}

template <class W>
void TiledFilter<W>::run() const {
  handover_.run(device_, map, [&] {
    const VendorPointers tensors = handover_.pointers();
    parallel_work(device_, parts_ * blocks_, 1, [&](int worker, int64_t task, int64_t /*end*/) {
      run_task(task, tensors, rooms_ + worker * room_);
    });
    if (parts_ > 1)
      add_parts(device_, partials_, parts_, form_.weight().numel(),
                static_cast<W*>(tensors.result));
  });
}

template class TiledFilter<float>;
template class TiledFilter<double>;

}  // namespace tenon::detail::x86::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
