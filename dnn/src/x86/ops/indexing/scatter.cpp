#include "common/ops/indexing/scatter.h"

#include "common/ops/indexing/scatter_mean.h"
#include "x86/engines/map/map.h"
#include "x86/engines/scattering/scattering.h"

namespace tenon::detail {
namespace x86::HWY_NAMESPACE {
namespace {

template <class Op>
const char* unsuited_to_batches(const Problem<Op>& problem, const Device& /*device*/) {
  if (accumulates_apart(problem)) return "16-bit data must round only once";
  if (!suits_batches(problem)) return "there are too few batches";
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

/// For a table of 16-bit floats that is not much larger than its index. Scattering into a copy in
/// f32 rounds only once too, and is quicker than sorting the updates.
class WidenedScatter {
 public:
  static const char* declines(const Scattering& problem) {
    if (!accumulates_apart(problem)) return "it is for reductions on 16-bit floats";
    if (problem.highest < problem.lowest) return "the table is empty";
    if (problem.highest / 16 >= problem.count()) return "the table is much larger than the index";
    return cannot_scatter(widened(problem));
  }

  WidenedScatter(const Scattering& problem, const Device& device, Arena& arena)
      : problem_(widened(problem)), table_(arena.take<float>(problem.highest + 1)) {
    if (!suits_batches(problem_)) buckets_.emplace(problem_, device, arena);
  }

  template <class Op>
  static void run(const Call<Op>& call) {
    const auto own = call.template scratch<WidenedScatter>();
    const TensorND& dst = call.out.dst;
    const TensorND wide{own.table_, dst.layout.dense_like(dst.layout.shape(), DType::f32)};
    const ScatterTensors tensors{call.in.updates.data, IndexArray(call.in.index), own.table_};
    map(call.device, {Elemwise::Mode::identity, DType::f32, {call.in.data}, wide});
    try {
      own.buckets_ ? own.buckets_->run(tensors)
                   : scatter_by_batch(call.device, own.problem_, tensors);
    } catch (const IndexError&) {
      copy_data_to_dst(call);
      throw;
    }
    map(call.device, {Elemwise::Mode::identity, DType::f32, {ConstTensorND(wide)}, dst});
  }

 private:
  static Scattering widened(Scattering problem) {
    problem.table_dtype = DType::f32;
    problem.element_size = sizeof(float);
    return problem;
  }

  Scattering problem_;
  float* table_;
  std::optional<BucketScatter> buckets_;
};

void report_bad_index(const Device& /*device*/, const Lookup& problem, IndexArray index) {
  check_indices(problem.rule, index, 0, problem.index_size());
}

template <class Op>
KernelTable<Op> scatter_kernels() {
  using Mean = MeanScatter<Op, map, report_bad_index>;
  static constexpr Packing<Op> kPacking{.contiguous = {"index", "updates"}};
  static constexpr Kernel<Op> kTable[] = {
      Mean::kernel_for_rows("x86.scatter_mean.rows"),
      {"x86.scatter_buckets.rows",
       {.contiguous = {"updates"}},
       unless_index_is_broadcast<Problem<Op>, decline_if<Op, cannot_scatter>>,
       reserve<BucketScatter>,
       scatter_buckets<Op>},
      {"x86.scatter_widened",
       {.contiguous = {"index", "updates"}, .dense = {"dst"}},
       decline_if<Op, WidenedScatter::declines>,
       reserve<WidenedScatter>,
       WidenedScatter::run<Op>},
      {"x86.scatter_batches", kPacking, unsuited_to_batches<Op>, nullptr, scatter_batches<Op>},
      {"x86.scatter_buckets", kPacking, decline_if<Op, cannot_scatter>, reserve<BucketScatter>,
       scatter_buckets<Op>},
      Mean::kernel("x86.scatter_mean")};
  return std::span(kTable).subspan(std::is_same_v<Op, ScatterElements> ? 0 : 2);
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
