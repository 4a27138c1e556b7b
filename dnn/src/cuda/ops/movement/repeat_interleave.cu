#include "common/dispatch/inner_calls.h"
#include "common/ops/movement/repeat_interleave.h"
#include "cuda/device/divider.cuh"
#include "cuda/device/faults.cuh"
#include "tenon/ops/cumsum.h"

// Cumsum gives the running sums of the repeats. A thread then writes one unit of dst, of up to 16
// bytes, and finds the slice that it copies by bisecting those sums. So the work is even however
// unequal the repeats are, and neighbouring threads read the same sums.

namespace tenon::detail {
namespace cuda {
namespace {

struct RepeatScratch {
  FailureScratch failures;
  TensorND ends;  ///< Empty if the slices share one entry.
  int64_t* count;
  InnerCalls calls;

  RepeatScratch(const Problem<RepeatInterleave>& problem, const Device& device, Arena& arena)
      : failures(problem, device, arena),
        ends(arena.take({{problem.length * problem.step}, DType::i64})),
        count(arena.take<int64_t>(1)),
        calls(device) {
    for (const DType dtype : {DType::i32, DType::i64})
      calls.plan(summing({nullptr, {ends.layout.shape(), dtype}}));
    calls.take_workspace(arena);
  }

  InnerCalls::Call<Cumsum> summing(const ConstTensorND& repeats) const {
    return {{}, {repeats}, {ends}};
  }
};

struct Repeats {
  IndexArray values;
  const int64_t* ends;  // Null if the slices share one entry.
  int64_t length;

  /// The slice that a position below the count holds.
  __device__ int64_t slice_at(int64_t position) const {
    return ends == nullptr ? position / values[0]
                           : count_while(length, [&](int64_t i) { return ends[i] <= position; });
  }
};

__global__ void __launch_bounds__(kWarp)
    repeat_count_kernel(const Repeats repeats, const Failures* failures, int64_t* count) {
  if (lane() != 0) return;
  *count = failures->any() || repeats.length == 0 ? 0
           : repeats.ends != nullptr              ? repeats.ends[repeats.length - 1]
                                                  : repeats.values[0] * repeats.length;
}

template <class Unit>
__global__ void __launch_bounds__(kThreads)
    repeat_kernel(const Repeats repeats, const int64_t* known_count, const Unit* src, int64_t units,
                  Divider<uint64_t> by_units, Divider<uint64_t> by_capacity, int64_t tasks,
                  Unit* dst, int64_t* count) {
  const int64_t total = *known_count;
  if (thread_in_grid() == 0) *count = total;
  for (int64_t task = thread_in_grid(); task < tasks; task += grid_threads()) {
    auto line = static_cast<uint64_t>(task);
    const uint64_t unit = by_units.split(line);
    const auto position = static_cast<int64_t>(by_capacity.split(line));
    dst[task] = position < total
                    ? src[(line * repeats.length + repeats.slice_at(position)) * units + unit]
                    : Unit{};
  }
}

void repeat_interleave(const Call<RepeatInterleave>& call) {
  const CudaDevice& gpu = gpu_of(call.device);
  const Problem<RepeatInterleave>& problem = call.problem;
  const auto scratch = call.scratch<RepeatScratch>();
  const Repeats repeats{IndexArray(call.in.repeats),
                        problem.step == 0 ? nullptr : scratch.ends.as<int64_t>(), problem.length};
  Failures* const failures = scratch.failures.cleared(gpu);
  check_on_device(gpu, {problem.rule, repeats.values, gpu.fault_sink()},
                  call.in.repeats.layout.numel(), &failures->values);
  if (problem.step != 0) scratch.calls.run(scratch.summing(call.in.repeats));
  launch(gpu, repeat_count_kernel, {1, kWarp}, repeats, failures, scratch.count);
  call.size_outputs([&] {
    int64_t count = 0;
    gpu.transfer(&count, scratch.count, sizeof(count));
    return count;
  });

  const TensorND& dst = call.out.dst;
  const int64_t unit =
      widest_unit(address_of(call.in.src.data) | address_of(dst.data) | problem.bytes);
  const int64_t tasks = dst.layout.span_bytes() / unit;
  const int64_t units = std::max<int64_t>(problem.bytes / unit, 1);
  visit_unit(unit, [&]<class Unit>(Unit) {
    launch(gpu, repeat_kernel<Unit>, grid_for(gpu, std::max<int64_t>(tasks, 1)), repeats,
           scratch.count, call.in.src.as<Unit>(), units, Divider<uint64_t>(units),
           Divider<uint64_t>(std::max<int64_t>(dst.layout.shape()[problem.axis], 1)), tasks,
           dst.as<Unit>(), call.out.count.as<int64_t>());
  });
}

}  // namespace
}  // namespace cuda

template <>
KernelTable<RepeatInterleave> kernel_table<RepeatInterleave, Backend::cuda>() {
  static constexpr Kernel<RepeatInterleave> kTable[] = {{"cuda.bisection", kRepeatPacking, nullptr,
                                                         reserve<cuda::RepeatScratch>,
                                                         cuda::repeat_interleave}};
  return kTable;
}

}  // namespace tenon::detail
