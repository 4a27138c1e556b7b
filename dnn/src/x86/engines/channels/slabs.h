#pragma once

#include "common/plans/channel_norm.h"
#include "x86/simd/runs.h"

// BatchNorm and GroupNorm, both ways, make two passes: sums for each channel, and then an output
// from coefficients for each channel. This is the walk that they share.

HWY_BEFORE_NAMESPACE();
namespace tenon::detail::x86::HWY_NAMESPACE {

/// What a pass does to a contiguous run of elements at an offset. In a run of one channel, each
/// coefficient is one number. In a run across channels, it is an array with one for each element.
class ChannelPass {
 public:
  /// The first is the center, from which the second sum measures.
  static constexpr int kCoefficients = 4;
  template <class Each>
  using Coefficients = std::array<Each, kCoefficients>;

  struct Runs {
    int64_t offset, count;
    int64_t repeats = 1, pitch = 0;
  };

  virtual ~ChannelPass() = default;

  virtual void sum_along(const Runs& runs, float center, SumPair& sums) const = 0;
  virtual void sum_across(const Runs& runs, const float* centers, float* first,
                          float* second) const = 0;
  virtual void write_along(const Runs& runs, const Coefficients<float>& k) const = 0;
  virtual void write_across(const Runs& runs, const Coefficients<const float*>& k) const = 0;
};

/// A slab is elements that need no others: a set if they lie in planes, and a batch if they are
/// channels-last. Its positions (sample, pixel) are cut into parts.
///
/// With enough slabs, a thread takes one through both passes while it is in the cache. Otherwise
/// threads share the parts. The arithmetic is the same.
class Slabs {
 public:
  Slabs(const ChannelNorm& norm, const Device& device, Arena& arena);

  /// One channel's sums over one part.
  struct Partial {
    double first, second;
    float center;
  };

  struct Steps {
    const ChannelPass& pass;
    bool measures;
    /// That of a set. If it gives none, the center is the mean of the start of each part, which
    /// takes the first sum to be that of the elements less the center.
    FunctionRef<std::optional<float>(int64_t set)> center;
    /// Between the passes: calls `set_coefficients` for each channel of a set.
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
  int64_t positions_, part_, parts_, slabs_;
  int64_t slab_width_;  // In channels.
  // Channels-last pixels lie end to end, so that with the coefficients repeated, several act as
  // one.
  int64_t repeat_, row_;
  Partial* partials_;
  float *coefficients_, *rows_;  // The latter has three for each worker.
};

}  // namespace tenon::detail::x86::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
