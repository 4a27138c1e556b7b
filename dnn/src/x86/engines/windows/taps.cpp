#include "x86/engines/windows/taps.h"

namespace tenon::detail::x86 {
namespace {

constexpr int64_t kBytesOfPlanes = 128;  // Of one pixel, in the planes of a task.
/// The pixels that a band reads and writes, times their channels. That keeps it in the cache.
/// Planes get twice as many, to make the run in each one longer.
constexpr int64_t kBandElements = 1 << 14;

/// A bound on the coordinates that `count` neighbouring written ones read.
int64_t most_reached(const Windows& axis, bool backward, int64_t count) {
  const int64_t spread = (axis.size - 1) * axis.dilation;
  if (backward) {
    return std::min(axis.count, axis.adaptive ? count * axis.count / axis.extent + 2
                                              : (count - 1 + spread) / axis.stride + 1);
  }
  return std::min(axis.extent, axis.adaptive ? count * axis.extent / axis.count + 2
                                             : (count - 1) * axis.stride + spread + 1);
}

}  // namespace

template <class W>
Banding<W>::Banding(const PoolingShape& pooling, bool backward, Arena& arena)
    : is_backward(backward), planar(!pooling.channels_last), pooling_(pooling) {
  const int64_t planes = pooling.samples * pooling.channels;
  lanes = planar ? std::min(planes, kBytesOfPlanes / int64_t{sizeof(W)}) : pooling.channels;
  for (int i = 0; i < 3; ++i) {
    const Windows& windows = pooling.axes[i];
    Axis& axis = axes_[i];
    axis.read = backward ? windows.count : windows.extent;
    axis.written = backward ? windows.extent : windows.count;
    axis.most = most_reached(windows, backward, 1);
    if (!windows.adaptive) axis.most = std::min(axis.most, windows.size);
    axis.taps = arena.take<Tap>(planes > 0 ? axis.written : 0, axis.most);
    axis.counts = arena.take<int32_t>(planes > 0 ? axis.written : 0);
  }
  most_taps = axes_[0].most * axes_[1].most * (axes_[2].most + 1);

  while (banded_ < 2 && axes_[banded_].read == 1 && axes_[banded_].written == 1) ++banded_;
  for (int i = banded_ + 1; i < 3; ++i) {
    read_inside_ *= axes_[i].read;
    written_inside_ *= axes_[i].written;
  }
  const Axis& axis = axes_[banded_];
  const int64_t per_line =
      std::max<int64_t>(lanes, 1) * (written_inside_ + read_inside_ * axis.read / axis.written);
  bands_ =
      ceil_div(axis.written, std::max<int64_t>((planar ? 2 : 1) * kBandElements / per_line, 1));
  band_ = ceil_div(axis.written, bands_);
  bands_ = ceil_div(axis.written, band_);
  most_written = band_ * written_inside_;
  most_read = most_reached(pooling.axes[banded_], backward, band_) * read_inside_;
  tasks = planes > 0 ? ceil_div(planes, lanes) * bands_ : 0;
  cost =
      work_of({band_, per_line, 2 + axes_[0].most * axes_[1].most * axes_[2].most / 2, sizeof(W)});
}

template <class W>
void Banding<W>::prepare() const {
  for (int64_t i = 2, stride = 1; i >= 0; stride *= axes_[i--].read) {
    const Windows& windows = pooling_.axes[i];
    const Axis& axis = axes_[i];
    for (int64_t at = 0; at < axis.written; ++at) {
      int32_t& count = axis.counts[at] = 0;
      const auto add = [&](int64_t coordinate, int64_t window) {
        axis.taps[at * axis.most + count++] = {static_cast<int32_t>(coordinate * stride),
                                               1 / static_cast<W>(windows.taps(window).divisor)};
      };
      if (is_backward) {
        const Windows::Range around = windows.around(at);
        for (int64_t window = around.begin; window < around.end; ++window) {
          if (windows.holds(window, at)) add(window, window);
        }
      } else {
        const Windows::Taps taps = windows.taps(at);
        for (int64_t k = 0; k < taps.count; ++k) add(taps.first + k * windows.dilation, at);
      }
    }
  }
}

template <class W>
Windows::Range Banding<W>::reach(int64_t begin, int64_t end) const {
  const Axis& axis = axes_[banded_];
  Windows::Range range{INT64_MAX, 0};
  for (int64_t at = begin; at < end; ++at) {
    const std::span<const Tap> taps = axis.of(at);
    if (taps.empty()) continue;
    range = {std::min<int64_t>(range.begin, taps.front().pixel),
             std::max(range.end, taps.back().pixel + read_inside_)};
  }
  return {std::min(range.begin, range.end), range.end};
}

template <class W>
BandTask Banding<W>::task(int64_t i) const {
  const Axis& axis = axes_[banded_];
  const int64_t plane = i / bands_ * lanes;
  const int64_t begin = i % bands_ * band_;
  const int64_t end = std::min(begin + band_, axis.written);
  const Windows::Range read = reach(begin, end);
  return {
      .plane = plane,
      .lanes = std::min(lanes, pooling_.samples * pooling_.channels - plane),
      .planar = planar,
      .begin = begin,
      .end = end,
      .read = {read.begin, read.end, axis.read * read_inside_},
      .written = {begin * written_inside_, end * written_inside_, axis.written * written_inside_}};
}

template class Banding<float>;
template class Banding<double>;

}  // namespace tenon::detail::x86
