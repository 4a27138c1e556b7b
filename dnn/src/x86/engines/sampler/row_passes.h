#pragma once

#include <span>

#include "common/plans/resampling.h"
#include "x86/engines/sampler/blend.h"

// The vector loops of the separable form, whose vectors run along the rows of an image.

HWY_BEFORE_NAMESPACE();
namespace tenon::detail::x86::HWY_NAMESPACE {

/// A tap that is a whole row, `offset` elements into an image.
template <class W>
struct RowTap {
  int64_t offset;
  W weight;
};

/// What to fetch while rows are read. The hardware does not foresee rows that are read by turns,
/// with pauses between.
struct Lookahead {
  int64_t fresh;  ///< How many of the last taps are rows that have not been read before.
  int64_t bytes;  ///< How far beyond those to fetch.

  template <class T>
  HWY_INLINE void fetch(const T* read, int64_t count) const {
    for (int64_t byte = 0; byte < count * int64_t{sizeof(T)}; byte += kLine)
      prefetch_to_second_level(read, bytes + byte);
  }
};

/// As `load`, but bytes are read as W too.
template <class W, class T, class At>
HWY_INLINE Lanes<W> load_summand(const T* src, At at) {
  if constexpr (!std::is_same_v<T, uint8_t>) {
    return load(src, at);
  } else if constexpr (std::is_same_v<At, Part>) {
    std::array<uint8_t, kLanes<W>> bytes{};
    std::copy_n(src + at.i, at.count, bytes.data());
    return load_summand<W>(bytes.data(), Whole{0});
  } else {
    const auto bytes = hn::LoadU(hn::Rebind<uint8_t, Tag<W>>(), src + at.i);
    return hn::PromoteTo(Tag<W>(), hn::PromoteTo(hn::Rebind<int32_t, Tag<W>>(), bytes));
  }
}

/// Blends the first `count` elements of some rows, in each of `images` alike. Each result is
/// written in whole vectors.
template <class T, class W>
HWY_INLINE void blend_rows(std::span<const RowTap<W>> taps, int64_t count, int64_t images,
                           ChannelRows<const T> src, ChannelRows<W> dst, Lookahead ahead) {
  const RowTap<W>* const fresh = taps.last(std::min<size_t>(ahead.fresh, taps.size())).data();
  for (int64_t image = 0; image < images; ++image) {
    for_lane_groups<W, 4>(count, [&]<class At, size_t kSize>(const std::array<At, kSize>& places) {
      std::array<Lanes<W>, kSize> sums{};
      for (const RowTap<W>& tap : taps) {
        const T* const row = src.row(image) + tap.offset;
        if (&tap >= fresh) ahead.fetch(row + places[0].i, kSize * kLanes<W>);
        for (size_t j = 0; j < kSize; ++j)
          sums[j] = fma(load_summand<W>(row, places[j]), tap.weight, sums[j]);
      }
      for (size_t j = 0; j < kSize; ++j) store(dst.row(image), Whole{places[j].i}, sums[j]);
    });
  }
}

/// As `blend_taps`, for contiguous pixels whose channels are whole vectors. It rounds and stores
/// each sum as soon as it has it, so that streaming stores overlap with the arithmetic.
///
/// The pixels may be a blend of rows that has not been made. `for_each_row(offset, count, add)`
/// calls `add(elements, weight)` for each of those, with the `count` elements at that offset in it.
template <class T, class W, class ForEachRow>
HWY_INLINE void blend_to_sink(const TapTable<W> table, int64_t channels, Sink<T> dst,
                              const ForEachRow& for_each_row) {
  const bool streams =
      dst.streams && dst.head() == 0 && table.points * channels % dst.kPerLine == 0;
  for (int64_t i = 0; i < table.points; ++i, dst = dst + channels) {
    for_lane_groups<W, 4>(channels, [&]<class At, size_t kSize>(const std::array<At, kSize>& at) {
      if constexpr (std::is_same_v<At, Whole>) {
        std::array<Lanes<W>, kSize> sums{};
        for (int64_t tap = i; tap < table.taps * table.pitch; tap += table.pitch) {
          if (table.pixels[tap] == kNoPixel) continue;
          for_each_row(table.pixels[tap] * channels + at[0].i, kSize * kLanes<W>,
                       [&](const auto* src, W factor) {
                         const W weight = table.weights[tap] * factor;
                         for (size_t j = 0; j < kSize; ++j)
                           sums[j] = fma(load(src + j * kLanes<W>, Whole{0}), weight, sums[j]);
                       });
        }
        for (size_t j = 0; j < kSize; ++j) dst.put(Whole{at[j].i, streams}, sums[j]);
      }
    });
  }
}

/// Blends along rows of one channel. Tap k of point i is element `firsts[i] + k` of a row, and
/// within each vector of points `firsts` must rise by less than a vector. It reads whole vectors of
/// the table, and up to a vector past the last tap. A weight of 0 hides what it meets.
template <class W, int kRows = 4>
HWY_FLATTEN void blend_by_permuting(const TapTable<W> table, const int32_t* firsts, int64_t rows,
                                    ChannelRows<const W> src, ChannelRows<W> dst) {
  using Index = hwy::MakeSigned<W>;
  for (; rows >= kRows; rows -= kRows, src.data = src.row(kRows), dst.data = dst.row(kRows)) {
    for_lanes<W>(table.points, [&](auto at) {
      const int64_t first = firsts[at.i];
      const Lanes<Index> lanes =
          Lanes<Index>(load_widened<Index>(firsts + at.i)) - static_cast<Index>(first);
      const auto order = hn::IndicesFromVec(Tag<W>(), lanes.v);
      std::array<Lanes<W>, kRows> sums{};
      for (int64_t k = 0; k < table.taps; ++k) {
        const Lanes<W> weights = load(table.weights + k * table.pitch, Whole{at.i});
        const auto is_tap = hn::Ne(weights.v, hn::Zero(Tag<W>()));
        for (int r = 0; r < kRows; ++r) {
          const auto pixels = hn::TableLookupLanes(load(src.row(r), Whole{first + k}).v, order);
          sums[r] = fma(weights, hn::IfThenElseZero(is_tap, pixels), sums[r]);
        }
      }
      for (int r = 0; r < kRows; ++r) store(dst.row(r), at, sums[r]);
    });
    if (rows == kRows) return;
  }
  if constexpr (kRows > 1) blend_by_permuting<W, 1>(table, firsts, rows, src, dst);
}

/// As `store_run`, but a u8 is rounded as by `rounded_byte`.
template <class W>
void store_sums(const W* sums, int64_t count, const Run& dst, bool stream) {
  if constexpr (std::is_same_v<W, double>) {
    if (dst.dtype == DType::u8) {
      auto* const bytes = static_cast<uint8_t*>(dst.data);
      const hn::Rebind<uint8_t, Tag<W>> d;
      int64_t i = 0;
      for (; i + kLanes<W> <= count; i += kLanes<W>) {
        const Doubles raised = load(sums, Whole{i}) + 0.5;
        const auto integers = hn::DemoteTo(hn::Rebind<int32_t, Tag<W>>(), raised.v);
        hn::StoreU(hn::DemoteTo(d, integers), d, bytes + i);
      }
      for (; i < count; ++i) bytes[i] = rounded_byte(sums[i]);
      return;
    }
  }
  store_run(sums, count, dst, stream);
}

}  // namespace tenon::detail::x86::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
