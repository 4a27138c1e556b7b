#include "common/ops/indexing/scatter.h"

#include "x86/engines/scattering/scattering.h"

namespace tenon::detail {
namespace x86::HWY_NAMESPACE {
namespace {

template <class Op>
const char* unsuited_to_batches(const Problem<Op>& problem, const Device& /*device*/) {
  if (accumulates_apart(problem)) return "16-bit data must round only once";
  if (problem.batches < 16 && problem.moved() > 16384) return "there are too few batches";
  return cannot_scatter(problem);
}

template <class Op>
void scatter_batches(const Call<Op>& call) {
  copy_data_to_dst(call);
  scatter_by_batch(call.device, call.problem, tensors_of(call));
}

template <class Op>
void scatter_buckets(const Call<Op>& call) {
  copy_data_to_dst(call);
  call.template scratch<BucketScatter>().run(tensors_of(call));
}

template <class Op>
KernelTable<Op> scatter_kernels() {
  static constexpr Packing<Op> kPacking{.contiguous = {"index", "updates"}};
  static constexpr Kernel<Op> kTable[] = {
      {"x86.scatter_batches", kPacking, unsuited_to_batches<Op>, nullptr, scatter_batches<Op>},
      {"x86.scatter_buckets", kPacking, decline_if<Op, cannot_scatter>, reserve<BucketScatter>,
       scatter_buckets<Op>}};
  return kTable;
}

}  // namespace
}  // namespace x86::HWY_NAMESPACE

template <>
KernelTable<ScatterND> kernel_table<ScatterND, Backend::x86, x86::simd::kIsa>() {
  return x86::simd::scatter_kernels<ScatterND>();
}

template <>
KernelTable<Scatter> kernel_table<Scatter, Backend::x86, x86::simd::kIsa>() {
  return x86::simd::scatter_kernels<Scatter>();
}

template <>
KernelTable<ScatterElements> kernel_table<ScatterElements, Backend::x86, x86::simd::kIsa>() {
  return x86::simd::scatter_kernels<ScatterElements>();
}

}  // namespace tenon::detail
