#include "common/indexing/indexing_one_hot.h"

#include "x86/indexing/slices.h"

namespace tenon::detail {
namespace {

void one_hot(const Call<IndexingOneHot>& call) {
  x86::simd::gather_slices(call.device, call.problem, call.in.src.data, IndexArray(call.in.index),
                           call.out.dst.data);
}

void set_one_hot(const Call<IndexingSetOneHot>& call) {
  if (call.out.dst.data != call.in.data.data) call.device.repack(call.in.data, call.out.dst);
  x86::simd::scatter_distinct(call.device, call.problem, call.in.sub.data,
                              IndexArray(call.in.index), call.out.dst.data);
}

}  // namespace

template <>
KernelTable<IndexingOneHot> kernel_table<IndexingOneHot, Backend::x86, x86::simd::kIsa>() {
  static constexpr Kernel<IndexingOneHot> kTable[] = {
      {.name = "x86.gather", .packing = {.contiguous = {"index", "dst"}}, .run = one_hot}};
  return kTable;
}

template <>
KernelTable<IndexingSetOneHot> kernel_table<IndexingSetOneHot, Backend::x86, x86::simd::kIsa>() {
  static constexpr Kernel<IndexingSetOneHot> kTable[] = {
      {.name = "x86.scatter", .packing = {.contiguous = {"index", "sub"}}, .run = set_one_hot}};
  return kTable;
}

}  // namespace tenon::detail
