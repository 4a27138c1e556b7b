#include "common/ops/sparse/moe_combine.h"
#include "cuda/device/divider.cuh"
#include "cuda/device/faults.cuh"
#include "cuda/ops/sparse/dots.cuh"

// Both directions gather, so there are no atomics. A thread writes 16 bytes of one row of dst or of
// grad_src, and its neighbours take the next columns. The gradients of the gates are dot products.

namespace tenon::detail {
namespace cuda {
namespace {

struct CombineJob {
  ConstArray rows, gates;  // The rows that are gathered: src, or grad_dst.
  IndexArray places;
  IndexArray tokens;  // Only going backward.
  Array dst;
  const Failures* failures;
  int64_t width, k;
};

template <class T>
__global__ void __launch_bounds__(kThreads, 4)
    combine_kernel(const __grid_constant__ CombineJob job, Divider<uint64_t> vectors,
                   int64_t tasks) {
  using F = Format<T>;
  using W = typename F::W;
  const bool is_valid = !job.failures->any();
  for (int64_t task = thread_in_grid(); task < tasks; task += grid_threads()) {
    auto quotient = static_cast<uint64_t>(task);
    const auto column = static_cast<int64_t>(vectors.split(quotient)) * F::kLanes;
    const auto row = static_cast<int64_t>(quotient);
    const unsigned lanes = lanes_within<F::kLanes>(column, job.width);
    typename F::Values sum{};
    const auto add = [&](int64_t from, W gate) {
      const typename F::Values x = F::load(job.rows, {from * job.width + column, lanes});
#pragma unroll
      for (int i = 0; i < F::kLanes; ++i) sum[i] += gate * x[i];
    };
    if (is_valid && job.tokens.data != nullptr) {
      add(job.tokens[row], gate_of<W>(row, job.tokens[row], job.k, job.places, job.gates));
    } else if (is_valid) {
#pragma unroll 2
      for (int64_t i = row * job.k; i < (row + 1) * job.k; ++i)
        add(job.places[i], job.gates.get<W>(i, 1));
    }
    F::store(job.dst, {row * job.width + column, lanes}, sum);
  }
}

void gather_rows(const CudaDevice& gpu, const CombineJob& job, int64_t rows) {
  if (job.width == 0) return;
  visit_stored(job.dst.dtype, [&]<class T>(T) {
    const int64_t vectors = ceil_div(job.width, Format<T>::kLanes);
    launch(gpu, combine_kernel<T>, grid_for(gpu, rows * vectors), job, Divider<uint64_t>(vectors),
           rows * vectors);
  });
}

struct GateDots {
  ConstArray a, b;
  int64_t length, k;
  IndexArray places;
  const Failures* failures;

  __device__ DotRows rows_of(int64_t i) const {
    return failures->any() ? DotRows() : DotRows{true, i / k * length, places[i] * length};
  }
};

template <class Op>
Failures* check_places(const Call<Op>& call) {
  const CudaDevice& gpu = gpu_of(call.device);
  Failures* const failures = call.template scratch<FailureScratch>().cleared(gpu);
  check_on_device(gpu, {call.problem.place_rule, IndexArray(call.in.places), gpu.fault_sink()},
                  call.in.places.layout.numel(), &failures->values);
  return failures;
}

void moe_combine(const Call<MoeCombine>& call) {
  const Combining& problem = call.problem;
  gather_rows(gpu_of(call.device),
              {call.in.src,
               call.in.gates,
               IndexArray(call.in.places),
               {},
               call.out.dst,
               check_places(call),
               problem.width,
               problem.k},
              problem.tokens);
}

void moe_combine_backward(const Call<MoeCombineBackward>& call) {
  const CudaDevice& gpu = gpu_of(call.device);
  const Problem<MoeCombineBackward>& problem = call.problem;
  const InputsOf<MoeCombineBackward>& in = call.in;
  const IndexArray places(in.places);
  const IndexArray tokens(in.tokens);
  Failures* const failures = check_places(call);
  check_on_device(gpu, {problem.token_rule, tokens, gpu.fault_sink()}, problem.rows,
                  &failures->values);
  gather_rows(gpu,
              {in.grad_dst, in.gates, places, tokens, call.out.grad_src, failures, problem.width,
               problem.k},
              problem.rows);
  run_dots(gpu, GateDots{in.grad_dst, in.src, problem.width, problem.k, places, failures},
           call.out.grad_gates);
}

}  // namespace
}  // namespace cuda

template <>
KernelTable<MoeCombine> kernel_table<MoeCombine, Backend::cuda>() {
  static constexpr Kernel<MoeCombine> kTable[] = {
      {"cuda.rows", kCombiningPacking, nullptr, reserve<cuda::FailureScratch>, cuda::moe_combine}};
  return kTable;
}

template <>
KernelTable<MoeCombineBackward> kernel_table<MoeCombineBackward, Backend::cuda>() {
  static constexpr Kernel<MoeCombineBackward> kTable[] = {{"cuda.rows", kCombiningPacking, nullptr,
                                                           reserve<cuda::FailureScratch>,
                                                           cuda::moe_combine_backward}};
  return kTable;
}

}  // namespace tenon::detail
