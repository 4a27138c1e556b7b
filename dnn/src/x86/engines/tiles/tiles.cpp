#include "x86/engines/tiles/tiles.h"

HWY_BEFORE_NAMESPACE();
namespace tenon::detail::x86::HWY_NAMESPACE {
namespace {

constexpr int kPanelVectors = kPanel / kLanes<float>;

/// kRows rows of one panel of sums, in registers.
template <int kRows>
class Tile {
 public:
  HWY_INLINE Tile(float* out, int64_t pitch) : out_(out), pitch_(pitch) {
    for_each([&](int r, int v) {
      if (v == 0) prefetch(out + r * pitch);
      sums_[r][v] = hn::Zero(Tag<float>());
    });
  }

  /// Adds `left(r)` times a row of the panel to each row r.
  template <class Left>
  HWY_INLINE void add(const Left& left, const float* right) {
    Vec<float> row[kPanelVectors];
#pragma GCC unroll 4
    for (int v = 0; v < kPanelVectors; ++v)
      row[v] = hn::LoadU(Tag<float>(), right + v * kLanes<float>);
    for_each([&](int r, int v) {
      sums_[r][v] = hn::MulAdd(hn::Set(Tag<float>(), left(r)), row[v], sums_[r][v]);
    });
  }

  HWY_INLINE void write(Onto onto) const {
    for_each([&](int r, int v) {
      const Whole at{r * pitch_ + v * kLanes<float>};
      store(out_, at, onto == Onto::sums ? load(out_, at) + sums_[r][v] : Floats(sums_[r][v]));
    });
  }

 private:
  template <class F>
  HWY_INLINE static void for_each(const F& f) {
#pragma GCC unroll 8
    for (int r = 0; r < kRows; ++r) {
#pragma GCC unroll 4
      for (int v = 0; v < kPanelVectors; ++v) f(r, v);
    }
  }

  Vec<float> sums_[kRows][kPanelVectors];
  float* out_;
  int64_t pitch_;
};

template <int kRows>
HWY_FLATTEN HWY_NOINLINE void multiply_strip(const Factors a, const Rows b, const Rows c,
                                             int64_t depth, int64_t panels, Onto onto) {
  for (int64_t panel = 0; panel < panels; ++panel) {
    Tile<kRows> tile(c.data + panel * c.panel_stride, c.pitch);
    const float* left = a.data;
    const float* right = b.data + panel * b.panel_stride;
#pragma GCC unroll 4
    for (int64_t k = 0; k < depth; ++k, left += a.depth_stride, right += b.pitch) {
      tile.add([&](int r) { return left[r * a.row_stride]; }, right);
    }
    tile.write(onto);
  }
}

/// The same as load_matrix, for a source whose columns are contiguous.
void load_columns(const ConstMatrix& src, int64_t rows, int64_t columns, Rows dst) {
  const ConstMatrix turned = src.transposed();
  constexpr int64_t kBand = 16;
  constexpr int64_t kStaged = 256;
  alignas(kLine) std::array<float, kBand * kStaged> staged;
  for (int64_t c = 0; c < columns; c += kBand) {
    const int64_t band = std::min(kBand, columns - c);
    if (const float* const direct = row_of(turned, c).as<float>()) {
      for (int64_t i = band; i < 2 * band; ++i) {
        for (int64_t r = 0; r < rows; r += kLine / sizeof(float)) {
          prefetch(direct + r, static_cast<int64_t>(i * sizeof(float) * turned.row_stride));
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

void multiply(Factors a, Rows b, Rows c, Extents extents, Onto onto) {
  static constexpr std::array kStrips = {multiply_strip<1>, multiply_strip<2>, multiply_strip<3>,
                                         multiply_strip<4>, multiply_strip<5>, multiply_strip<6>};
  static_assert(kStrips.size() == kTileRows);
  const int64_t panels = ceil_div(extents.columns, kPanel);
  for (int64_t row = 0, rows = 0; row < extents.rows; row += rows) {
    // A strip of under four rows has too few independent sums to hide the latency of a
    // multiply-add. So if the last would be that thin, it takes rows from the one before.
    const int64_t left = extents.rows - row;
    rows = left <= kTileRows ? left : left < kTileRows + 4 ? left - 4 : kTileRows;
    kStrips[rows - 1](a.from(row), b, {c.row(row), c.pitch, c.panel_stride}, extents.depth, panels,
                      onto);
  }
}

void multiply(const ConstMatrix& a, float* staged, Rows b, Rows c, Extents extents, Onto onto) {
  // Rows of f32 are used where they lie. Anything else is staged in the order that it has.
  if (const float* const direct = row_of(a, 0).as<float>())
    return multiply({direct, a.row_stride, 1}, b, c, extents, onto);
  const bool by_columns = a.row_stride == 1;
  const Rows stage{staged, pitch_for(by_columns ? kStagedRows : extents.depth)};
  for (int64_t row = 0; row < extents.rows; row += kStagedRows) {
    const int64_t rows = std::min(kStagedRows, extents.rows - row);
    by_columns ? load_matrix(a.from(row).transposed(), extents.depth, rows, stage)
               : load_matrix(a.from(row), rows, extents.depth, stage);
    multiply(by_columns ? stage.transposed() : stage.factors(), b, c.from(row),
             {rows, extents.depth, extents.columns}, onto);
  }
}

HWY_FLATTEN void multiply(const float* const* runs, int64_t taps, int64_t offset, const Rows b,
                          const Rows c, const Extents extents, Onto onto) {
  for (int64_t row = 0; row < extents.rows; row += kTileRows) {
    for (int64_t panel = 0; panel * kPanel < extents.columns; ++panel) {
      Tile<kTileRows> tile(c.row(row) + panel * c.panel_stride, c.pitch);
      const float* right = b.data + panel * b.panel_stride;
      for (int64_t tap = 0; tap < taps; ++tap) {
        const float* const* const left = runs + tap * extents.rows + row;
#pragma GCC unroll 4
        for (int64_t k = offset; k < offset + extents.depth; ++k, right += kPanel) {
          tile.add([&](int r) { return left[r][k]; }, right);
        }
      }
      tile.write(onto);
    }
  }
}

void pack_panels(const ConstMatrix& src, int64_t depth, int64_t columns, const Rows packed) {
  const auto panel = [&](int64_t column) {
    return packed.data + column / kPanel * packed.panel_stride;
  };
  // Stale denormals in the spare columns would be slow.
  if (columns % kPanel != 0) std::fill_n(panel(columns), depth * kPanel, 0);
  if (src.row_stride == 1 && src.column_stride != 1) {
    for (int64_t c = 0; c < columns; c += kPanel) {
      load_columns(src.from(0, c), depth, std::min(kPanel, columns - c), {panel(c), kPanel});
    }
    return;
  }
  std::array<float, kWidest> buffer;
  const auto ahead = static_cast<int64_t>(uint64_t{8} * src.row_stride * sizeof(float));
  for (int64_t k = 0; k < depth; ++k) {
    const float* const row = view_run(row_of(src, k), columns, buffer.data());
    for_lanes(columns, [&](auto at) {
      prefetch(row + at.i, ahead);
      store(panel(at.i), Whole{k * kPanel + at.i % kPanel}, load(row, at));
    });
  }
}

void load_matrix(const ConstMatrix& src, int64_t rows, int64_t columns, Rows dst) {
  if (columns == 0) return;
  if (src.row_stride == 1 && src.column_stride != 1) return load_columns(src, rows, columns, dst);
  for (int64_t r = 0; r < rows; ++r) {
    const ConstRun run = row_of(src, r);
    float* const to = dst.row(r);
    if (const float* const direct = run.as<float>()) {
      for_lanes(columns, [=, ahead = uint64_t{8} * src.row_stride](auto at) {
        prefetch(direct + at.i, static_cast<int64_t>(ahead * sizeof(float)));
        store(to, at, load(direct, at));
      });
    } else {
      load_run(run, columns, to);
    }
  }
}

void store_matrix(Rows src, int64_t rows, int64_t columns, const Matrix& dst) {
  for (int64_t r = 0; r < rows && columns > 0; ++r)
    store_run(src.row(r), columns, row_of(dst, r), /*stream=*/false);
}

}  // namespace tenon::detail::x86::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
