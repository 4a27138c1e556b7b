#pragma once

#include "common/plans/resampling.h"
#include "x86/runtime/parallel.h"

namespace tenon::detail::x86 {

/// A row of the outputs of a Resampling.
struct OutputRow {
  int64_t depth, height;  ///< The extents.
  int64_t plane, z, y;

  OutputRow(const Resampling& plan, int64_t row)
      : depth(plan.depth.outputs()),
        height(plan.height.outputs()),
        plane(row / height / depth),
        z(row / height % depth),
        y(row % height) {}

  void advance() {
    if (++y < height) return;
    y = 0;
    if (++z < depth) return;
    z = 0;
    ++plane;
  }
};

/// How a Resampling is cut into pieces of bands: see separable.h. All the bands of one piece come
/// first, so a thread seldom has to work out the taps of another. The cut does not depend on the
/// number of threads.
struct RowTasks {
  const Resampling& plan;
  int64_t rows;
  int64_t piece;     ///< The most columns in a task.
  int64_t band = 1;  ///< The most rows.

  /// A piece of a row has about `elements` inputs or outputs, whichever are more.
  RowTasks(const Resampling& resampling, int64_t elements)
      : plan(resampling), rows(plan.planes * plan.depth.outputs() * plan.height.outputs()) {
    constexpr int64_t kUnit = 16;  // Columns that fill any vector.
    const int64_t columns = plan.width.outputs();
    const int64_t fitting =
        elements / plan.channels * columns / std::max(plan.width.inputs(), columns);
    const int64_t pieces = ceil_div(columns, std::max({fitting, kUnit, plan.width.least_run()}));
    piece = std::min(ceil_div(ceil_div(columns, pieces), kUnit) * kUnit, columns);
  }

  int64_t bands() const { return ceil_div(rows, band); }
  int64_t count() const { return ceil_div(plan.width.outputs(), piece) * bands(); }

  /// The tasks that a thread takes at a time, if each element costs this many bytes of traffic.
  int64_t chunk(const Device& device, int64_t bytes) const {
    const auto each = [&](int64_t pixels) {
      return pixels * plan.planes * plan.channels / std::max<int64_t>(count(), 1);
    };
    const int64_t elements = std::max(each(plan.input_pixels()), each(plan.output_pixels()));
    return even_chunk(device, count(), std::min(elements, kTaskBytes) * bytes);
  }

  /// Calls `f(columns, rows)` for tasks begin..end-1, and `prepare(columns)` before each new piece.
  template <class Prepare, class F>
  void for_each(int64_t begin, int64_t end, const Prepare& prepare, const F& f) const {
    for (int64_t task = begin; task < end;) {
      const int64_t first = task / bands() * piece;
      const AxisSpan columns{first, std::min(first + piece, plan.width.outputs())};
      prepare(columns);
      for (int64_t row = task % bands() * band; row < rows && task < end; row += band, ++task)
        f(columns, AxisSpan{row, std::min(row + band, rows)});
    }
  }
};

}  // namespace tenon::detail::x86
