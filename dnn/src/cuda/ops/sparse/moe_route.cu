#include "common/math/float_array.h"
#include "common/math/formulas.h"
#include "common/ops/sparse/moe_route.h"
#include "cuda/device/faults.cuh"
#include "cuda/device/teams.cuh"
#include "cuda/engines/ranking/radix_sort.h"

// A team of up to a warp routes each token, by the formulas of moe_route-inl.h. Its members take
// the experts in turn, so their loads coalesce, and they combine what they find with shuffles. A
// stable radix sort of the choices by expert then gives the places, and bisection gives the
// offsets.

namespace tenon::detail {
namespace scalar::routing {
#include "common/ops/sparse/moe_route-inl.h"
}  // namespace scalar::routing

namespace cuda {
namespace {

using scalar::routing::Choice;

/// A token, for one member of its team. The whole warp must call the functions that combine.
template <class W>
struct SharedToken {
  ConstFloatArray logits;
  int64_t origin, experts;
  Team team;

  template <class F>
  __device__ void for_each_expert(const F& f) const {
    for (int64_t e = team.member(); e < experts; e += team.size) f(e, logit(e));
  }
  __device__ W logit(int64_t expert) const { return logits.get<W>(origin + expert); }

  __device__ W sum(W x) const { return warp_sum(x, team.size); }
  __device__ W largest(W x) const {
    for (int step = team.size / 2; step > 0; step /= 2)
      x = scalar::maximum(x, __shfl_xor_sync(kAllLanes, x, step));
    return x;
  }
  __device__ Choice<W> best(Choice<W> x) const {
    for (int step = team.size / 2; step > 0; step /= 2) {
      const Choice<W> other{__shfl_xor_sync(kAllLanes, x.logit, step),
                            __shfl_xor_sync(kAllLanes, x.expert, step)};
      x.take(other.beats(x), other);
    }
    return x;
  }
};

struct RoutingJob {
  Routing routing;
  ConstFloatArray logits;
  IndexArray experts;
  Team team;

  template <class Op>
  RoutingJob(const Call<Op>& call, const ConstTensorND& chosen)
      : routing(static_cast<const Routing&>(call.problem)),
        logits(call.in.logits),
        experts(chosen),
        team{power_of_two_for(ceil_div(routing.experts, 4), kWarp)} {}

  Grid grid(const CudaDevice& gpu) const {
    return grid_for(gpu, routing.tokens, kThreads / team.size);
  }

  /// Calls `f(number, token, exists)` for this thread's tokens. A team that is past the last token
  /// repeats it, since its warp needs it for the shuffles, and must write nothing.
  template <class W, class F>
  __device__ void for_each_token(const F& f) const {
    const int64_t teams = team.per_block();
    for (int64_t first = blockIdx.x * teams; first < routing.tokens; first += gridDim.x * teams) {
      const int64_t number = std::min(first + team.index(), routing.tokens - 1);
      f(number, SharedToken<W>{logits, number * routing.experts, routing.experts, team},
        number == first + team.index());
    }
  }

  /// Calls `f(gates)`.
  template <class W, class F>
  __device__ void with_gates(int64_t number, const SharedToken<W>& token, const F& f) const {
    const auto chosen = [&](int64_t j) {
      const int64_t expert = experts[number * routing.k + j];
      return Choice<W>{token.logit(expert), static_cast<W>(expert)};
    };
    f(scalar::routing::Gates<W, SharedToken<W>, decltype(chosen)>(routing, token, chosen));
  }
};

template <class W>
__global__ void __launch_bounds__(kThreads)
    choose_kernel(const __grid_constant__ RoutingJob job, int64_t* experts, W* gates,
                  KeyPairs pairs) {
  const int64_t k = job.routing.k;
  job.for_each_token<W>([&](int64_t number, const SharedToken<W>& token, bool exists) {
    scalar::routing::choose_experts<W>(job.routing, token, [&](int64_t j, W expert) {
      if (!exists || !job.team.leads()) return;
      experts[number * k + j] = static_cast<int64_t>(expert);
      pairs.start(number * k + j, static_cast<uint64_t>(expert));
    });
    __syncthreads();  // The choices have been written.
    job.with_gates(number, token, [&](const auto& all) {
      for (int64_t j = job.team.member(); exists && j < k; j += job.team.size)
        gates[number * k + j] = all[j];
    });
  });
}

__global__ void __launch_bounds__(kThreads)
    places_kernel(const Routing routing, const KeyPairs pairs, int64_t* tokens, int64_t* places,
                  int64_t* offsets) {
  const int64_t choices = routing.tokens * routing.k;
  for (int64_t place = thread_in_grid(); place < choices; place += grid_threads()) {
    tokens[place] = pairs.positions[place] / static_cast<int32_t>(routing.k);
    places[pairs.positions[place]] = place;
  }
  for (int64_t e = thread_in_grid(); e <= routing.experts; e += grid_threads())
    offsets[e] = count_while(
        choices, [&](int64_t place) { return pairs.key(place) < static_cast<uint64_t>(e); });
}

template <class W>
__global__ void __launch_bounds__(kThreads)
    gate_gradient_kernel(const __grid_constant__ RoutingJob job, const Failures* failures,
                         const W* grad_gates, FloatArray grad_logits) {
  job.for_each_token<W>([&](int64_t number, const SharedToken<W>& token, bool exists) {
    const auto put = [&](int64_t e, W gradient) {
      if (exists) grad_logits.set(token.origin + e, gradient);
    };
    if (failures->any()) return token.for_each_expert([&](int64_t e, W /*logit*/) { put(e, 0); });
    job.with_gates(number, token, [&](const auto& all) {
      all.differentiate([&](int64_t j) { return grad_gates[number * job.routing.k + j]; }, put);
    });
  });
}

struct ExpertSort : RadixSort {
  static const char* declines(const Routing& routing) {
    return RadixSort::declines(routing.tokens * routing.k);
  }

  ExpertSort(const Routing& routing, const Device& device, Arena& arena)
      : RadixSort(routing.tokens * routing.k, bits_for(routing.experts - 1), gpu_of(device),
                  arena) {}
};

void moe_route(const Call<MoeRoute>& call) {
  const CudaDevice& gpu = gpu_of(call.device);
  const OutputsOf<MoeRoute>& out = call.out;
  const RoutingJob job(call, out.experts);
  auto sort = call.scratch<ExpertSort>();
  visit_wide(job.routing.dtype, [&]<class W>(W) {
    launch(gpu, choose_kernel<W>, job.grid(gpu), job, out.experts.as<int64_t>(), out.gates.as<W>(),
           sort.pairs());
  });
  sort.run();
  launch(gpu, places_kernel,
         grid_for(gpu, std::max(out.tokens.layout.numel(), out.offsets.layout.numel())),
         job.routing, sort.pairs(), out.tokens.as<int64_t>(), out.places.as<int64_t>(),
         out.offsets.as<int64_t>());
}

void moe_route_backward(const Call<MoeRouteBackward>& call) {
  const CudaDevice& gpu = gpu_of(call.device);
  const RoutingJob job(call, call.in.experts);
  Failures* const failures = call.scratch<FailureScratch>().cleared(gpu);
  check_on_device(gpu, {call.problem.rule, job.experts, gpu.fault_sink()},
                  call.in.experts.layout.numel(), &failures->values);
  visit_wide(job.routing.dtype, [&]<class W>(W) {
    launch(gpu, gate_gradient_kernel<W>, job.grid(gpu), job, failures, call.in.grad_gates.as<W>(),
           call.out.grad_logits);
  });
}

}  // namespace
}  // namespace cuda

template <>
KernelTable<MoeRoute> kernel_table<MoeRoute, Backend::cuda>() {
  static constexpr Kernel<MoeRoute> kTable[] = {{"cuda.teams", kRoutingPacking,
                                                 decline_if<MoeRoute, cuda::ExpertSort::declines>,
                                                 reserve<cuda::ExpertSort>, cuda::moe_route}};
  return kTable;
}

template <>
KernelTable<MoeRouteBackward> kernel_table<MoeRouteBackward, Backend::cuda>() {
  static constexpr Kernel<MoeRouteBackward> kTable[] = {{"cuda.teams", kRoutingPacking, nullptr,
                                                         reserve<cuda::FailureScratch>,
                                                         cuda::moe_route_backward}};
  return kTable;
}

}  // namespace tenon::detail
