#pragma once

#include "common/plans/sampling.h"
#include "x86/engines/sampler/blend.h"

// The part of sampling that does not depend on the channels: from coordinates to taps, and from the
// gradients for the taps' weights back to those for the coordinates. Vectors run across points.

HWY_BEFORE_NAMESPACE();
namespace tenon::detail::x86::HWY_NAMESPACE {

/// One thread's scratch memory for a block of neighbouring points of a Sampling.
template <class W>
class alignas(kLine) PointBlock {
 public:
  static constexpr int64_t kMostPoints = 256;

  /// Reads `count` points from `first` on, counting through all the sets, and finds their taps.
  TapTable<W> locate(const Sampling& job, int64_t first, int64_t count);

  /// The least range that has all their pixels.
  PixelRange reach(const Sampling& job) const;

  /// Room for the result of `dot_taps`.
  W* dots() { return dots_.data(); }
  void clear_dots(const Sampling& job);

  /// Turns those dots into the gradients for the points. An output may have a null pointer.
  void differentiate(const Sampling& job, Run grad_coordinates, Run grad_factors);

 private:
  static constexpr int64_t kMostTaps = 16;
  /// Not a power of two, so that the taps of a point use different sets of the cache.
  static constexpr int64_t kPitch = kMostPoints + 16;

  template <int kSide>
  void find_taps(const Sampling& job);
  template <int kSide>
  void find_gradients(const Sampling& job);

  std::array<W, 2 * kPitch> coordinates_;
  std::array<W, kPitch> factors_;
  std::array<int32_t, kMostTaps * kPitch> pixels_;
  std::array<W, kMostTaps * kPitch> weights_, dots_;
  const W* pairs_;  // The caller's coordinates, or their copy.
  int64_t count_;
};

}  // namespace tenon::detail::x86::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
