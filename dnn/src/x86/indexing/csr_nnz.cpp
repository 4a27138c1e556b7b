#include "common/indexing/csr_nnz.h"

#include "x86/indexing/histogram.h"
#include "x86/indexing/index_range.h"
#include "x86/writer.h"

HWY_BEFORE_NAMESPACE();
namespace tenon::detail::x86::HWY_NAMESPACE {
namespace {

using Per = Problem<CsrNnz>::Per;

struct Scratch : Histogram {
  Scratch(const Problem<CsrNnz>& problem, const Device& device, Arena& arena)
      : Histogram(problem.per == Per::column ? problem.entries : 0,
                  problem.per == Per::column ? problem.columns() : 0, device, arena) {}
};

/// lengths[r] = indptr[r + 1] - indptr[r]. Returns whether no length and no row end is negative.
template <class Index>
HWY_INLINE bool differences(const Index* indptr, int64_t rows, int64_t* HWY_RESTRICT lengths) {
  const Tag<int64_t> d;
  auto signs = hn::Zero(d);
  int64_t r = 0;
  for (; r + kLanes<int64_t> <= rows; r += kLanes<int64_t>) {
    prefetch_ahead(indptr + r, kLanes<int64_t>);
    const auto end = load_widened<int64_t>(indptr + r + 1);
    const auto length = hn::Sub(end, load_widened<int64_t>(indptr + r));
    hn::StoreU(length, d, lengths + r);
    signs = hn::Or3(signs, end, length);
  }
  for (; r < rows; ++r) {
    if (indptr[r] < 0 || indptr[r + 1] < indptr[r]) return false;
    lengths[r] = indptr[r + 1] - indptr[r];
  }
  return hn::AllFalse(d, hn::Lt(signs, hn::Zero(d)));
}

/// Checks indptr, and writes the row lengths if `dst` is not null.
template <class Index>
bool scan_rows(const Call<CsrNnz>& call, int64_t* dst) {
  constexpr int64_t kBatch = 128;
  const Index* const indptr = call.in.indptr.as<Index>();
  const int64_t rows = call.problem.rows;
  if (indptr[0] < 0 || indptr[rows] > call.problem.indptr_rule.limit) return false;
  const bool stream = dst != nullptr && should_stream(call.out.dst.layout.span_bytes());
  return parallel_all(call.device, rows, kTaskBytes / 8, [&](int64_t begin, int64_t end) {
    Writer writer(dst == nullptr ? nullptr : dst + begin, stream);
    for (int64_t first = begin; first < end; first += kBatch) {
      const int64_t n = std::min(kBatch, end - first);
      if (!differences(indptr + first, n, writer.next<int64_t>())) return false;
      if (dst != nullptr) writer.commit(n * 8);
    }
    return true;
  });
}

void csr_nnz(const Call<CsrNnz>& call) {
  const Problem<CsrNnz>& problem = call.problem;
  int64_t* const dst = call.out.dst.as<int64_t>();
  const auto reject = [&](const IndexRule& rule, IndexArray values, int64_t begin, int64_t end) {
    parallel_fill<int64_t>(call.device, dst, call.out.dst.layout.numel(), 0);
    check_indices(rule, values, begin, end);
  };

  const IndexArray indptr(call.in.indptr);
  const bool ordered = visit_index(call.in.indptr.layout.dtype(), [&]<class Index>(Index) {
    return scan_rows<Index>(call, problem.per == Per::row ? dst : nullptr);
  });
  if (!ordered) return reject(problem.indptr_rule, indptr, 0, problem.rows + 1);

  const int64_t begin = indptr[0];
  const int64_t stored = indptr[problem.rows] - begin;
  if (problem.per == Per::matrix) *dst = stored;
  if (!problem.column_rule || !call.in.indices) return;

  const ConstTensorND& indices = *call.in.indices;
  const bool inside = visit_index(indices.layout.dtype(), [&]<class Index>(Index) {
    const Index* const columns = indices.as<Index>() + begin;
    return problem.per == Per::column
               ? call.scratch<Scratch>().count(call.device, columns, stored, dst)
               : all_between(call.device, columns, stored, 0, problem.columns() - 1);
  });
  if (!inside) reject(*problem.column_rule, IndexArray(indices), begin, begin + stored);
}

}  // namespace
}  // namespace tenon::detail::x86::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

namespace tenon::detail {

template <>
KernelTable<CsrNnz> kernel_table<CsrNnz, Backend::x86, x86::simd::kIsa>() {
  static constexpr Kernel<CsrNnz> kTable[] = {
      {.name = "x86.csr",
       .packing = {.contiguous = {"indptr", "indices", "dst"}},
       .workspace = reserve<x86::simd::Scratch>,
       .run = x86::simd::csr_nnz}};
  return kTable;
}

}  // namespace tenon::detail
