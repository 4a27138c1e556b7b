#pragma once

#include "common/math/arithmetic.h"

// Which elements each window of a pooling covers, and which windows cover each element. Windows are
// boxes, so this is worked out for one axis at a time. A tap is one element of src in a window;
// positions in the padding are left out. Adaptive windows have no fixed size or stride, but divide
// the axis into `count` nearly equal stretches, which may overlap.

namespace tenon::detail {

/// The windows of a pooling along one spatial axis.
struct Windows {
  int64_t extent = 1;  ///< Of src.
  int64_t count = 1;   ///< The extent of dst.
  int64_t size = 1, stride = 1, dilation = 1, before = 0, after = 0;
  bool adaptive = false, count_padding = false;

  /// The elements of src in one window: `count` of them, `dilation` apart.
  struct Taps {
    int64_t first, count;
    int64_t divisor;  ///< This axis's factor in what an average divides by. At least 1.
  };

  TENON_HOST_DEVICE Taps taps(int64_t window) const {
    if (adaptive) {
      const int64_t first = window * extent / count;
      const int64_t n = ceil_div((window + 1) * extent, count) - first;
      return {first, n, n};
    }
    const int64_t start = window * stride - before;
    const int64_t skipped = taps_before(0, start);
    const int64_t n = taps_before(extent, start) - skipped;
    const int64_t divisor = count_padding ? taps_before(extent + after, start) : n;
    return {start + skipped * dilation, n, divisor > 0 ? divisor : 1};
  }

  struct Range {
    int64_t begin, end;
  };

  /// The windows that reach over an element. With dilation, `holds` says which have it as a tap.
  TENON_HOST_DEVICE Range around(int64_t element) const {
    if (adaptive) return {element * count / extent, ceil_div((element + 1) * count, extent)};
    const int64_t earliest = element + before - (size - 1) * dilation;
    const int64_t end = (element + before) / stride + 1;
    return {earliest > 0 ? ceil_div(earliest, stride) : 0, end < count ? end : count};
  }

  TENON_HOST_DEVICE bool holds(int64_t window, int64_t element) const {
    return dilation == 1 || (element + before - window * stride) % dilation == 0;
  }

 private:
  /// How many taps of the window at `start` lie before `limit`.
  TENON_HOST_DEVICE int64_t taps_before(int64_t limit, int64_t start) const {
    if (limit <= start) return 0;
    const int64_t n = dilation == 1 ? limit - start : ceil_div(limit - start, dilation);
    return n < size ? n : size;
  }
};

}  // namespace tenon::detail
