#include "x86/ops/sparse/csr.h"

#include "x86/simd/index_range.h"
#include "x86/simd/writer.h"

HWY_BEFORE_NAMESPACE();
namespace tenon::detail::x86::HWY_NAMESPACE {
namespace {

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

template <class Index>
bool are_ordered(const Device& device, const Csr& csr, const Index* indptr, int64_t* lengths) {
  constexpr int64_t kBatch = 128;
  if (indptr[0] < 0 || indptr[csr.rows] > csr.indptr_rule.limit) return false;
  const bool stream = lengths != nullptr && should_stream(csr.rows * 8);
  return parallel_all(device, csr.rows, even_chunk(device, csr.rows, 16, kLine),
                      [&](int64_t begin, int64_t end) {
                        if (lengths != nullptr && !stream)
                          return differences(indptr + begin, end - begin, lengths + begin);
                        Writer writer(lengths == nullptr ? nullptr : lengths + begin, stream);
                        for (int64_t first = begin; first < end; first += kBatch) {
                          const int64_t n = std::min(kBatch, end - first);
                          if (!differences(indptr + first, n, writer.next<int64_t>())) return false;
                          if (lengths != nullptr) writer.commit(n * 8);
                        }
                        return true;
                      });
}

}  // namespace

void check_rows(const Device& device, const Csr& csr, IndexArray indptr, const TensorND& dst,
                int64_t* lengths) {
  if (indptr.visit([&](const auto* typed) { return are_ordered(device, csr, typed, lengths); }))
    return;
  clear(device, dst);
  check_indices(csr.indptr_rule, indptr, 0, csr.rows + 1);
}

void check_columns(const Device& device, const Csr& csr, IndexArray indptr, IndexArray indices,
                   const TensorND& dst) {
  const int64_t begin = indptr[0];
  const int64_t end = indptr[csr.rows];
  const bool inside = indices.visit([&](const auto* typed) {
    return all_between(device, typed + begin, end - begin, 0, csr.columns() - 1);
  });
  if (inside) return;
  clear(device, dst);
  check_indices(csr.column_rule, indices, begin, end);
}

}  // namespace tenon::detail::x86::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
