#pragma once

#include "x86/simd/casts.h"

// The core of the sampler engine, which reads images at points between their pixels. The value at a
// point is a blend: a weighted sum of a few pixels, its taps. All channels share their taps, so the
// loops here take images whose channels lie side by side, and their vectors run across channels. A
// tap then costs one load and one multiplication for each vector, and nothing is gathered. Channels
// that do not fill a vector take narrower ones.
//
// Images that lie in planes are first turned, which means transposed, some channels at a time.
//
// These loops run on one thread. A caller gives them blocks of up to a few hundred points, so that
// the taps and the values stay in the cache. W is f64 for f64 images, and otherwise f32.

HWY_BEFORE_NAMESPACE();
namespace tenon::detail::x86::HWY_NAMESPACE {

/// The pixel of a tap that lies in a padding of zeros.
inline constexpr int32_t kNoPixel = -1;

/// The taps of a block of points. Tap k of point i is element k * pitch + i of both arrays. A point
/// that needs fewer than the others fills up with kNoPixel and a weight of 0.
template <class W>
struct TapTable {
  const int32_t* pixels;
  const W* weights;
  int64_t points;
  int64_t taps;  ///< For each point. Multiples of four are fastest.
  int64_t pitch;
};

/// An image of any float dtype that is computed in W. Channel c of pixel p is at p * pitch + c.
struct PixelRows {
  ConstRun first;
  int64_t pitch;
};

/// The same for W, and for the values at a block of points.
template <class W>
struct ChannelRows {
  W* data;
  int64_t pitch;

  HWY_INLINE W* row(int64_t i) const { return data + i * pitch; }
};

/// Pixels first..end-1.
struct PixelRange {
  int32_t first = 0, end = INT32_MAX;
};

/// Gives each point the blend of its taps, of which there must be some. With `adds` that is added
/// to `values`, so a point can have more taps than a table holds.
template <class W>
void blend_taps(const TapTable<W>& table, PixelRows image, int64_t channels, ChannelRows<W> values,
                bool adds = false);

/// The converse, for gradients: adds each point's values, times each tap's weight, to that pixel of
/// `sums`. It skips pixels outside `owned`. The order in which a pixel gets its terms depends only
/// on the table, so threads can divide the pixels or the channels in any way and give the same
/// bits.
template <class W>
void spread_taps(const TapTable<W>& table, ChannelRows<const W> values, int64_t channels,
                 ChannelRows<W> sums, PixelRange owned = {});

/// The gradient for the weights, which it does not read: adds to `dots` the product of each point's
/// values with each tap's pixel. The taps must come in fours. That of tap 4 q + k of point i is at
/// 4 * (q * table.pitch + i) + k.
template <class W>
void dot_taps(const TapTable<W>& table, PixelRows image, ChannelRows<const W> values,
              int64_t channels, W* dots);

/// The most channels that are turned at once.
inline constexpr int64_t kMostTurned = 64;

/// The pitch for rows of turned channels. Three channels are blended in one vector of four.
constexpr int64_t turned_pitch(int64_t channels) { return ceil_div(channels, 4) * 4; }

/// Turns `count` elements of each of some planes, which lie `plane_pitch` apart, into as many rows.
/// Their pitch is at most kMostTurned, and what the channels leave of it is set to 0.
template <class W>
void planes_to_rows(ConstRun planes, int64_t plane_pitch, int64_t channels, int64_t count,
                    ChannelRows<W> rows);

/// The reverse. See Sink for `stream`.
template <class W>
void rows_to_planes(ChannelRows<const W> rows, int64_t channels, int64_t count, Run planes,
                    int64_t plane_pitch, bool stream = false);

}  // namespace tenon::detail::x86::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
