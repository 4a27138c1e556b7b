#pragma once

#include "common/dispatch/kernel.h"
#include "common/plans/gather_form.h"
#include "cuda/runtime/device.h"

// The engine of the gathers. The tensor that is indexed is the table. Each tuple of coordinates in
// the index names a slice of it, which may be anything from one element to a whole sub-tensor, and
// a gather copies those slices one after another into its output (see Lookup).
//
// Threads are assigned to the output, not to slices. It is cut into units, the widest of 1 to 16
// bytes that the alignment of every slice allows, and neighbouring threads take neighbouring units.
// Each reads the tuple of its own slice, and then copies its unit. So the work is even whatever the
// size of a slice, stores always coalesce, and loads do as far as a slice is contiguous. The load
// from the table must wait for the load of the index, so a thread works on four units at once to
// overlap those waits. The same launch checks the indices.
//
// There is also a scatter for single elements that cannot collide; engines/scattering has the
// general ones. Both functions count positions in U, which is uint32_t where that is enough, since
// its arithmetic is cheaper, and otherwise uint64_t.

namespace tenon::detail::cuda {

/// Copies each slice of the table to contiguous `dst`, or zeros where its tuple is outside, and
/// reports the first bad index.
template <class U>
void gather_slices(const CudaDevice& gpu, const Lookup& lookup, const void* table, IndexArray index,
                   void* dst);

/// The flag by which the check of the index stops the scatter that follows it.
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
  static constexpr Packing<Op> kPacking{.contiguous = {"index", "dst"}};
  static constexpr Kernel<Op> kTable[] = {
      {"cuda.gather32.rows",
       {.contiguous = {"dst"}},
       unless_index_is_broadcast<Problem<Op>, moves_too_much<Op>>,
       nullptr,
       run_gather<Op, uint32_t>},
      {"cuda.gather32", kPacking, moves_too_much<Op>, nullptr, run_gather<Op, uint32_t>},
      {"cuda.gather64", kPacking, nullptr, nullptr, run_gather<Op, uint64_t>}};
  return std::span(kTable).subspan(std::is_same_v<Op, GatherElements> ? 0 : 1);
}

}  // namespace tenon::detail::cuda
