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
// any other element. If each channel is a contiguous plane, a slab is one set: the elements that
// share a mean and a variance (see ChannelNorm). In channels-last, all channels are interleaved, so
// a slab has all the channels of one batch: a sample for GroupNorm, and the whole tensor for
// BatchNorm. With enough slabs, a thread takes each through all three steps before it starts the
// next. With few large ones, all threads share the first pass, and then the second.
//
// Either way, the positions of a slab, which are its pairs of a sample and a pixel, are cut into
// the same stretches, called parts. Each part has sums of its own, and those are merged in order,
// so the result does not depend on the number of threads.

HWY_BEFORE_NAMESPACE();
namespace tenon::detail::x86::HWY_NAMESPACE {

/// The inner loops of both passes, which an operator supplies. They work on runs, which are
/// contiguous elements. A run "along" a plane lies in one channel, so each sum and coefficient is
/// one number. A run "across" channels-last pixels changes channel at every element, so each sum
/// and coefficient is an array as long as the run.
class ChannelPass {
 public:
  /// The coefficients of a channel. The first is its center, a value near the mean that is
  /// subtracted from src. The operator gives the others their meaning.
  static constexpr int kCoefficients = 4;
  template <class Each>
  using Coefficients = std::array<Each, kCoefficients>;

  /// `repeats` runs of `count` elements. The first starts at element `offset` of the tensor, and
  /// each starts `pitch` elements after the one before.
  struct Runs {
    int64_t offset, count;
    int64_t repeats = 1, pitch = 0;
  };

  virtual ~ChannelPass() = default;

  /// The first pass. These add the runs' terms to the two sums.
  virtual void sum_along(const Runs& runs, float center, SumPair& sums) const = 0;
  virtual void sum_across(const Runs& runs, const float* centers, float* first,
                          float* second) const = 0;
  /// The second pass. These write the runs' outputs, from the coefficients `k`.
  virtual void write_along(const Runs& runs, const Coefficients<float>& k) const = 0;
  virtual void write_across(const Runs& runs, const Coefficients<const float*>& k) const = 0;
};

/// Cuts a problem into slabs and parts, holds their sums and coefficients, and runs the steps.
class Slabs {
 public:
  Slabs(const ChannelNorm& norm, const Device& device, Arena& arena);

  /// One channel's two sums over one part, and the center that they were taken about.
  struct Partial {
    double first, second;
    float center;
  };

  /// What an operator does in each step.
  struct Steps {
    const ChannelPass& pass;
    /// Whether the first pass is needed. Inference, for one, has its statistics already.
    bool measures;
    /// Gives the center of a set, if the operator knows its mean. If not, the engine estimates a
    /// center for each channel of each part, as the mean of the part's first elements, so that the
    /// variance does not cancel. For that, the first sum must be the sum of x - center.
    FunctionRef<std::optional<float>(int64_t set)> center;
    /// The step between the passes, for one set. It reads the sums with `partial`, and calls
    /// `set_coefficients` for each channel of the set.
    FunctionRef<void(int64_t batch, int64_t group)> settle;
  };

  void run(const Steps& steps) const;

  int64_t parts() const { return parts_; }
  int64_t positions_in(int64_t part) const { return std::min(part_, positions_ - part * part_); }
  Partial& partial(int64_t batch, int64_t part, int64_t channel) const {
    return partials_[(batch * parts_ + part) * norm_.channels + channel];
  }
  void set_coefficients(int64_t batch, int64_t channel,
                        const ChannelPass::Coefficients<float>& k) const;

 private:
  /// One part of one slab.
  struct Piece {
    int64_t batch, group, part;  // The group is 0 for channels-last.
  };

  Piece piece_of(int64_t slab, int64_t part) const;
  float* coefficients(int64_t batch, int which) const;
  void for_each_runs(const Piece& piece, int64_t channel, int64_t positions,
                     FunctionRef<void(const ChannelPass::Runs&)> f) const;
  void measure_planes(const Steps& steps, const Piece& piece) const;
  void measure_pixels(const Steps& steps, const Piece& piece, int worker) const;
  void settle(const Steps& steps, int64_t slab) const;
  void write(const ChannelPass& pass, const Piece& piece) const;

  const ChannelNorm& norm_;
  const Device& device_;
  // The positions in a slab and in a part, the parts in a slab, and the number of slabs.
  int64_t positions_, part_, parts_, slabs_;
  // The channels in a slab.
  int64_t slab_width_;
  // A channels-last pixel with few channels would make a short run. But pixels lie end to end, so
  // `repeat_` of them are treated as one row of `row_` elements, with the coefficients repeated to
  // match.
  int64_t repeat_, row_;
  Partial* partials_;
  // `rows_` is for channels-last. It has three rows for each worker: the centers and the two sums.
  float *coefficients_, *rows_;
};

}  // namespace tenon::detail::x86::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
