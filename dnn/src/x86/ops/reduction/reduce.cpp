#include "common/ops/reduction/reduce.h"
#include "common/math/float_array.h"
#include "common/ops/reduction/reduce_gradient.h"
#include "x86/engines/map/map.h"
#include "x86/engines/reducer/reducer.h"

namespace tenon::detail {

template <>
KernelTable<Reduce> kernel_table<Reduce, Backend::x86, x86::simd::kIsa>() {
  using x86::simd::Reducer;
  static constexpr Kernel<Reduce> kTable[] = {
      {.name = "x86.fold",
       .packing = kReducePacking,
       .workspace = reserve<Reducer>,
       .run = [](const Call<Reduce>& call) {
         call.scratch<Reducer>().run(call.in.src.data, data_of<void>(call.in.addend),
                                     call.out.dst.data);
       }}};
  return kTable;
}

template <>
KernelTable<ReduceBackward> kernel_table<ReduceBackward, Backend::x86, x86::simd::kIsa>() {
  static constexpr auto kTable =
      ReduceGradient<x86::simd::map, x86::simd::Reducer>::kernels("x86.map", "x86.fold_and_map");
  return kTable;
}

}  // namespace tenon::detail
