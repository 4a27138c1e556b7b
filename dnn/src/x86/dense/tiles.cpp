#include "x86/dense/tiles.h"

HWY_BEFORE_NAMESPACE();
namespace tenon::detail::x86::HWY_NAMESPACE {
namespace {

constexpr int kPanelVectors = kPanel / kLanes<float>;

/// kRows rows of `multiply`.
template <int kRows>
HWY_NOINLINE void multiply_strip(const Factors a, const Rows b, const Rows c, int64_t depth,
                                 int64_t panels, Onto onto) {
  for (int64_t panel = 0; panel < panels; ++panel) {
    float* const out = c.data + panel * c.panel_stride;
    Vec<float> sums[kRows][kPanelVectors];
#pragma GCC unroll 8
    for (int r = 0; r < kRows; ++r) {
      prefetch(out + r * c.pitch);
#pragma GCC unroll 4
      for (int v = 0; v < kPanelVectors; ++v) sums[r][v] = hn::Zero(Tag<float>());
    }
    const float* left = a.data;
    const float* right = b.data + panel * b.panel_stride;
#pragma GCC unroll 2
    for (int64_t k = 0; k < depth; ++k, left += a.depth_stride, right += b.pitch) {
      Vec<float> row[kPanelVectors];
#pragma GCC unroll 4
      for (int v = 0; v < kPanelVectors; ++v)
        row[v] = hn::LoadU(Tag<float>(), right + v * kLanes<float>);
#pragma GCC unroll 8
      for (int r = 0; r < kRows; ++r) {
        const Vec<float> factor = hn::Set(Tag<float>(), left[r * a.row_stride]);
#pragma GCC unroll 4
        for (int v = 0; v < kPanelVectors; ++v) sums[r][v] = hn::MulAdd(factor, row[v], sums[r][v]);
      }
    }
#pragma GCC unroll 8
    for (int r = 0; r < kRows; ++r) {
#pragma GCC unroll 4
      for (int v = 0; v < kPanelVectors; ++v) {
        const Whole at{r * c.pitch + v * kLanes<float>};
        store(out, at, onto == Onto::sums ? load(out, at) + sums[r][v] : Floats(sums[r][v]));
      }
    }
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
    // Fewer than four rows wait on their own sums, so the last two strips share what is left.
    const int64_t left = extents.rows - row;
    rows = left <= kTileRows ? left : left < kTileRows + 4 ? left - 4 : kTileRows;
    kStrips[rows - 1](a.from(row), b, {c.row(row), c.pitch, c.panel_stride}, extents.depth, panels,
                      onto);
  }
}

HWY_FLATTEN void load_matrix(const ConstMatrix& src, int64_t rows, int64_t columns, Rows dst) {
  if (columns == 0) return;
  if (src.row_stride == 1 && src.column_stride != 1) return load_columns(src, rows, columns, dst);
  for (int64_t r = 0; r < rows; ++r) {
    const ConstRun run = row_of(src, r);
    float* const to = dst.row(r);
    if (const float* const direct = run.as<float>()) {
      for_lanes(columns, [=, ahead = 4 * src.row_stride](auto at) {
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
