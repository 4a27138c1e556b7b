#pragma once

#include "common/dispatch/kernel.h"
#include "common/plans/gather_form.h"
#include "x86/simd/simd.h"

// The engine behind the gathers. Each tuple of the index names a slice of a table (see Lookup), and
// the slices are copied, end to end, into dst.
//
// A gather is limited by cache misses, since each slice may lie anywhere. A core can have many
// misses under way at once, but only if it knows the addresses early. So the work has two steps. A
// few hundred tuples are first checked and resolved to byte offsets, with vectors (see offsets.h).
// The copy then prefetches the slices some way down that list while it moves the present one. Short
// slices are moved in pieces whose size is fixed at compile time, the last of which overlaps the
// one before, so they need no loop for a remainder.
//
// Two kinds of lookup gain nothing from that, since their picks lie close together, and have loops
// of their own: single elements from a window that fits the cache (see picks.h), and a short index
// that is applied again and again, such as one that takes a few columns of every row.
//
// A task is a stretch of dst: many whole slices, or a piece of a huge one. The engine only moves
// bytes, so it depends on the size of an element and not on its dtype.

namespace tenon::detail::x86::HWY_NAMESPACE {

/// Copies each slice of the table to contiguous `dst`, or zeros where its tuple is outside. Then
/// throws for the first bad index.
void gather_slices(const Device& device, const Lookup& lookup, const void* table, IndexArray index,
                   void* dst);

template <class Op>
void run_gather(const Call<Op>& call) {
  gather_slices(call.device, call.problem, call.in.src.data, IndexArray(call.in.index),
                call.out.dst.data);
}

/// The kernels of a gather whose tensors are `src`, `index` and `dst`.
template <class Op>
KernelTable<Op> gather_kernels() {
  static constexpr Kernel<Op> kTable[] = {
      {"x86.gather.rows",
       {.contiguous = {"dst"}},
       unless_index_is_broadcast<Problem<Op>>,
       nullptr,
       run_gather<Op>},
      {.name = "x86.gather", .packing = {.contiguous = {"index", "dst"}}, .run = run_gather<Op>}};
  return std::span(kTable).subspan(std::is_same_v<Op, GatherElements> ? 0 : 1);
}

}  // namespace tenon::detail::x86::HWY_NAMESPACE
