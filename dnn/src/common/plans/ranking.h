#pragma once

#include "common/dispatch/kernel.h"
#include "common/math/ordering.h"
#include "common/plans/lines.h"

// Sort, TopK, Argmax, Argmin and Unique all put the elements of each line in order, and use the
// first k: the whole line for a sort, and one element for Argmax. Kernels compare integer keys in
// place of the elements (see Ordering), so they are compiled for each width of key and not for each
// dtype.

namespace tenon::detail {

/// The one problem behind Sort, TopK, Argmax, Argmin and Unique: the first `k` of each line.
struct Ranking {
  Lines lines;
  DType dtype;
  KeyOrder direction;
  int64_t k;

  bool is_idle() const { return lines.count() == 0 || k == 0; }
};

/// Why Keyed cannot hold the positions of a line, or null.
inline const char* too_long_to_rank(const Ranking& problem) {
  const bool fits = size_of(problem.dtype) == 8 || problem.lines.length < UINT32_MAX;
  return fits ? nullptr : "the axis has 2^32 - 1 elements or more";
}

/// The `workspace` of a kernel whose scratch memory is a `Scratch<Key>`, unless it is idle.
template <template <class> class Scratch, class Op>
void reserve_by_key(const Problem<Op>& problem, const Device& device, Arena& arena) {
  if (problem.is_idle()) return;
  visit_key(problem.dtype, [&]<class Key>(Key) { reserve<Scratch<Key>>(problem, device, arena); });
}

}  // namespace tenon::detail
