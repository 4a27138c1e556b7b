#include "common/ops/indexing/bincount.h"

#include "x86/engines/histogram/histogram.h"
#include "x86/engines/scattering/scattering.h"
#include "x86/simd/writer.h"

namespace tenon::detail {
namespace x86::HWY_NAMESPACE {
namespace {

template <class F>
void visit_total(const Problem<Bincount>& problem, const F& f) {
  if (!problem.weighted) return f(int64_t{});
  problem.table_dtype == DType::f32 ? f(float{}) : f(double{});
}

template <class Total>
struct BinTables : Histogram<Total> {
  BinTables(const Problem<Bincount>& problem, const Device& device, Arena& arena)
      : Histogram<Total>(problem.count(), problem.bins, device, arena) {}
};

const char* unsuited_to_tables(const Problem<Bincount>& problem, const Device& /*device*/) {
  if (!problem.weighted) return nullptr;
  if (problem.table_dtype != DType::f32 && problem.table_dtype != DType::f64) {
    return "the weights are not f32 or f64";
  }
  return problem.bins <= problem.count() / 2 ? nullptr : "there are too few values a bin";
}

void reserve_tables(const Problem<Bincount>& problem, const Device& device, Arena& arena) {
  visit_total(problem,
              [&]<class Total>(Total) { reserve<BinTables<Total>>(problem, device, arena); });
}

void count_in_tables(const Call<Bincount>& call) {
  const IndexArray index(call.in.index);
  const int64_t size = call.problem.count();
  visit_total(call.problem, [&]<class Total>(Total) {
    const Total* const weights = call.in.weights ? call.in.weights->as<Total>() : nullptr;
    if (call.scratch<BinTables<Total>>().run(call.device, index, 0, size, call.param.bounds,
                                             weights, call.out.dst.as<Total>())) {
      return;
    }
    clear(call.device, call.out.dst);
    check_indices(call.problem.rule, index, 0, size);
  });
}

const char* unsuited_to_scatter(const Problem<Bincount>& problem, const Device& /*device*/) {
  return problem.weighted ? cannot_scatter(problem) : "there are no weights";
}

void scatter_weights(const Call<Bincount>& call) {
  clear(call.device, call.out.dst);
  call.scratch<BucketScatter>().run(
      {call.in.weights->data, IndexArray(call.in.index), call.out.dst.data});
}

}  // namespace
}  // namespace x86::HWY_NAMESPACE

template <>
KernelTable<Bincount> kernel_table<Bincount, Backend::x86, x86::simd::kIsa>() {
  using namespace x86::simd;
  static constexpr Packing<Bincount> kPacking{.contiguous = {"index", "weights", "dst"}};
  static constexpr Kernel<Bincount> kTable[] = {
      {"x86.histogram", kPacking, unsuited_to_tables, reserve_tables, count_in_tables},
      {"x86.scatter_buckets", kPacking, unsuited_to_scatter, reserve<BucketScatter>,
       scatter_weights}};
  return kTable;
}

}  // namespace tenon::detail
