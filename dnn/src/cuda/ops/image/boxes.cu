#include "cuda/ops/image/boxes.h"

#include "cuda/device/faults.cuh"

namespace tenon::detail::cuda {
namespace {

__global__ void __launch_bounds__(kThreads)
    batch_indices_kernel(const BoxArray boxes, int64_t count, int64_t* samples) {
  for (int64_t box = thread_in_grid(); box < count; box += grid_threads())
    samples[box] = boxes.sample(box);
}

}  // namespace

const int64_t* BatchIndices::checked(const CudaDevice& gpu, BoxArray boxes,
                                     const IndexRule& rule) const {
  launch(gpu, batch_indices_kernel, grid_for(gpu, boxes_), boxes, boxes_, samples_);
  check_on_device(gpu, {rule, IndexArray(samples_), gpu.fault_sink()}, boxes_, nullptr);
  return samples_;
}

}  // namespace tenon::detail::cuda
