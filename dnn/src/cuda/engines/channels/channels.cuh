#pragma once

#include "common/plans/statistics.h"
#include "cuda/engines/reducer/sweep.cuh"

// The engine of BatchNorm and GroupNorm, forward and backward. Both normalise sets of elements that
// share a mean and a variance: a channel across all samples for BatchNorm, and a group of channels
// in one sample for GroupNorm. A set can be far larger than a block's shared memory, so the tensors
// are read twice, and the work takes three steps:
//
//   1. A sweep (see reducer/sweep.cuh) reduces each cell to a few sums.
//   2. A small launch merges the sums of each set's cells, in f64, and works out the coefficients
//      of every cell from the statistics and the weights.
//   3. A second sweep applies those coefficients to each element.
//
// A cell is one channel of one batch, where a batch is the samples that share statistics: all of
// them for BatchNorm, and each alone for GroupNorm. For small planes, each pixel of that is a cell
// of its own. All the elements of a cell have the same coefficients, and a lane of a sweep stays
// with one cell. So both sweeps keep their state in registers, and do only a few multiplications
// and additions for each element, whether channels come first or last.

namespace tenon::detail::cuda {

/// Numbers the cells by batch, then channel, then pixel, so the cells of a set are consecutive.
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

  /// Term t of a set's merge. The first sweep leaves a summary for each part of each cell, and all
  /// those of the set's cells are its terms.
  __device__ Term term_of(int64_t set, uint64_t t) const {
    const auto in_set = static_cast<int64_t>(by_set.split(t));
    return {set * per_set + in_set, static_cast<int64_t>(t)};
  }

  __device__ int64_t channel_of(int64_t set, uint64_t cell) const {
    by_channel.split(cell);
    return static_cast<int64_t>(cell) - set / groups * channels;
  }
};

/// The sweep and the workspace, for either direction. `summaries` is [parts, cells] and
/// `coefficients` is [cells], with room for five numbers in each entry.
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
    const int64_t bytes = 5 * size_of(wide_dtype(norm.dtype));
    summaries = arena.take<std::byte>(parts * bytes, cells.count);
    coefficients = arena.take<std::byte>(bytes, cells.count);
  }

 private:
  /// Whether to make each pixel a cell. A plane such as 7 x 7 is only a few vectors long, so
  /// reading it as a row wastes much on its ragged ends. With a cell for each pixel, the sweep
  /// instead runs down the samples, and a row is all the channels and pixels of one sample.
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

template <class Op, void (*kRun)(const Call<Op>&), const auto& kPacking>
inline constexpr Kernel<Op> kChannelKernels[] = {
    {.name = "cuda.sweep", .packing = kPacking, .workspace = reserve<ChannelPlan>, .run = kRun}};

}  // namespace tenon::detail::cuda
