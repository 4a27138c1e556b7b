#pragma once

#include "common/dispatch/kernel.h"
#include "common/plans/lookup.h"
#include "cuda/runtime/device.h"

// The engines behind gathers and scatters: offsets, then copy slices. They count positions in U,
// which is uint32_t or uint64_t.

namespace tenon::detail::cuda {

/// Copies each slice of the table to contiguous `dst`, or zeros where its tuple is outside, and
/// reports the first bad index.
template <class U>
void gather_slices(const CudaDevice& gpu, const Lookup& lookup, const void* table, IndexArray index,
                   void* dst);

struct ScatterScratch {
  unsigned* failed;
  ScatterScratch(const Lookup& /*lookup*/, const Device& /*device*/, Arena& arena)
      : failed(arena.take<unsigned>(1)) {}
};

/// Reports the first bad index, or else copies contiguous `src` into the table. The slices are
/// single elements, and no two of them are the same.
template <class U>
void scatter_distinct(const CudaDevice& gpu, const Lookup& lookup, const void* src,
                      IndexArray index, void* table, ScatterScratch scratch);

/// The `declines` of a kernel that counts in 32 bits.
template <class Op>
const char* moves_too_much(const Problem<Op>& problem, const Device& /*device*/) {
  return fits_32_bits(problem.moved()) ? nullptr : "it moves 2^31 elements or more";
}

template <class Op, class U>
void run_gather(const Call<Op>& call) {
  gather_slices<U>(gpu_of(call.device), call.problem, call.in.src.data, IndexArray(call.in.index),
                   call.out.dst.data);
}

/// The kernels of a gather whose tensors are `src`, `index` and `dst`.
template <class Op>
KernelTable<Op> gather_kernels() {
  static constexpr Packing kPacking{.contiguous = {"index", "dst"}};
  static constexpr Kernel<Op> kTable[] = {
      {"cuda.gather32", kPacking, moves_too_much<Op>, nullptr, run_gather<Op, uint32_t>},
      {"cuda.gather64", kPacking, nullptr, nullptr, run_gather<Op, uint64_t>}};
  return kTable;
}

}  // namespace tenon::detail::cuda
