#pragma once

#include "common/ops/image/roi_align.h"
#include "x86/engines/sampler/blend.h"

// RoiAlign for one box and some channels, on an image whose channels lie side by side. It takes a
// row of bins at a time, in two passes. The first blends the rows of the image that those bins tap,
// over all the columns that the box reaches. That is one contiguous run, so it fills its vectors
// even with a single channel. The second blends the pixels of that run into bins. The gradient
// makes the same passes backwards.

HWY_BEFORE_NAMESPACE();
namespace tenon::detail::x86::HWY_NAMESPACE {

/// The taps of some bins on one axis of a box.
template <class W>
class BinTaps {
 public:
  /// For up to `bins` at a time. Those that have taps have about as many each, but for the two at
  /// the edges of the image, so a table of them is hardly larger than a list.
  BinTaps(int64_t bins, int64_t extent, Arena& arena)
      : pixels_(arena.take<int32_t>(3 * extent + 8 * bins + 16)),
        weights_(arena.take<W>(3 * extent + 8 * bins + 16)),
        listed_(arena.take<Listed>(extent + 3 * bins)) {}

  /// Lists the taps of some bins, with their pixels counted from `origin`.
  HWY_NOINLINE void prepare(const BinnedAxis& axis, AxisSpan bins, int64_t origin) {
    Listed* end = listed_;
    int32_t most = 0;
    for (auto bin = static_cast<int32_t>(bins.first); bin < bins.end; ++bin) {
      int32_t k = 0;
      axis.for_each_tap(bin, [&](int64_t pixel, double weight) {
        *end++ = {bin, k++, static_cast<int32_t>(pixel - origin), static_cast<W>(weight)};
      });
      most = std::max(most, k);
    }
    bins_ = most == 0 ? AxisSpan{} : AxisSpan{listed_->bin, end[-1].bin + 1};
    taps_ = (most + 3) / 4 * 4;
    std::fill_n(pixels_, taps_ * bins_.size(), kNoPixel);
    std::fill_n(weights_, taps_ * bins_.size(), W{0});
    for (const Listed* tap = listed_; tap < end; ++tap) {
      const int64_t at = tap->k * bins_.size() + tap->bin - bins_.first;
      pixels_[at] = tap->pixel;
      weights_[at] = tap->weight;
    }
  }

  /// The bins that have taps, which are the points of the table.
  AxisSpan bins() const { return bins_; }
  TapTable<W> table() const { return {pixels_, weights_, bins_.size(), taps_, bins_.size()}; }

 private:
  struct Listed {
    int32_t bin, k, pixel;
    W weight;
  };

  int32_t* pixels_;
  W* weights_;
  Listed* listed_;
  AxisSpan bins_{};
  int64_t taps_ = 0;
};

/// Some channels of one box: its bins as [bins, channels] in W, and the passes that join them to an
/// image of [rows, width, channels].
template <class W>
class BoxPasses {
 public:
  BoxPasses(const RoiAlignProblem& problem, int64_t most_channels, Arena& arena)
      : problem_(problem),
        down_(1, problem.height, arena),
        across_(problem.bins_across, problem.width, arena),
        line_(arena.take<W>(problem.width, most_channels)),
        bins_(arena.take<W>(problem.bins(), most_channels)),
        planes_(arena.take<W>(problem.bins(), most_channels)) {}

  /// Writes the box's bins from `dst` on.
  void align(const BoxBins& box, const ConstRun& image, int64_t channels, const Run& dst,
             bool stream) {
    const int64_t count = problem_.bins() * channels;
    const AxisSpan columns = box.across.reach();
    across_.prepare(box.across, {0, problem_.bins_across}, columns.first);
    const bool is_whole = across_.bins().size() == problem_.bins_across;
    for (int64_t row = 0; row < problem_.bins_down; ++row) {
      W* const bins = bins_ + row * problem_.bins_across * channels;
      down_.prepare(box.down, {row, row + 1}, 0);
      const bool is_empty = down_.bins().size() == 0 || across_.bins().size() == 0;
      if (is_empty || !is_whole) std::fill_n(bins, problem_.bins_across * channels, W{0});
      if (is_empty) continue;
      blend_taps<W>(down_.table(), {image.at(columns.first * channels), problem_.width * channels},
                    columns.size() * channels, {line_, 0});
      blend_taps<W>(across_.table(), {{line_, dtype_of<W>}, channels}, channels,
                    {bins + across_.bins().first * channels, channels});
    }
    if (!has_planar_bins()) return store_run(bins_, count, dst, stream);
    transpose_words(bins_, channels, problem_.bins(), channels, planes_, problem_.bins());
    store_run(planes_, count, dst, stream);
  }

  /// Adds the gradient of the box's bins, from `grad` on, to `sums`, which holds some `rows`.
  void spread(const BoxBins& box, const ConstRun& grad, int64_t channels, AxisSpan rows, W* sums) {
    const AxisSpan columns = box.across.reach();
    across_.prepare(box.across, {0, problem_.bins_across}, columns.first);
    if (across_.bins().size() == 0) return;
    const W* bins = view_run(grad, problem_.bins() * channels, planes_);
    if (has_planar_bins()) {
      transpose_words(bins, problem_.bins(), channels, problem_.bins(), bins_, channels);
      bins = bins_;
    }
    const AxisSpan near = box.down.bins_near(rows);
    for (int64_t row = near.first; row < near.end; ++row) {
      down_.prepare(box.down, {row, row + 1}, rows.first);
      if (down_.bins().size() == 0) continue;
      const int64_t first = row * problem_.bins_across + across_.bins().first;
      std::fill_n(line_, columns.size() * channels, W{0});
      spread_taps<W>(across_.table(), {bins + first * channels, channels}, channels,
                     {line_, channels});
      spread_taps<W>(down_.table(), {line_, 0}, columns.size() * channels,
                     {sums + columns.first * channels, problem_.width * channels},
                     {0, static_cast<int32_t>(rows.size())});
    }
  }

 private:
  bool has_planar_bins() const { return !problem_.channels_last || problem_.has_mixed_orders; }

  const RoiAlignProblem& problem_;
  BinTaps<W> down_, across_;
  W* line_;  // What lies between the passes.
  W* bins_;
  W* planes_;  // The bins as [channels, bins].
};

}  // namespace tenon::detail::x86::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
