#pragma once

#include "x86/engines/sampler/blend.h"

// Blends planes where they lie, with vectors across points. That suits images of a few channels,
// for which turning would cost more than the blend.
//
// The linear and the cubic filter tap neighbours: taps 2 j and 2 j + 1 of a point are at most one
// pixel apart. So one load of a pair of pixels fetches both. A vector is put together from such
// loads, which is faster than gathering each tap.

HWY_BEFORE_NAMESPACE();
namespace tenon::detail::x86::HWY_NAMESPACE {

/// Contiguous planes of at least two pixels each.
template <class W>
struct PlaneStack {
  static constexpr int64_t kMostPoints = 256;  ///< In a table.

  const W* data;
  int64_t pixels, channels;
};

/// As `blend_taps`, for one tap a point, or for neighbours that come in fours. The table is read in
/// whole vectors. A row of `values` is the points of one channel.
template <class W>
void blend_planes(TapTable<W> table, PlaneStack<W> image, ChannelRows<W> values);

/// The same for `dot_taps`, but it overwrites `dots`.
template <class W>
void dot_planes(TapTable<W> table, PlaneStack<W> image, ChannelRows<const W> values, W* dots);

}  // namespace tenon::detail::x86::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
