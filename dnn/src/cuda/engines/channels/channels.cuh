#pragma once

#include "common/plans/statistics.h"
#include "cuda/engines/reducer/sweep.cuh"

// BatchNorm and GroupNorm take three steps in either direction: a sweep that summarises each cell,
// a merge of the cells of each set that gives every cell its coefficients, and a sweep that applies
// them. A cell is one channel of one batch, or for small planes one pixel of that.

namespace tenon::detail::cuda {

/// How the cells are numbered: by batch, then channel, then pixel.
struct Cells {
  int64_t count, per_channel, per_set;
  Divider<uint64_t> by_channel, by_set;
  int64_t channels, groups;

  Cells(const ChannelNorm& norm, int64_t in_channel)
      : count(norm.batches() * norm.channels * in_channel),
        per_channel(in_channel),
        per_set(norm.group_size * in_channel),
        by_channel(in_channel),
        by_set(std::max<int64_t>(per_set, 1)),
        channels(norm.channels),
        groups(norm.groups) {}

  __device__ int64_t set_of(uint64_t cell) const {
    by_set.split(cell);
    return static_cast<int64_t>(cell);
  }

  struct Term {
    int64_t cell, part;
  };

  /// A set has a term for each part of each of its cells.
  __device__ Term term_of(int64_t set, uint64_t t) const {
    const auto in_set = static_cast<int64_t>(by_set.split(t));
    return {set * per_set + in_set, static_cast<int64_t>(t)};
  }

  __device__ int64_t channel_of(int64_t set, uint64_t cell) const {
    by_channel.split(cell);
    return static_cast<int64_t>(cell) - set / groups * channels;
  }
};

/// The scratch memory of either direction. No summary or set of coefficients has over four numbers.
class ChannelPlan {
 public:
  Cells cells;
  std::optional<Sweep> sweep;  ///< Unless the images are empty.
  int64_t parts = 0;
  void *summaries, *coefficients;

  ChannelPlan(const ChannelNorm& norm, const Device& device, Arena& arena)
      : cells(norm, has_small_planes(norm) ? norm.pixels : 1) {
    if (cells.count > 0 && norm.set_size() > 0) {
      sweep.emplace(folding_of(norm), static_cast<int>(16 / size_of(norm.dtype)), gpu_of(device));
      parts = sweep->parts();
    }
    const int64_t bytes = 4 * size_of(wide_dtype(norm.dtype));
    summaries = arena.take<std::byte>(parts * bytes, cells.count);
    coefficients = arena.take<std::byte>(bytes, cells.count);
  }

 private:
  /// A plane such as 7 x 7 is a few vectors, and most are not whole. Down the samples, all are.
  static bool has_small_planes(const ChannelNorm& norm) {
    return !norm.channels_last && norm.batch_size() >= 16 && norm.pixels > 0 && norm.pixels < 256;
  }

  static Folding folding_of(const ChannelNorm& norm) {
    const auto over = [&](const Shape& shape, AxisSet axes) {
      const TensorLayout src(shape, norm.dtype);
      return Folding(src, axes, Folding::deduce_dst(src, axes, /*keepdims=*/true, norm.dtype));
    };
    const Shape shape{norm.batches(), norm.batch_size(), norm.channels, norm.pixels};
    if (norm.channels_last) return over(shape.with(2, norm.pixels).with(3, norm.channels), 0b0110);
    return over(shape, has_small_planes(norm) ? 0b0010 : 0b1010);
  }
};

template <class Op, void (*kRun)(const Call<Op>&), const Packing& kPacking>
inline constexpr Kernel<Op> kChannelKernels[] = {
    {.name = "cuda.sweep", .packing = kPacking, .workspace = reserve<ChannelPlan>, .run = kRun}};

}  // namespace tenon::detail::cuda
