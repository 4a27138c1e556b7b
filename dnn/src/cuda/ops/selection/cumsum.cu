#include "common/ops/selection/cumsum.h"
#include "cuda/ops/selection/scans.cuh"

namespace tenon::detail {

template <>
KernelTable<Cumsum> kernel_table<Cumsum, Backend::cuda>() {
  return cuda::ScanKernels<Cumsum, std::type_identity_t>::table();
}

}  // namespace tenon::detail
