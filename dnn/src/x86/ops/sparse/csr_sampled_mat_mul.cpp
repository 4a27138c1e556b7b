#include "common/ops/sparse/csr_sampled_mat_mul.h"
#include "x86/ops/sparse/csr.h"
#include "x86/ops/sparse/dots.h"

// A task is a stretch of the entries, so long rows are shared among the threads. It takes four
// entries of a row at a time, which share the loads of `a` and the sum across the lanes. The rows
// of `b` lie anywhere, but the indices say which come next, so they are prefetched.

HWY_BEFORE_NAMESPACE();
namespace tenon::detail::x86::HWY_NAMESPACE {
namespace {

template <class T>
struct SampledProduct {
  const T *a, *b;
  T* values;
  IndexArray indices;
  int64_t heads, dim, last_entry;

  HWY_FLATTEN void operator()(int64_t row, int64_t begin, int64_t end) const {
    const SampledProduct own = *this;
    const int64_t width = heads * dim;
    const int64_t bytes = std::min<int64_t>(width * sizeof(T), 1024);
    for (int64_t entry = begin; entry < end; entry += 4) {
      const int64_t count = std::min<int64_t>(end - entry, 4);
      std::array<const T*, 4> others;
      for (int64_t i = 0; i < 4; ++i)
        others[i] = own.b + own.indices[std::min(entry + i, end - 1)] * width;
      for (int64_t i = 0; i < count; ++i) {
        const T* const next = own.b + own.indices[std::min(entry + i + 8, own.last_entry)] * width;
        for (int64_t byte = 0; byte < bytes; byte += kLine) prefetch(next, byte);
      }
      for (int64_t head = 0; head < own.heads; ++head) {
        const auto dots = four_dots(own.a + row * width + head * own.dim, others, own.dim);
        for (int64_t i = 0; i < count; ++i)
          own.values[(entry + i) * own.heads + head] = narrow<T>(dots[i]);
        for (const T*& other : others) other += own.dim;
      }
    }
  }
};

void csr_sampled_mat_mul(const Call<CsrSampledMatMul>& call) {
  const Problem<CsrSampledMatMul>& problem = call.problem;
  const IndexArray indptr(call.in.indptr);
  const IndexArray indices(call.in.indices);
  const TensorND& values = call.out.values;
  check_rows(call.device, problem, indptr, values);
  check_columns(call.device, problem, indptr, indices, values);
  if (values.layout.empty()) return;
  if (indptr[problem.rows] - indptr[0] < problem.entries) clear(call.device, values);
  visit_float(problem.dtype, [&]<class T>(T) {
    const SampledProduct<T> product{
        call.in.a.as<T>(), call.in.b.as<T>(), values.as<T>(),          indices,
        problem.heads,     problem.dim,       indptr[problem.rows] - 1};
    for_each_row_run(call.device, problem.rows, indptr, product,
                     problem.heads * problem.dim * sizeof(T) / 4);
  });
}

}  // namespace
}  // namespace tenon::detail::x86::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

namespace tenon::detail {

template <>
KernelTable<CsrSampledMatMul> kernel_table<CsrSampledMatMul, Backend::x86, x86::simd::kIsa>() {
  static constexpr Kernel<CsrSampledMatMul> kTable[] = {
      {.name = "x86.dots",
       .packing = {.contiguous = {"indptr", "indices", "a", "b", "values"}},
       .run = x86::simd::csr_sampled_mat_mul}};
  return kTable;
}

}  // namespace tenon::detail
