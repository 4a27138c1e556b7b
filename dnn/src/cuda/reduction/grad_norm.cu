#include "common/reduction/grad_norm.h"

namespace tenon::detail {

template <>
KernelTable<GradNorm> kernel_table<GradNorm, Backend::cuda>() {
  return {};
}

}  // namespace tenon::detail
