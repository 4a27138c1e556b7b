#include "cuda/device/faults.cuh"

namespace tenon::detail::cuda {
namespace {

__global__ void __launch_bounds__(kThreads)
    check_kernel(const __grid_constant__ IndexCheck check, int64_t size, unsigned* failed) {
  bool bad = false;
#pragma unroll 4
  for (int64_t i = thread_in_grid(); i < size; i += grid_threads()) bad |= !check.allows(i);
  if (bad && failed != nullptr) atomicExch(failed, 1U);
  check.report(bad, 0, size);
}

}  // namespace

void check_on_device(const CudaDevice& gpu, const IndexCheck& check, int64_t size,
                     unsigned* failed) {
  if (check.rule.bounds == Bounds::skip) return;
  launch(gpu, check_kernel, grid_for(gpu, size, 4 * kThreads), check, size, failed);
}

Segments checked_on_device(const CudaDevice& gpu, Segments segments, const IndexRule& rule,
                           unsigned* failed) {
  check_on_device(gpu, {rule, segments.offsets, gpu.fault_sink()}, segments.count + 1, failed);
  segments.failed = failed;
  return segments;
}

}  // namespace tenon::detail::cuda
