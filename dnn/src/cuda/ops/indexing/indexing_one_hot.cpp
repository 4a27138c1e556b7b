#include "common/ops/indexing/indexing_one_hot.h"

#include "cuda/engines/slices/slices.h"

namespace tenon::detail {
namespace cuda {
namespace {

template <class U>
void set_one_hot(const Call<IndexingSetOneHot>& call) {
  if (call.out.dst.data != call.in.data.data) call.device.repack(call.in.data, call.out.dst);
  scatter_distinct<U>(gpu_of(call.device), call.problem, call.in.sub.data,
                      IndexArray(call.in.index), call.out.dst.data, call.scratch<ScatterScratch>());
}

}  // namespace
}  // namespace cuda

template <>
KernelTable<IndexingOneHot> kernel_table<IndexingOneHot, Backend::cuda>() {
  return cuda::gather_kernels<IndexingOneHot>();
}

template <>
KernelTable<IndexingSetOneHot> kernel_table<IndexingSetOneHot, Backend::cuda>() {
  static constexpr Packing<IndexingSetOneHot> kPacking{.contiguous = {"index", "sub"}};
  static constexpr Kernel<IndexingSetOneHot> kTable[] = {
      {"cuda.scatter32", kPacking, cuda::moves_too_much, reserve<cuda::ScatterScratch>,
       cuda::set_one_hot<uint32_t>},
      {"cuda.scatter64", kPacking, nullptr, reserve<cuda::ScatterScratch>,
       cuda::set_one_hot<uint64_t>}};
  return kTable;
}

}  // namespace tenon::detail
