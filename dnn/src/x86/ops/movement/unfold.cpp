#include "common/ops/movement/unfold.h"

#include "common/plans/index_rule.h"
#include "x86/ops/movement/row_tiles.h"
#include "x86/ops/movement/window_table.h"

// For one tap, the windows of a plane form a matrix that is a strided view of the image, with zeros
// around it. Unfold copies those views in the order of its output, a tile at a time (see
// row_tiles.h), and finds the image in the cache after the first tap.
//
// Fold adds the views of all taps into a tile of the image, and writes that once. With a stride of
// s, a tap reaches every s-th column. So the tile keeps each such set of columns, called a phase,
// as a matrix of its own. All additions are then of contiguous vectors, and one transposition at
// the end interleaves the phases.
//
// Small planes go through window_table.h instead.

HWY_BEFORE_NAMESPACE();
namespace tenon::detail::x86::HWY_NAMESPACE {
namespace {

/// Along one axis, the windows in which one tap lies among some pixels.
struct TapReach {
  int64_t window = 0, count = 0;
  int64_t pixel = 0;  ///< In the first of those windows, counted from the first of those pixels.

  TapReach() = default;
  HWY_INLINE TapReach(const Windows& axis, int64_t tap, int64_t first_pixel, int64_t pixels) {
    const int64_t start = Unfolding::pixel_of(axis, 0, tap) - first_pixel;
    const auto windows_before = [&](int64_t limit) {
      const int64_t distance = std::max<int64_t>(limit - start, 0);
      return std::min(axis.stride == 1 ? distance : ceil_div(distance, axis.stride), axis.count);
    };
    window = windows_before(0);
    count = windows_before(pixels) - window;
    pixel = start + window * axis.stride;
  }
};

/// Tiles are of the windows of one tap at one depth.
template <class U>
class Unfolder {
 public:
  Unfolder(const Unfolding& unfolding, const U* src)
      : axes_(unfolding.axes),
        src_(src),
        tiles_(axes_[1].count, axes_[2].count, kCapacity, kCapacity / axes_[2].count),
        tasks_{unfolding.planes, axes_[0].size, axes_[1].size,  axes_[2].size,
               axes_[0].count,   tiles_.down(), tiles_.across()} {}

  void run(const Device& device, const TensorND& dst) const {
    const int64_t per_matrix = tiles_.down() * tiles_.across();
    const int64_t count = dst.layout.numel() / (tiles_.rows * tiles_.columns) * per_matrix;
    const int64_t cost = 2 * tiles_.height * tiles_.width * sizeof(U) + 4 * kLine;
    parallel_for(device, count, even_chunk(device, count, cost), [&](int64_t begin, int64_t end) {
      Dims at = unravel(begin, tasks_);
      const RowTile first = tiles_.at(at[5], at[6]);
      TileWriter<U> writer(
          dst, (begin / per_matrix * tiles_.rows + first.row) * tiles_.columns + first.column);
      for (int64_t i = begin; i < end; ++i, step_coordinates(at, tasks_)) {
        const RowTile tile = tiles_.at(at[5], at[6]);
        write(at, tile, writer.tile());
        writer.commit(tile.size());
      }
    });
  }

 private:
  static constexpr int64_t kCapacity = kRowTileBytes / sizeof(U);

  /// The same axis with only `count` of its windows, from `first` on.
  HWY_INLINE static Windows part_of(Windows axis, int64_t first, int64_t count) {
    axis.before -= first * axis.stride;
    axis.count = count;
    return axis;
  }

  HWY_INLINE void write(const Dims& at, const RowTile& tile, U* dst) const {
    const auto& [deep, down, across] = axes_;
    const int64_t z = Unfolding::pixel_of(deep, at[4], at[1]);
    const TapReach y(part_of(down, tile.row, tile.rows), at[2], 0, down.extent);
    const TapReach x(part_of(across, tile.column, tile.columns), at[3], 0, across.extent);
    const int64_t copied = is_inside(z, deep.extent) ? y.count * x.count : 0;
    if (copied < tile.size()) std::memset(dst, 0, tile.size() * sizeof(U));
    if (copied == 0) return;
    const U* const first =
        src_ + ((at[0] * deep.extent + z) * down.extent + y.pixel) * across.extent + x.pixel;
    copy_matrix<U>({first, y.count == 1 ? 0 : down.stride * across.extent, across.stride}, y.count,
                   x.count, {dst + y.window * tile.columns + x.window, tile.columns, 1});
  }

  const std::array<Windows, 3>& axes_;
  const U* src_;
  RowTiles tiles_;
  Shape tasks_;
};

/// Tiles are of the image at one depth.
template <class T>
class WindowFolder {
 public:
  WindowFolder(const Unfolding& unfolding, const T* src)
      : unfolding_(unfolding),
        src_(src),
        plane_bytes_(unfolding.taps() * unfolding.windows() * sizeof(T)),
        phases_(std::min({across().stride, across().extent, kLongest})),
        pitch_(pitch_for(std::min(across().extent, kLongest))),
        tiles_(down().extent, across().extent, kLongest, kCapacity / (phases_ * pitch_)) {}

  void run(const Device& device, const TensorND& image) const {
    const Shape tasks{unfolding_.planes, deep().extent, tiles_.down(), tiles_.across()};
    const int64_t count = tasks[0] * tasks[1] * tasks[2] * tasks[3];
    const int64_t terms = unfolding_.planes * unfolding_.taps() * unfolding_.windows() / count;
    const int64_t cost = (terms + tiles_.height * tiles_.width) * sizeof(W);
    const Sink<T> dst = sink_of<T>(image);
    parallel_for(device, count, even_chunk(device, count, cost), [&](int64_t begin, int64_t end) {
      Dims at = unravel(begin, tasks);
      for (int64_t i = begin; i < end; ++i, step_coordinates(at, tasks)) {
        const RowTile tile = tiles_.at(at[2], at[3]);
        const int64_t row = (at[0] * deep().extent + at[1]) * tiles_.rows + tile.row;
        write(at[0], at[1], tile, dst + (row * tiles_.columns + tile.column));
      }
      if (dst.streams) hwy::FlushStream();
    });
  }

 private:
  using W = Wide<T>;
  static constexpr int64_t kCapacity = 2 * kRowTileBytes / sizeof(W);
  /// Each phase of a row is rounded up, which may double the row.
  static constexpr int64_t kLongest = kCapacity / 2;
  static constexpr int64_t kTapsAtOnce = 32;

  const Windows& deep() const { return unfolding_.axes[0]; }
  const Windows& down() const { return unfolding_.axes[1]; }
  const Windows& across() const { return unfolding_.axes[2]; }

  /// If so, the next plane is fetched during this one. Otherwise each tap fetches for the next
  /// tile.
  bool is_plane_small() const { return plane_bytes_ <= (256 << 10); }

  /// If it wastes little, the rows of a phase are whole vectors, so that no store has to be
  /// forwarded to the next row's load.
  int64_t pitch_for(int64_t columns) const {
    const int64_t length = ceil_div(columns, phases_);
    const int64_t whole = ceil_div(length, kLanes<W>) * kLanes<W>;
    return phases_ <= 4 || whole < 2 * length - 1 ? std::min(whole, kCapacity / phases_) : length;
  }

  HWY_NOINLINE void write(int64_t plane, int64_t z, const RowTile& tile, Sink<T> dst) const {
    alignas(kLine) std::array<W, kCapacity + kLanes<W>> sums;
    const int64_t phase_size = tile.rows * pitch_;
    std::fill_n(sums.data(), phases_ * phase_size + kLanes<W>, 0);
    const int64_t taps = down().size * across().size;
    const int64_t done = z * tiles_.rows + tile.row;
    Lookahead ahead(src_, (plane + 1) * plane_bytes_ +
                              (done == 0 || !is_plane_small()
                                   ? 0
                                   : plane_bytes_ / (deep().extent * tiles_.rows) * done));
    for (int64_t tap = 0; tap < deep().size; ++tap) {
      const TapReach reach(deep(), tap, z, 1);
      if (reach.count == 0) continue;
      add_taps(src_ + (plane * deep().size + tap) * taps * unfolding_.windows() +
                   reach.window * down().count * across().count,
               tile, sums.data(), ahead);
    }
    if (phases_ == 1) return store_sums(sums.data(), pitch_, tile.rows, tile.columns, dst);
    alignas(kLine) std::array<W, kCapacity + kLanes<W>> joined;
    transpose_words(sums.data(), phase_size, phases_, phase_size, joined.data(), phases_);
    std::fill_n(&joined[phases_ * phase_size], kLanes<W>, 0);
    store_sums(joined.data(), phases_ * pitch_, tile.rows, tile.columns, dst);
  }

  /// Adds the taps of one depth, given the windows of the first.
  HWY_INLINE void add_taps(const T* src, const RowTile& tile, W* sums, Lookahead& ahead) const {
    const int64_t windows = unfolding_.windows();
    const int64_t src_pitch = across().count;
    const int64_t sums_pitch = down().stride * pitch_;
    for (int64_t first = 0; first < across().size; first += kTapsAtOnce) {
      // These take divisions, and are the same for every row of taps.
      const int64_t count = std::min(kTapsAtOnce, across().size - first);
      struct {
        int64_t from, count, to;
      } runs[kTapsAtOnce];
      for (int64_t j = 0; j < count; ++j) {
        const TapReach x(across(), first + j, tile.column, tile.columns);
        runs[j] = {
            (first + j) * windows + x.window, x.count,
            phases_ == 1 ? x.pixel : x.pixel % phases_ * tile.rows * pitch_ + x.pixel / phases_};
      }
      for (int64_t i = 0; i < down().size; ++i) {
        const TapReach y(down(), i, tile.row, tile.rows);
        for (int64_t j = 0; j < count && y.count > 0; ++j) {
          const int64_t length = runs[j].count;
          if (length == 0) continue;
          const T* const terms =
              src + i * across().size * windows + y.window * src_pitch + runs[j].from;
          W* const totals = sums + y.pixel * pitch_ + runs[j].to;
          if (!is_plane_small())
            ahead = Lookahead(terms, y.count * (y.count == 1 ? length : src_pitch) * sizeof(T));
          for_lanes<W>(length, [&](auto at) {
            for (int64_t row = 0; row < y.count; ++row)
              add_terms(terms + row * src_pitch, at, totals + row * sums_pitch, ahead);
          });
        }
      }
    }
  }

  const Unfolding& unfolding_;
  const T* src_;
  int64_t plane_bytes_, phases_, pitch_;
  RowTiles tiles_;
};

void unfold_windows(const Call<Unfold>& call) {
  if (call.out.dst.layout.empty()) return;
  visit_size(size_of(call.problem.dtype), [&]<class U>(U) {
    Unfolder<U>(call.problem, call.in.src.as<U>()).run(call.device, call.out.dst);
  });
}

void fold_windows(const Call<tenon::Fold>& call) {
  if (call.out.dst.layout.empty()) return;
  visit_float(call.problem.dtype, [&]<class T>(T) {
    WindowFolder<T>(call.problem, call.in.src.as<T>()).run(call.device, call.out.dst);
  });
}

}  // namespace
}  // namespace tenon::detail::x86::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

namespace tenon::detail {

template <>
KernelTable<Unfold> kernel_table<Unfold, Backend::x86, x86::simd::kIsa>() {
  static constexpr Kernel<Unfold> kTable[] = {
      x86::simd::WindowTable::kernel<Unfold>(),
      {.name = "x86.views", .packing = kUnfoldPacking, .run = x86::simd::unfold_windows}};
  return kTable;
}

template <>
KernelTable<tenon::Fold> kernel_table<tenon::Fold, Backend::x86, x86::simd::kIsa>() {
  static constexpr Kernel<tenon::Fold> kTable[] = {
      x86::simd::WindowTable::kernel<tenon::Fold>(),
      {.name = "x86.phases", .packing = kUnfoldPacking, .run = x86::simd::fold_windows}};
  return kTable;
}

}  // namespace tenon::detail
