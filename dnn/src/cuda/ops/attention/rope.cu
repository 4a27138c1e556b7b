#include "common/ops/attention/rope.h"
#include "cuda/device/divider.cuh"
#include "cuda/device/faults.cuh"
#include "cuda/device/vectors.cuh"

// A thread of Rope takes as many pairs as 16 bytes have elements. In either pairing that is two
// wide loads of src and two wide stores, and neighbouring threads take neighbouring pairs. After
// the threads that turn a vector come those that copy the rest of it.

namespace tenon::detail {
namespace cuda {
namespace {

struct RopeJob {
  ConstArray src, cos, sin;
  Array dst;
  IndexArray positions;
  OffsetMap<uint64_t> of_src, of_dst, of_positions;
  int64_t src_stride, dst_stride, dim, pairs, table_rows;
  Divider<uint64_t> threads;  // For each vector.
  int64_t turning;            // How many of those turn pairs.
  int64_t tasks;
  bool inverse;
};

/// Where a thread's two loads start in a vector, and which of their lanes exist.
template <int kLanes, bool kInterleaved>
__device__ std::array<Slot, 2> slots_of(const RopeJob& job, int64_t thread) {
  if (thread < job.turning && !kInterleaved) {
    const unsigned lanes = lanes_within<kLanes>(thread * kLanes, job.pairs);
    return {Slot{thread * kLanes, lanes}, Slot{job.pairs + thread * kLanes, lanes}};
  }
  const bool turns = thread < job.turning;
  const int64_t first = 2 * (turns ? thread * kLanes : job.pairs + (thread - job.turning) * kLanes);
  const int64_t end = turns ? 2 * job.pairs : job.dim;
  return {Slot{first, lanes_within<kLanes>(first, end)},
          Slot{first + kLanes, lanes_within<kLanes>(first + kLanes, end)}};
}

template <class T, bool kInterleaved>
__global__ void __launch_bounds__(kThreads) rope_kernel(const __grid_constant__ RopeJob job) {
  using F = Format<T>;
  using W = typename F::W;
  constexpr int kLanes = F::kLanes;
  for (int64_t task = thread_in_grid(); task < job.tasks; task += grid_threads()) {
    auto vector = static_cast<uint64_t>(task);
    const auto thread = static_cast<int64_t>(job.threads.split(vector));
    const std::array<Slot, 2> slots = slots_of<kLanes, kInterleaved>(job, thread);
    const auto in = [](Slot slot, int64_t origin, int64_t stride) -> Slot {
      return {origin + slot.at * stride, slot.lanes, stride};
    };
    const int64_t from = job.of_src(vector);
    typename F::Values x[2] = {F::load(job.src, in(slots[0], from, job.src_stride)),
                               F::load(job.src, in(slots[1], from, job.src_stride))};
    const int64_t time = job.of_positions(vector);
    const int64_t position = job.positions.data != nullptr ? job.positions[time] : time;
    if (thread < job.turning && is_inside(position, job.table_rows)) {
      const Slot angles{position * job.pairs + thread * kLanes,
                        lanes_within<kLanes>(thread * kLanes, job.pairs)};
      const typename F::Values cos = load_either<F>(job.cos, angles);
      const typename F::Values sin = load_either<F>(job.sin, angles);
#pragma unroll
      for (int i = 0; i < kLanes; ++i) {
        W& first = kInterleaved ? x[2 * i / kLanes][2 * i % kLanes] : x[0][i];
        W& second = kInterleaved ? x[2 * i / kLanes][2 * i % kLanes + 1] : x[1][i];
        const W sine = job.inverse ? -sin[i] : sin[i];
        const W turned = first * cos[i] - second * sine;
        second = first * sine + second * cos[i];
        first = turned;
      }
    }
    const int64_t to = job.of_dst(vector);
    F::store(job.dst, in(slots[0], to, job.dst_stride), x[0]);
    F::store(job.dst, in(slots[1], to, job.dst_stride), x[1]);
  }
}

void rope(const Call<Rope>& call) {
  const CudaDevice& gpu = gpu_of(call.device);
  const Problem<Rope>& problem = call.problem;
  const InputsOf<Rope>& in = call.in;
  const IndexArray positions = in.positions ? IndexArray(*in.positions) : IndexArray();
  if (in.positions) {
    check_on_device(gpu, {problem.rule, positions, gpu.fault_sink()}, in.positions->layout.numel(),
                    nullptr);
  }
  if (in.src.layout.empty()) return;
  visit_stored(problem.dtype, [&]<class T>(T) {
    constexpr int kLanes = Format<T>::kLanes;
    const int64_t turning = ceil_div(problem.pairs, kLanes);
    const int64_t copied = call.out.dst.data == in.src.data ? 0 : problem.dim - 2 * problem.pairs;
    const int64_t threads = turning + ceil_div(copied, 2 * kLanes);
    if (threads == 0) return;
    const RopeJob job{.src = in.src,
                      .cos = in.cos,
                      .sin = in.sin,
                      .dst = call.out.dst,
                      .positions = positions,
                      .of_src = OffsetMap<uint64_t>(problem.of_src),
                      .of_dst = OffsetMap<uint64_t>(problem.of_dst),
                      .of_positions = OffsetMap<uint64_t>(problem.of_positions),
                      .src_stride = problem.src_stride,
                      .dst_stride = problem.dst_stride,
                      .dim = problem.dim,
                      .pairs = problem.pairs,
                      .table_rows = problem.table_rows,
                      .threads = Divider<uint64_t>(threads),
                      .turning = turning,
                      .tasks = problem.of_dst.size * threads,
                      .inverse = call.param.inverse};
    launch(gpu, call.param.interleaved ? rope_kernel<T, true> : rope_kernel<T, false>,
           grid_for(gpu, job.tasks), job);
  });
}

}  // namespace
}  // namespace cuda

template <>
KernelTable<Rope> kernel_table<Rope, Backend::cuda>() {
  static constexpr Kernel<Rope> kTable[] = {{.name = "cuda.vectors",
                                             .packing = {.contiguous = {"cos", "sin", "positions"}},
                                             .run = cuda::rope}};
  return kTable;
}

}  // namespace tenon::detail
