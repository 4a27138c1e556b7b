#include "cuda/device/faults.cuh"

namespace tenon::detail::cuda {
namespace {

__global__ void __launch_bounds__(kThreads)
    check_kernel(const __grid_constant__ IndexCheck check, int64_t size, unsigned* failed) {
  bool bad = false;
  for (int64_t first = first_of_thread(); first < size; first += kInFlight * grid_threads())
    bad |= !check.allows_all<kInFlight>(first, kThreads, size);
  if (bad && failed != nullptr) atomicExch(failed, 1U);
  check.report(bad, 0, size);
}

}  // namespace

void check_on_device(const CudaDevice& gpu, const IndexCheck& check, int64_t size,
                     unsigned* failed) {
  if (check.rule.bounds == Bounds::skip) return;
  launch(gpu, check_kernel, grid_for(gpu, size, kInFlight * kThreads), check, size, failed);
}

Segments checked_on_device(const CudaDevice& gpu, Segments segments, const IndexRule& rule,
                           unsigned* failed) {
  check_on_device(gpu, {rule, segments.offsets, gpu.fault_sink()}, segments.count + 1, failed);
  segments.failed = failed;
  return segments;
}

}  // namespace tenon::detail::cuda
