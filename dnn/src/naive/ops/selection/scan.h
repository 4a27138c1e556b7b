#pragma once

#include "common/ops/selection/scanning.h"
#include "naive/numbers.h"

namespace tenon::detail::naive {

/// The coordinates of the element of a line that is scanned after `done` others.
inline Dims scanned_at(const Scanning& problem, const Dims& line, int64_t done) {
  return line.with(problem.axis, problem.reverse ? problem.lines.length - 1 - done : done);
}

/// `reduction` is `add` or `mul`.
inline void scan_each_line(const Scanning& problem, Reduction reduction, const ConstTensorND& src,
                           const TensorND& dst) {
  visit_number(src.layout.dtype(), [&]<class Number>(Number) {
    for_each_line(src.layout, problem.axis, [&](const Dims& line) {
      Number total = reduction == Reduction::mul ? 1 : 0;
      for (int64_t j = 0; j < problem.lines.length; ++j) {
        const Dims at = scanned_at(problem, line, j);
        const Number before = total;
        total = combine(reduction, total, load_as<Number>(src, at));
        store_as(dst, at, problem.exclusive ? before : total);
      }
    });
  });
}

}  // namespace tenon::detail::naive
