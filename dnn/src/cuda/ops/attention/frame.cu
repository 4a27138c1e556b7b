#include "cuda/device/faults.cuh"
#include "cuda/device/teams.cuh"
#include "cuda/ops/attention/frame.h"

namespace tenon::detail::cuda {
namespace {

/// The job for `merge_terms` that computes E for each query.
template <class W>
struct Expectations {
  ConstHeads grad_dst, dst;
  int64_t heads, queries;
  const W* lse;
  QueryTerms<W>* results;

  __device__ Sums<W, 1> nothing() const { return {}; }
  __device__ Sums<W, 1> term(int64_t i, int64_t d) const {
    return {{row(grad_dst, i).template get<W>(0, d) * row(dst, i).template get<W>(0, d)}};
  }
  __device__ ConstMatrix row(const ConstHeads& tensor, int64_t i) const {
    return tensor.of(i / queries / heads, i / queries % heads).from(i % queries);
  }
  __device__ void finish(int64_t i, const Sums<W, 1>& total, Team team) const {
    if (!team.leads()) return;
    results[i] = lse[i] == neutral<W>(Reduction::max) ? QueryTerms<W>::none()
                                                      : QueryTerms<W>{lse[i], 1, total.of[0]};
  }
};

/// The same where each term can be 16 aligned bytes of T.
template <class T>
struct PackedExpectations : Expectations<float> {
  static constexpr int kWidth = 16 / sizeof(T);

  static bool suits(const ConstTensorND& tensor) {
    const Strides& strides = tensor.layout.strides();
    return strides[3] == 1 && bytes_to_alignment(tensor.data, 16) == 0 &&
           (strides[0] | strides[1] | strides[2] | tensor.layout.shape()[3]) % kWidth == 0;
  }

  __device__ Sums<float, 1> term(int64_t i, int64_t pack) const {
    const auto load = [&](const ConstHeads& tensor) {
      const T* const first = static_cast<const T*>(tensor.first.array.data) + row(tensor, i).origin;
      return load_pack<kWidth>(first + pack * kWidth);
    };
    const Pack<T, kWidth> a = load(grad_dst);
    const Pack<T, kWidth> b = load(dst);
    float sum = 0;
#pragma unroll
    for (int d = 0; d < kWidth; ++d) sum += widen(a[d]) * widen(b[d]);
    return {{sum}};
  }
};

/// Writes the terms of the sinks' gradient. A sink is a score whose value is 0, so its dS is -P E.
template <class W>
__global__ void __launch_bounds__(kThreads)
    sink_terms_kernel(const __grid_constant__ Attending problem, int64_t down,
                      const QueryTerms<W>* terms, FloatArray of_sinks) {
  for (int64_t task = blockIdx.x; task < problem.heads * down; task += gridDim.x) {
    const SequenceBlock block = problem.block(problem.queries, task % down, kThreads);
    const int64_t head = task / down;
    const int64_t query = block.rows.begin + thread_in_block();
    if (!block.rows.within(block.sequence.queries).contains(query)) continue;
    const int64_t place = problem.place_of(block.sequence.sample, head, query);
    const QueryTerms<W> own = terms[place];
    if (!own.has_keys()) continue;
    of_sinks.set(place, -std::exp(problem.sink_of<W>(head) - own.base) * own.share * own.expected);
  }
}

}  // namespace

template <class Op>
Attending AttentionFrame::checked(const Call<Op>& call) const {
  const CudaDevice& gpu = gpu_of(call.device);
  Attending problem = static_cast<const Attending&>(call.problem);
  problem.for_each_lengths<Op>(call.in, [&](const IndexRule& rule, const ConstTensorND& lengths) {
    check_on_device(gpu, {rule, IndexArray(lengths), gpu.fault_sink()}, lengths.layout.numel(),
                    nullptr);
  });
  if (!problem.is_packed) return problem;
  gpu.clear(failed_, sizeof(*failed_));
  problem.for_each_offsets<Op>(call.in, [&](const IndexRule& rule, const Segments& documents) {
    checked_on_device(gpu, documents, rule, failed_);
  });
  problem.queries.documents.failed = problem.keys.documents.failed = failed_;
  return problem;
}

Attending AttentionFrame::start(const Call<Attention>& call) const { return checked(call); }

Attending AttentionFrame::start(const Call<AttentionBackward>& call) const {
  const CudaDevice& gpu = gpu_of(call.device);
  const Attending problem = checked(call);
  // The terms of padding, and of keys that are not seen, stay 0.
  for (const auto* gradient : {&summed_.value().of_mask, &summed_.value().of_sinks}) {
    if (gradient->terms) gpu.clear(*gradient->terms);
  }
  const InputsOf<AttentionBackward>& in = call.in;
  const int64_t queries = in.lse.layout.numel();
  visit_float(problem.dtype, [&]<class T>(T) {
    using W = Wide<T>;
    const Expectations<W> job{in.grad_dst,    in.dst,    problem.heads, problem.queries.extent,
                              in.lse.as<W>(), terms<W>()};
    if constexpr (std::is_same_v<W, float>) {
      using Packed = PackedExpectations<T>;
      if (Packed::suits(in.grad_dst) && Packed::suits(in.dst))
        return merge_terms(gpu, Packed{job}, queries, problem.value_width / Packed::kWidth);
    }
    merge_terms(gpu, job, queries, problem.value_width);
  });
  return problem;
}

Heads AttentionFrame::of_mask() const {
  const std::optional<TensorND>& all = summed_.value().of_mask.terms;
  return all && !all->layout.empty() ? Heads(*all) : Heads();
}

void AttentionFrame::finish(const CudaDevice& gpu, const Attending& problem) const {
  const SummedGradient<Reducer>& of_sinks = summed_.value().of_sinks;
  if (of_sinks.terms && !of_sinks.terms->layout.empty()) {
    const int64_t down = problem.blocks(problem.queries, kThreads);
    visit_wide(problem.dtype, [&]<class W>(W) {
      launch(gpu, sink_terms_kernel<W>, grid_for(gpu, problem.heads * down, 1), problem, down,
             terms<W>(), of_sinks.terms);
    });
  }
  summed_.value().of_mask.add_up();
  of_sinks.add_up();
}

}  // namespace tenon::detail::cuda
