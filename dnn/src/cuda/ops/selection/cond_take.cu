#include "common/ops/selection/cond_take.h"
#include "cuda/engines/compaction/compaction.cuh"

namespace tenon::detail {
namespace cuda {
namespace {

struct TakeScratch {
  Compaction compaction;
  std::byte* broadcast_mask;

  TakeScratch(const Problem<CondTake>& problem, const Device& device, Arena& arena)
      : compaction(problem.size, gpu_of(device), arena),
        broadcast_mask(arena.take<std::byte>(problem.broadcast_bytes)) {}
};

template <class T>
__global__ void __launch_bounds__(kThreads)
    take_kernel(const __grid_constant__ Compaction mask, const T* src, T* values, int64_t* index,
                int64_t capacity, int64_t fill_value, int64_t* count) {
  const int64_t total = mask.take(src, capacity, [&](int64_t result, int64_t position, T value) {
    __stcs(values + result, value);
    if (index != nullptr) __stcs(index + result, position);
  });
  if (thread_in_grid() == 0) *count = total;
  for (int64_t i = total + thread_in_grid(); i < capacity; i += grid_threads()) {
    values[i] = 0;
    if (index != nullptr) index[i] = fill_value;
  }
}

void cond_take(const Call<CondTake>& call) {
  const CudaDevice& gpu = gpu_of(call.device);
  auto scratch = call.scratch<TakeScratch>();
  Compaction& mask = scratch.compaction;
  mask.mark(gpu, whole_mask(call, scratch.broadcast_mask));
  call.size_outputs([&] { return mask.wait_for_total(gpu); });

  const OutputsOf<CondTake>& out = call.out;
  visit_size(out.values.layout.element_size(), [&]<class T>(T) {
    launch(gpu, take_kernel<T>, mask.grid(), mask, call.in.src.as<T>(), out.values.as<T>(),
           out.index ? out.index->as<int64_t>() : nullptr, out.values.layout.numel(),
           call.param.fill_value, out.count.as<int64_t>());
  });
}

}  // namespace
}  // namespace cuda

template <>
KernelTable<CondTake> kernel_table<CondTake, Backend::cuda>() {
  static constexpr Kernel<CondTake> kTable[] = {
      {.name = "cuda.bitmask",
       .packing = {.contiguous = {"src", "mask", "values", "index"}},
       .workspace = reserve<cuda::TakeScratch>,
       .run = cuda::cond_take}};
  return kTable;
}

}  // namespace tenon::detail
