#include "common/ops/image/affine_grid.h"

#include "common/math/float_array.h"
#include "x86/simd/casts.h"

// Both directions see a row of a grid as one run, in which x and y take turns, and are bound by
// memory. The centres of the columns are worked out once, each in two neighbouring elements of a
// table. A vector of the grid is then one multiply-add of a vector of that table.
//
// The gradient sums fixed bands of rows, in f64 from one stretch of a row to the next, and then
// adds up the bands in order.

HWY_BEFORE_NAMESPACE();
namespace tenon::detail::x86::HWY_NAMESPACE {
namespace {

/// The centre of each column, twice.
template <class W>
class ColumnCentres {
 public:
  ColumnCentres(const GridBatch& grids, const Device& /*device*/, Arena& arena)
      : x_(grids.x),
        table_(arena.take<W>(grids.images == 0 || grids.y.extent == 0 ? 0 : 2 * x_.extent)) {}

  const W* filled() const {
    const Lanes<W> columns = hn::Floor(hn::Mul(hn::Iota(Tag<W>(), 0), Lanes<W>(0.5).v));
    const auto span = static_cast<W>(x_.span);
    for_lanes<W>(2 * x_.extent, [&](auto at) {
      store(table_, at, fma(columns, 2, static_cast<W>(at.i + 1 - x_.extent)) / span);
    });
    return table_;
  }

 private:
  GridAxis x_;
  W* table_;
};

template <class W>
HWY_INLINE Lanes<W> by_turns(W even, W odd) {
  return hn::OddEven(Lanes<W>(odd).v, Lanes<W>(even).v);
}

/// Writes rows begin..end-1, counting through the batch.
template <class T>
HWY_FLATTEN void write_grid_rows(const Call<AffineGrid>& call, const Wide<T>* centres,
                                 int64_t begin, int64_t end) {
  using W = Wide<T>;
  const GridBatch& grids = call.problem;
  const int64_t length = 2 * grids.x.extent;
  const Sink<T> grid = sink_of<T>(call.out.grid);
  for (int64_t n = begin / grids.y.extent; n * grids.y.extent < end; ++n) {
    const ConstFloatArray theta(call.in.theta);
    const auto column = [&](int k) {
      return by_turns(theta.get<W>(6 * n + k), theta.get<W>(6 * n + 3 + k));
    };
    const std::array<Lanes<W>, 3> by = {column(0), column(1), column(2)};
    const int64_t top = n * grids.y.extent;
    for (int64_t row = std::max(begin, top); row < std::min(end, top + grids.y.extent); ++row) {
      const Lanes<W> start = fma(by[1], grids.y.centre<W>(row - top), by[2]);
      Sink<T> dst = grid + row * length;
      dst.streams = dst.streams && dst.head() % 2 == 0;  // Or a vector would start at a y.
      dst.for_lanes(length, [&](auto at) { dst.put(at, fma(load(centres, at), by[0], start)); });
    }
  }
  hwy::FlushStream();
}

void affine_grid(const Call<AffineGrid>& call) {
  const GridBatch& grids = call.problem;
  if (call.out.grid.layout.empty()) return;
  visit_float(grids.dtype, [&]<class T>(T) {
    const Wide<T>* const centres = call.scratch<ColumnCentres<Wide<T>>>().filled();
    const int64_t rows = grids.images * grids.y.extent;
    parallel_for(
        call.device, rows, even_chunk(call.device, rows, 2 * grids.x.extent * sizeof(T) + kLine),
        [&](int64_t begin, int64_t end) { write_grid_rows<T>(call, centres, begin, end); });
  });
}

template <class W>
class ThetaSums {
 public:
  ThetaSums(const GridBatch& grids, const Device& device, Arena& arena)
      : grids_(grids),
        centres_(grids, device, arena),
        band_(ceil_div(kBandPoints, std::max<int64_t>(grids.x.extent, 1))),
        bands_(grids.x.extent == 0 ? 0 : ceil_div(grids.y.extent, band_)),
        parts_(arena.take<Theta>(grids.images, bands_)) {}

  void run(const Call<AffineGridBackward>& call) const {
    const int64_t tasks = grids_.images * bands_;
    const W* const centres = tasks == 0 ? nullptr : centres_.filled();
    const int64_t bytes = 2 * std::min(band_, grids_.y.extent) * grids_.x.extent * sizeof(W);
    parallel_for(call.device, tasks, even_chunk(call.device, tasks, bytes),
                 [&](int64_t begin, int64_t end) {
                   visit_float_computed_as<W>(grids_.dtype, [&]<class T>(T) {
                     for (int64_t task = begin; task < end; ++task)
                       parts_[task] = sum_band(call.in.grad_grid.as<T>(), centres, task);
                   });
                 });
    const FloatArray grad_theta(call.out.grad_theta);
    for (int64_t i = 0; i < 6 * grids_.images; ++i) {
      double sum = 0;
      for (const Theta& part : std::span(parts_ + i / 6 * bands_, bands_)) sum += part[i % 6];
      grad_theta.set(i, sum);
    }
  }

 private:
  using Theta = std::array<double, 6>;

  static constexpr int64_t kBandPoints = 8 << 10;
  static constexpr int64_t kStretch = 1024;  // The most elements of a row in one sum of vectors.

  template <class T>
  HWY_FLATTEN Theta sum_band(const T* grads, const W* centres, int64_t task) const {
    const int64_t length = 2 * grids_.x.extent;
    const int64_t top = task % bands_ * band_;
    const int64_t bottom = std::min(top + band_, grids_.y.extent);
    Theta theta{};
    for (int64_t first = 0; first < length; first += kStretch) {
      const int64_t count = std::min(kStretch, length - first);
      std::array<Lanes<W>, 3> sums{};
      for (int64_t row = top; row < bottom; ++row) {
        const T* const src = grads + (task / bands_ * grids_.y.extent + row) * length + first;
        Lanes<W> by_x{};
        Lanes<W> plain{};
        for_lanes<W>(count, [&](auto at) {
          by_x = fma(load(src, at), load(centres + first, at), by_x);
          plain = plain + load(src, at);
        });
        sums = {sums[0] + by_x, fma(plain, grids_.y.centre<W>(row), sums[1]), sums[2] + plain};
        if ((row - top) % 64 == 63 || row + 1 == bottom) settle(sums, theta);
      }
    }
    return theta;
  }

  /// Empties the vectors into their totals: the even lanes are x, and the odd ones y.
  static HWY_INLINE void settle(std::array<Lanes<W>, 3>& sums, Theta& theta) {
    for (int k = 0; k < 3; ++k) {
      const Vec<W> sum = std::exchange(sums[k], {}).v;
      theta[k] += sum_of_lanes<W>(hn::OddEven(Lanes<W>(0).v, sum));
      theta[3 + k] += sum_of_lanes<W>(hn::OddEven(sum, Lanes<W>(0).v));
    }
  }

  const GridBatch& grids_;
  ColumnCentres<W> centres_;
  int64_t band_, bands_;  // The rows in a band, and the bands in an image.
  Theta* parts_;
};

void affine_grid_backward(const Call<AffineGridBackward>& call) {
  visit_wide(call.problem.dtype, [&]<class W>(W) { call.scratch<ThetaSums<W>>().run(call); });
}

}  // namespace
}  // namespace tenon::detail::x86::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

namespace tenon::detail {

template <>
KernelTable<AffineGrid> kernel_table<AffineGrid, Backend::x86, x86::simd::kIsa>() {
  static constexpr Kernel<AffineGrid> kTable[] = {
      {.name = "x86.rows",
       .packing = kAffineGridPacking,
       .workspace = reserve_wide<x86::simd::ColumnCentres>,
       .run = x86::simd::affine_grid}};
  return kTable;
}

template <>
KernelTable<AffineGridBackward> kernel_table<AffineGridBackward, Backend::x86, x86::simd::kIsa>() {
  static constexpr Kernel<AffineGridBackward> kTable[] = {
      {.name = "x86.bands",
       .packing = kAffineGridPacking,
       .workspace = reserve_wide<x86::simd::ThetaSums>,
       .run = x86::simd::affine_grid_backward}};
  return kTable;
}

}  // namespace tenon::detail
