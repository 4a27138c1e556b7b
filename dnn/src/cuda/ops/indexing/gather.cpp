#include "common/ops/indexing/gather.h"

#include "cuda/engines/slices/slices.h"

namespace tenon::detail {

template <>
KernelTable<GatherND> kernel_table<GatherND, Backend::cuda>() {
  return cuda::gather_kernels<GatherND>();
}

template <>
KernelTable<Gather> kernel_table<Gather, Backend::cuda>() {
  return cuda::gather_kernels<Gather>();
}

template <>
KernelTable<GatherElements> kernel_table<GatherElements, Backend::cuda>() {
  return cuda::gather_kernels<GatherElements>();
}

}  // namespace tenon::detail
