#pragma once

#include "common/core/device.h"
#include "common/dispatch/arena.h"
#include "common/plans/channel_norm.h"
#include "x86/simd/runs.h"

// The engine behind BatchNorm and GroupNorm, forward and backward. All four have the same three
// steps. A first pass over the images takes two sums for each channel. A little scalar arithmetic
// turns the sums into a few coefficients for each channel. A second pass computes each output from
// its inputs and the coefficients of its channel. The operator supplies the arithmetic, and this
// engine decides who reads what, and when.
//
// Memory traffic is the cost, so the aim is that the second pass finds its input still in the
// cache. The tensor is cut into slabs, which are pieces that can be normalised without looking at
// any other element. If each channel is a contiguous plane, a slab is one set, or a few small ones:
// a set is the elements that share a mean and a variance (see ChannelNorm). In channels-last, all
// channels are interleaved, so a slab has all the channels of one batch: a sample for GroupNorm,
// and the whole tensor for BatchNorm. With enough slabs, a thread takes each through all three
// steps before it starts the next. With few large ones, all threads share the first pass, and then
// the second.
//
// Either way, the positions of a slab, which are its pairs of a sample and a pixel, are cut into
// the same stretches, called parts. Each part has sums of its own, and those are added in order,
// so the result does not depend on the number of threads.

HWY_BEFORE_NAMESPACE();
namespace tenon::detail::x86::HWY_NAMESPACE {

/// The coefficients of a channel. The first is its center, a value near the mean that is subtracted
/// from src. The operator gives the others their meaning.
inline constexpr int kChannelCoefficients = 5;
template <class W>
using ChannelCoefficients = std::array<W*, kChannelCoefficients>;

/// A matrix of runs, which are contiguous elements. It starts at element `offset` of the tensor.
/// Its rows are `pitch` elements apart, and each is `planes` runs of `count` elements,
/// `plane_pitch` apart.
struct ChannelRuns {
  int64_t offset, count;
  int64_t rows = 1, pitch = 0, planes = 1, plane_pitch = 0;
  int64_t ahead = 0;  ///< How many elements further on to prefetch.
};

/// The inner loops of both passes, which an operator supplies. A run "along" a plane lies in one
/// channel, so the arrays of sums and coefficients have an entry for each plane. A run "across"
/// changes channel all the time, so they have an entry for each of its elements. Channels-last
/// pixels are taken that way, and so are planes too small to fill vectors.
template <class W>
class ChannelPass {
 public:
  virtual ~ChannelPass() = default;

  /// The first pass. These add the runs' terms to the two sums.
  virtual void sum_along(const ChannelRuns& runs, const W* centers, double* first,
                         double* second) const = 0;
  virtual void sum_across(const ChannelRuns& runs, const W* centers, W* first, W* second) const = 0;
  /// The second pass. These write the runs' outputs, from the coefficients `k`.
  virtual void write_along(const ChannelRuns& runs, const ChannelCoefficients<W>& k) const = 0;
  virtual void write_across(const ChannelRuns& runs, const ChannelCoefficients<W>& k) const = 0;
};

/// One slab, with its arrays. Their entry i is for channel `channel + i`.
template <class W>
struct Slab {
  int64_t batch, channel, channels;
  double *first, *second;
  ChannelCoefficients<W> k;
};

/// Cuts a problem into slabs and parts, holds their sums and coefficients, and runs the steps.
template <class W>
class Slabs {
 public:
  Slabs(const ChannelNorm& norm, const Device& device, Arena& arena);

  /// What an operator does in each step.
  struct Steps {
    const ChannelPass<W>& pass;
    /// Whether the first pass is needed. Inference, for one, has its statistics already.
    bool measures;
    /// How many of the coefficients the second pass uses.
    int coefficients;
    /// Sets the centers for the first pass.
    FunctionRef<void(const Slab<W>&)> center;
    /// The step between the passes. It reads the sums, and sets all the coefficients.
    FunctionRef<void(const Slab<W>&)> settle;
  };

  void run(const Steps& steps) const;

 private:
  /// Slab number `number`, with the arrays of one slot.
  Slab<W> slab_at(int64_t number, int64_t slot) const;
  void for_each_runs(const Slab<W>& slab, int64_t part,
                     FunctionRef<void(const ChannelRuns&)> f) const;
  /// An array with an entry for each column of a run across, from one for each channel.
  W* spread(const Slab<W>& slab, W* of_channels, W* room) const;
  void measure(const Steps& steps, const Slab<W>& slab, int64_t part, int worker) const;
  void settle(const Steps& steps, const Slab<W>& slab) const;
  void write(const Steps& steps, const Slab<W>& slab, int64_t part, int worker) const;

  const ChannelNorm& norm_;
  const Device& device_;
  bool is_across_;
  // The most channels in a slab, the slabs in a batch, and those in all.
  int64_t width_, in_batch_, slabs_;
  // A channels-last pixel with few channels would make a short run. But pixels lie end to end, so
  // `repeat_` of them are treated as one row. A run across has at most `columns_` elements.
  int64_t repeat_ = 1, columns_ = 0;
  // The positions in a slab and in a part, and the parts in a slab.
  int64_t positions_, part_, parts_;
  // Whether all threads work on each slab. A slot is the sums and the coefficients of a slab that
  // is being worked on. There is then one for each slab, and otherwise one for each worker.
  bool shares_slabs_;
  double* sums_;
  W* coefficients_;
  W* column_rooms_;  // For each worker, kChannelCoefficients arrays of `columns_` elements.
};

}  // namespace tenon::detail::x86::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
