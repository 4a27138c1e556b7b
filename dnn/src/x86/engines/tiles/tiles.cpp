#include "x86/engines/tiles/tiles.h"

HWY_BEFORE_NAMESPACE();
namespace tenon::detail::x86::HWY_NAMESPACE {
namespace {

constexpr int kPanelVectors = kPanel<float> / kLanes<float>;

/// kRows rows of sums, of the first kVectors vectors of a panel, in registers.
template <class W, int kRows, int kVectors = kPanelVectors>
class Tile {
 public:
  HWY_INLINE Tile(W* out, int64_t pitch) : out_(out), pitch_(pitch) {
    for_each([&](int r, int v) {
      if (v * sizeof(Vec<W>) % kLine == 0) prefetch(out + r * pitch + v * kLanes<W>);
      sums_[r][v] = hn::Zero(Tag<W>());
    });
  }

  /// Adds `left(r)` times a row of the panel to each row r.
  template <class Left>
  HWY_INLINE void add(const Left& left, const W* right) {
    Vec<W> row[kVectors];
#pragma GCC unroll 4
    for (int v = 0; v < kVectors; ++v) row[v] = hn::LoadU(Tag<W>(), right + v * kLanes<W>);
    for_each([&](int r, int v) {
      sums_[r][v] = hn::MulAdd(hn::Set(Tag<W>(), left(r)), row[v], sums_[r][v]);
    });
  }

  HWY_INLINE void write(Onto onto) const {
    for_each([&](int r, int v) {
      const Whole at{r * pitch_ + v * kLanes<W>};
      store(out_, at, onto == Onto::sums ? load(out_, at) + sums_[r][v] : Lanes<W>(sums_[r][v]));
    });
  }

 private:
  template <class F>
  HWY_INLINE static void for_each(const F& f) {
#pragma GCC unroll 8
    for (int r = 0; r < kRows; ++r) {
#pragma GCC unroll 4
      for (int v = 0; v < kVectors; ++v) f(r, v);
    }
  }

  Vec<W> sums_[kRows][kVectors];
  W* out_;
  int64_t pitch_;
};

template <class W, int kRows, int kVectors>
HWY_FLATTEN HWY_NOINLINE void multiply_strip(const Factors<W> a, const Rows<W> b, const Rows<W> c,
                                             int64_t depth, int64_t panels, Onto onto) {
  for (int64_t panel = 0; panel < panels; ++panel) {
    Tile<W, kRows, kVectors> tile(c.data + panel * c.panel_stride, c.pitch);
    const W* left = a.data;
    const W* right = b.data + panel * b.panel_stride;
#pragma GCC unroll 4
    for (int64_t k = 0; k < depth; ++k, left += a.depth_stride, right += b.pitch) {
      tile.add([&](int r) { return left[r * a.row_stride]; }, right);
    }
    tile.write(onto);
  }
}

/// multiply_strip for each number of vectors, and within that for each number of rows.
template <class W>
constexpr auto kStrips = []<int... kIndex>(std::integer_sequence<int, kIndex...>) {
  return std::array{multiply_strip<W, kIndex % kTileRows + 1, kIndex / kTileRows + 1>...};
}
(std::make_integer_sequence<int, kTileRows * kPanelVectors>());

/// The same as load_matrix, for a source whose columns are contiguous.
template <class W>
void load_columns(const ConstMatrix& src, int64_t rows, int64_t columns, Rows<W> dst) {
  const ConstMatrix turned = src.transposed();
  constexpr int64_t kBand = 16;
  constexpr int64_t kStaged = 256;
  alignas(kLine) std::array<W, kBand * kStaged> staged;
  for (int64_t c = 0; c < columns; c += kBand) {
    const int64_t band = std::min(kBand, columns - c);
    if (const W* const direct = row_of(turned, c).as<W>()) {
      for (int64_t i = band; i < 2 * band; ++i) {
        for (int64_t r = 0; r < rows; r += kLine / sizeof(W)) {
          prefetch(direct + r, static_cast<int64_t>(i * sizeof(W) * turned.row_stride));
        }
      }
      transpose_words(direct, turned.row_stride, band, rows, dst.data + c, dst.pitch);
      continue;
    }
    for (int64_t r = 0; r < rows; r += kStaged) {
      const int64_t count = std::min(kStaged, rows - r);
      for (int64_t i = 0; i < band; ++i)
        load_run(row_of(turned.from(c, r), i), count, &staged[i * kStaged]);
      transpose_words(staged.data(), kStaged, band, count, dst.row(r) + c, dst.pitch);
    }
  }
}

}  // namespace

template <class W>
void multiply(Factors<W> a, Rows<W> b, Rows<W> c, Extents extents, Onto onto) {
  const int64_t vectors = ceil_div(extents.columns, kLanes<W>);
  const int64_t panels = vectors / kPanelVectors;
  const int64_t rest = vectors % kPanelVectors;
  for (int64_t row = 0, rows = 0; row < extents.rows; row += rows) {
    // A strip of under four rows has too few independent sums to hide the latency of a
    // multiply-add. So if the last would be that thin, it takes rows from the one before.
    const int64_t left = extents.rows - row;
    rows = left <= kTileRows ? left : left < kTileRows + 4 ? left - 4 : kTileRows;
    const auto run = [&](int64_t first, int64_t count, int64_t width) {
      kStrips<W>[(width - 1) * kTileRows + rows - 1](
          a.from(row), {b.data + first * b.panel_stride, b.pitch, b.panel_stride},
          {c.row(row) + first * c.panel_stride, c.pitch, c.panel_stride}, extents.depth, count,
          onto);
    };
    if (panels > 0) run(0, panels, kPanelVectors);
    if (rest > 0) run(panels, 1, rest);
  }
}

template <class W>
void multiply(const ConstMatrix& a, W* staged, Rows<W> b, Rows<W> c, Extents extents, Onto onto) {
  // Rows of W are used where they lie. Anything else is staged in the order that it has.
  if (const W* const direct = row_of(a, 0).as<W>())
    return multiply<W>({direct, a.row_stride, 1}, b, c, extents, onto);
  const bool by_columns = a.row_stride == 1;
  const Rows<W> stage{staged, pitch_for<W>(by_columns ? kStagedRows : extents.depth)};
  for (int64_t row = 0; row < extents.rows; row += kStagedRows) {
    const int64_t rows = std::min(kStagedRows, extents.rows - row);
    by_columns ? load_matrix(a.from(row).transposed(), extents.depth, rows, stage)
               : load_matrix(a.from(row), rows, extents.depth, stage);
    multiply(by_columns ? stage.transposed() : stage.factors(), b, c.from(row),
             {rows, extents.depth, extents.columns}, onto);
  }
}

template <class W>
HWY_FLATTEN void multiply(const W* const* runs, int64_t taps, int64_t offset, const Rows<W> b,
                          const Rows<W> c, const Extents extents, Onto onto) {
  for (int64_t row = 0; row < extents.rows; row += kTileRows) {
    for (int64_t panel = 0; panel * kPanel<W> < extents.columns; ++panel) {
      Tile<W, kTileRows> tile(c.row(row) + panel * c.panel_stride, c.pitch);
      const W* right = b.data + panel * b.panel_stride;
      for (int64_t tap = 0; tap < taps; ++tap) {
        const W* const* const left = runs + tap * extents.rows + row;
#pragma GCC unroll 4
        for (int64_t k = offset; k < offset + extents.depth; ++k, right += kPanel<W>) {
          tile.add([&](int r) { return left[r][k]; }, right);
        }
      }
      tile.write(onto);
    }
  }
}

template <class W>
void pack_panels(const ConstMatrix& src, int64_t depth, int64_t columns, const Rows<W> packed) {
  const auto panel = [&](int64_t column) {
    return packed.data + column / kPanel<W> * packed.panel_stride;
  };
  // Stale denormals in the spare columns would be slow.
  if (columns % kPanel<W> != 0) std::fill_n(panel(columns), depth * kPanel<W>, 0);
  if (src.row_stride == 1 && src.column_stride != 1) {
    for (int64_t c = 0; c < columns; c += kPanel<W>) {
      load_columns<W>(src.from(0, c), depth, std::min(kPanel<W>, columns - c),
                      {panel(c), kPanel<W>});
    }
    return;
  }
  std::array<W, kWidest> buffer;
  const auto ahead = static_cast<int64_t>(uint64_t{8} * src.row_stride * sizeof(W));
  for (int64_t k = 0; k < depth; ++k) {
    const W* const row = view_run(row_of(src, k), columns, buffer.data());
    for_lanes<W>(columns, [&](auto at) {
      prefetch(row + at.i, ahead);
      store(panel(at.i), Whole{k * kPanel<W> + at.i % kPanel<W>}, load(row, at));
    });
  }
}

template <class W>
void load_matrix(const ConstMatrix& src, int64_t rows, int64_t columns, Rows<W> dst) {
  if (columns == 0) return;
  if (src.row_stride == 1 && src.column_stride != 1) return load_columns(src, rows, columns, dst);
  for (int64_t r = 0; r < rows; ++r) {
    const ConstRun run = row_of(src, r);
    W* const to = dst.row(r);
    if (const W* const direct = run.as<W>()) {
      for_lanes<W>(columns, [=, ahead = uint64_t{8} * src.row_stride](auto at) {
        prefetch(direct + at.i, static_cast<int64_t>(ahead * sizeof(W)));
        store(to, at, load(direct, at));
      });
    } else {
      load_run(run, columns, to);
    }
  }
}

template <class W>
void store_matrix(Rows<W> src, int64_t rows, int64_t columns, const Matrix& dst) {
  for (int64_t r = 0; r < rows && columns > 0; ++r)
    store_run(src.row(r), columns, row_of(dst, r), /*stream=*/false);
}

template void multiply(Factors<float>, Rows<float>, Rows<float>, Extents, Onto);
template void multiply(const ConstMatrix&, float*, Rows<float>, Rows<float>, Extents, Onto);
template void multiply(const float* const*, int64_t, int64_t, Rows<float>, Rows<float>, Extents,
                       Onto);
template void pack_panels(const ConstMatrix&, int64_t, int64_t, Rows<float>);
template void load_matrix(const ConstMatrix&, int64_t, int64_t, Rows<float>);
template void store_matrix(Rows<float>, int64_t, int64_t, const Matrix&);

template void multiply(Factors<double>, Rows<double>, Rows<double>, Extents, Onto);
template void multiply(const ConstMatrix&, double*, Rows<double>, Rows<double>, Extents, Onto);
template void multiply(const double* const*, int64_t, int64_t, Rows<double>, Rows<double>, Extents,
                       Onto);
template void pack_panels(const ConstMatrix&, int64_t, int64_t, Rows<double>);
template void load_matrix(const ConstMatrix&, int64_t, int64_t, Rows<double>);
template void store_matrix(Rows<double>, int64_t, int64_t, const Matrix&);

}  // namespace tenon::detail::x86::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
