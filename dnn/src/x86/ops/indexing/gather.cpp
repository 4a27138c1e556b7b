#include "common/ops/indexing/gather.h"

#include "x86/engines/slices/slices.h"

namespace tenon::detail {

template <>
KernelTable<GatherND> kernel_table<GatherND, Backend::x86, x86::simd::kIsa>() {
  return x86::simd::gather_kernels<GatherND>();
}

template <>
KernelTable<Gather> kernel_table<Gather, Backend::x86, x86::simd::kIsa>() {
  return x86::simd::gather_kernels<Gather>();
}

template <>
KernelTable<GatherElements> kernel_table<GatherElements, Backend::x86, x86::simd::kIsa>() {
  return x86::simd::gather_kernels<GatherElements>();
}

}  // namespace tenon::detail
