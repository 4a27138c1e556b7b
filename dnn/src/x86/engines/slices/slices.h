#pragma once

#include "common/dispatch/kernel.h"
#include "common/plans/lookup.h"
#include "x86/simd/simd.h"

// The engine behind gathers: offsets, then copy slices.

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
      {.name = "x86.gather", .packing = {.contiguous = {"index", "dst"}}, .run = run_gather<Op>}};
  return kTable;
}

}  // namespace tenon::detail::x86::HWY_NAMESPACE
