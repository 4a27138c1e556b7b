#include "common/indexing/gather_nd.h"

#include "cuda/indexing/slices.h"

namespace tenon::detail {

template <>
KernelTable<GatherND> kernel_table<GatherND, Backend::cuda>() {
  return cuda::gather_kernels<GatherND>();
}

}  // namespace tenon::detail
