#include "common/indexing/gather_nd.h"

#include "x86/indexing/slices.h"

namespace tenon::detail {
namespace {

void gather_nd(const Call<GatherND>& call) {
  x86::simd::gather_slices(call.device, call.problem, call.in.src.data, IndexArray(call.in.index),
                           call.out.dst.data);
}

}  // namespace

template <>
KernelTable<GatherND> kernel_table<GatherND, Backend::x86, x86::simd::kIsa>() {
  static constexpr Kernel<GatherND> kTable[] = {
      {.name = "x86.gather", .packing = {.contiguous = {"index", "dst"}}, .run = gather_nd}};
  return kTable;
}

}  // namespace tenon::detail
