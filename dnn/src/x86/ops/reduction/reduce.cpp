#include "common/ops/reduction/reduce.h"
#include "common/math/float_array.h"
#include "common/ops/reduction/reduce_gradient.h"
#include "x86/engines/map/map.h"
#include "x86/engines/reducer/reducer.h"

namespace tenon::detail {

template <>
KernelTable<Reduce> kernel_table<Reduce, Backend::x86, x86::simd::kIsa>() {
  using x86::simd::Reducer;
  constexpr auto kRun = [](const Call<Reduce>& call) {
    call.scratch<Reducer>().run(call.in.src.data, data_of<void>(call.in.addend), call.out.dst.data);
  };
  constexpr auto kUnsliced = [](const Problem<Reduce>& problem, const Device& /*device*/) {
    const bool is_slice = !problem.is_dense && Reducer::takes_gaps_of(problem);
    return is_slice ? nullptr : "it is for long contiguous rows with gaps between them";
  };
  static constexpr Kernel<Reduce> kTable[] = {
      {"x86.fold_slice", {.alike = {"dst", "addend"}}, kUnsliced, reserve<Reducer>, kRun},
      {"x86.fold", kReducePacking, nullptr, reserve<Reducer>, kRun}};
  return kTable;
}

template <>
KernelTable<ReduceBackward> kernel_table<ReduceBackward, Backend::x86, x86::simd::kIsa>() {
  static constexpr auto kTable =
      ReduceGradient<x86::simd::map, x86::simd::Reducer>::kernels("x86.map", "x86.fold_and_map");
  return kTable;
}

}  // namespace tenon::detail
