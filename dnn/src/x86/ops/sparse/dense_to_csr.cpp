#include "common/ops/sparse/dense_to_csr.h"

#include "x86/engines/compaction/compaction.h"

HWY_BEFORE_NAMESPACE();
namespace tenon::detail::x86::HWY_NAMESPACE {
namespace {

struct MatrixMask : Compaction {
  MatrixMask(const Problem<DenseToCsr>& problem, const Device& /*device*/, Arena& arena)
      : Compaction(problem.size, arena) {}
};

/// Writes the starts of the rows that begin in a block, and the columns of its first `count`
/// elements.
template <class Index>
void write_structure(const Call<DenseToCsr>& call, const Compaction::Listing& block,
                     int64_t count) {
  const int64_t columns = call.problem.columns;
  const int64_t first = std::min(block.first_result(), call.out.values.layout.numel());
  const int64_t size = std::min(Compaction::kBlock, call.problem.size - block.origin());
  const uint16_t* const positions = block.positions();
  Index* const indptr = call.out.indptr.as<Index>();
  Index* const indices = call.out.indices.as<Index>() + first;
  int64_t done = 0;
  int64_t row = block.origin() / columns;
  for (int64_t start = row * columns - block.origin(); start < size; start += columns, ++row) {
    if (start >= 0) indptr[row] = static_cast<Index>(first + done);
    for (; done < count && positions[done] < start + columns; ++done) {
      indices[done] = static_cast<Index>(positions[done] - start);
    }
  }
}

void write_blocks(const Call<DenseToCsr>& call, Compaction::Listing& listing) {
  const int64_t capacity = call.out.values.layout.numel();
  std::optional<Writer> values;
  while (listing.next_even_if_empty()) {
    const int64_t count =
        std::clamp<int64_t>(capacity - listing.first_result(), 0, listing.count());
    visit_index(call.param.index_dtype,
                [&]<class Index>(Index) { write_structure<Index>(call, listing, count); });
    if (count == 0) continue;
    if (!values) values.emplace(call.out.values, listing.first_result());
    listing.copy_elements(call.in.src, count, *values);
  }
}

void dense_to_csr(const Call<DenseToCsr>& call) {
  const int64_t total = call.scratch<MatrixMask>().run(
      call, call.in.src, [&](Compaction::Listing& listing) { write_blocks(call, listing); });
  *call.out.count.as<int64_t>() = total;
  pad_index(call.device, call.out.indptr, call.problem.size > 0 ? call.problem.rows : 0,
            std::min(total, call.out.values.layout.numel()));
  pad_index(call.device, call.out.indices, total, -1);
  clear(call.device, call.out.values, total);
}

}  // namespace
}  // namespace tenon::detail::x86::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

namespace tenon::detail {

template <>
KernelTable<DenseToCsr> kernel_table<DenseToCsr, Backend::x86, x86::simd::kIsa>() {
  static constexpr Kernel<DenseToCsr> kTable[] = {
      {.name = "x86.bitmask",
       .packing = {.contiguous = {"src", "indptr", "indices", "values"}},
       .workspace = reserve<x86::simd::MatrixMask>,
       .run = x86::simd::dense_to_csr}};
  return kTable;
}

}  // namespace tenon::detail
