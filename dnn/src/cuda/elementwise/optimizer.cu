#include "common/elementwise/optimizer.h"

namespace tenon::detail {

template <>
KernelTable<Sgd> kernel_table<Sgd, Backend::cuda>() {
  return {};
}

template <>
KernelTable<AdamW> kernel_table<AdamW, Backend::cuda>() {
  return {};
}

}  // namespace tenon::detail
