#include "common/ops/reduction/reduce.h"

#include "common/math/float_array.h"
#include "common/ops/reduction/reduce_gradient.h"
#include "cuda/engines/map/map.h"
#include "cuda/engines/reducer/reducer.h"

namespace tenon::detail {

template <>
KernelTable<Reduce> kernel_table<Reduce, Backend::cuda>() {
  static constexpr Kernel<Reduce> kTable[] = {
      {.name = "cuda.sweep",
       .packing = kReducePacking,
       .workspace = reserve<cuda::Reducer>,
       .run = [](const Call<Reduce>& call) {
         call.scratch<cuda::Reducer>().run(call.in.src.data, data_of<void>(call.in.addend),
                                           call.out.dst.data);
       }}};
  return kTable;
}

template <>
KernelTable<ReduceBackward> kernel_table<ReduceBackward, Backend::cuda>() {
  static constexpr auto kTable =
      ReduceGradient<cuda::map, cuda::Reducer>::kernels("cuda.broadcast", "cuda.recompute");
  return kTable;
}

}  // namespace tenon::detail
