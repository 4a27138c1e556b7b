#pragma once

#include <algorithm>

#include "common/plans/index_rule.h"

// Ragged data: the rows of a tensor, cut into consecutive runs by a tensor of offsets. Such a run
// is a segment. It may be a graph node's edges, an expert's tokens or a packed document.
//
// The offsets lie on the device, and the host never reads a GPU's. So everything that is planned
// before a launch depends only on the numbers of rows and of segments.

namespace tenon::detail {

/// Rows begin..end-1.
struct RowRange {
  int64_t begin = 0, end = 0;

  TENON_HOST_DEVICE int64_t size() const { return end - begin; }
  TENON_HOST_DEVICE bool empty() const { return end == begin; }
  TENON_HOST_DEVICE bool contains(int64_t row) const { return begin <= row && row < end; }

  /// The rows that are also in `other`. The result lies inside `other`, even if it is empty.
  TENON_HOST_DEVICE RowRange within(RowRange other) const {
    const int64_t first = std::min(std::max(begin, other.begin), other.end);
    return {first, std::max(std::min(end, other.end), first)};
  }

  /// Its `i`th stretch of `side` rows, which is short or empty at the end.
  TENON_HOST_DEVICE RowRange stretch(int64_t i, int64_t side) const {
    return RowRange{begin + i * side, begin + (i + 1) * side}.within(*this);
  }
};

/// Segments 0..count-1, and the two margins. Those are the rows before the first offset and from
/// the last one on, and have the numbers -1 and `count`. Together, all these cover the rows.
///
/// If the offsets are bad, every segment counts as empty, and all rows as margin. A kernel can then
/// run as usual, and so defines its outputs.
struct Segments {
  Segments() = default;
  Segments(const ConstTensorND& tensor, int64_t its_rows)
      : offsets(tensor),
        stride(tensor.layout.strides()[0]),
        count(tensor.layout.numel() - 1),
        rows(its_rows) {}

  /// Checks the layout of a tensor of offsets, and returns the number of segments.
  static int64_t count_of(const char* name, const TensorLayout& layout);

  /// `name` is that of the offsets, and `target` that of the tensor whose rows they count.
  IndexRule rule(const char* op, const char* name, const char* target) const {
    return {.op = op,
            .name = name,
            .shape = {count + 1},
            .kind = IndexRule::Kind::offsets,
            .target = target,
            .limit = rows};
  }

  /// On a CPU, the first offset that breaks the rule, if one does.
  std::optional<IndexFault> first_fault(const IndexRule& by) const;

  /// On a CPU, calls `run(segments)`, and then throws if the offsets are bad.
  template <class Run>
  void run_checked(const IndexRule& by, const Run& run) const {
    const std::optional<IndexFault> fault = first_fault(by);
    const unsigned is_bad = 1;
    Segments checked = *this;
    if (fault) checked.failed = &is_bad;
    run(checked);
    if (fault) throw_index_error(*fault);
  }

  TENON_HOST_DEVICE int64_t start(int64_t segment) const {
    if (segment > count) return rows;
    return segment < 0 || (failed != nullptr && *failed != 0) ? 0 : offsets[segment * stride];
  }
  TENON_HOST_DEVICE RowRange operator[](int64_t segment) const {
    return {start(segment), start(segment + 1)};
  }
  TENON_HOST_DEVICE bool is_margin(int64_t segment) const { return !is_inside(segment, count); }

  /// The segment or margin that holds a row.
  TENON_HOST_DEVICE int64_t holding(int64_t row) const {
    return count_while(count + 1, [&](int64_t segment) { return start(segment) <= row; }) - 1;
  }

  /// Whether rows first..last lie in one segment.
  TENON_HOST_DEVICE bool is_within_one(int64_t first, int64_t last) const {
    const int64_t segment = holding(first);
    return !is_margin(segment) && last < start(segment + 1);
  }

  // A kernel that cuts each segment and margin into stretches of `side` rows needs a number for
  // each stretch, but a running sum of their counts would take a pass of its own. So a segment's
  // stretches are numbered from its start divided by `side`, plus one for each segment before it.
  // That leaves room for them all, and at most one number in each segment names no rows.

  struct Stretch {
    int64_t segment, number;  ///< `number` counts from the start of the segment.
  };

  TENON_HOST_DEVICE int64_t stretches(int64_t side) const { return rows / side + count + 2; }

  TENON_HOST_DEVICE Stretch stretch(int64_t i, int64_t side) const {
    const auto first_of = [&](int64_t segment) { return start(segment) / side + segment + 1; };
    const int64_t segment = count_while(count + 1, [&](int64_t s) { return first_of(s) <= i; }) - 1;
    return {segment, i - first_of(segment)};
  }

  IndexArray offsets;
  int64_t stride = 1, count = 0, rows = 0;
  const unsigned* failed = nullptr;  ///< If this is set to anything but 0, the offsets are bad.
};

}  // namespace tenon::detail
