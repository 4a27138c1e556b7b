#pragma once

#include "common/plans/scattering.h"
#include "x86/engines/scattering/fold.h"
#include "x86/engines/slices/offsets.h"

// The steps from the index of a scatter to the entries of an UpdateFold (see fold.h), which both
// methods of scattering.h share. Tuples are first resolved to byte offsets, as for a gather. Each
// offset is then packed with the number of its update, and those to be skipped are dropped.

HWY_BEFORE_NAMESPACE();
namespace tenon::detail::x86::HWY_NAMESPACE {

/// As resolve_offsets, with kOutside for updates of the padding slice too.
inline bool resolve_updates(const Scattering& problem, IndexArray index, int64_t first,
                            int64_t count, int64_t* offsets) {
  const bool inside = resolve_offsets(problem, index, first, count, offsets);
  if (problem.padding < 0) return inside;
  for (int64_t i = 0, tuple = first % problem.tuples; i < count; ++i) {
    const int64_t at = wrapped(index[tuple], problem.rule.extent(0), problem.rule.bounds);
    offsets[i] = at == problem.padding ? kOutside : offsets[i];
    if (++tuple == problem.tuples) tuple = 0;
  }
  return inside;
}

/// Turns offsets into entries in place, dropping any that are kOutside, and returns how many
/// remain. `all_inside` promises that there is none to drop, which allows vectors.
inline int64_t make_entries(int64_t* offsets, int64_t count, bool all_inside) {
  int64_t kept = 0;
  const Tag<int64_t> d;
  auto positions = hn::Iota(d, 0);
  for (; all_inside && kept + kLanes<int64_t> <= count; kept += kLanes<int64_t>) {
    const auto high = hn::ShiftLeft<UpdateFold::kPositionBits>(hn::LoadU(d, offsets + kept));
    hn::StoreU(hn::Or(high, positions), d, offsets + kept);
    positions = hn::Add(positions, hn::Set(d, kLanes<int64_t>));
  }
  for (int64_t i = kept; i < count; ++i) {
    const int64_t offset = offsets[i];
    offsets[kept] = UpdateFold::entry(offset, i);
    kept += offset != kOutside ? 1 : 0;
  }
  return kept;
}

/// The columns of a slice are its elements, in row-major order. This cuts columns begin..end-1 into
/// runs that are evenly spaced in the table, and calls `f(first column, byte offset, width)` for
/// each.
template <class F>
void for_each_run(const Scattering& problem, int64_t begin, int64_t end, const F& f) {
  Cursor cursor(problem.slice, begin);
  for (int64_t width = 0; begin < end; begin += width, cursor.advance(width)) {
    width = std::min(end - begin, cursor.run());
    f(begin, cursor.offset() * problem.element_size, width);
  }
}

}  // namespace tenon::detail::x86::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
