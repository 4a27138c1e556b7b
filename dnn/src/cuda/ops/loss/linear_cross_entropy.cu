#include "common/ops/loss/chunked_loss.h"
#include "common/ops/loss/linear_cross_entropy.h"
#include "cuda/device/faults.cuh"
#include "cuda/engines/map/map.h"
#include "cuda/vendor/padded_product.h"

namespace tenon::detail {
namespace cuda {
namespace {

struct LossChunks : ChunkedLoss {
  LossChunks(const Problem<LinearCrossEntropy>& problem, const Device& device, Arena& arena)
      : ChunkedLoss(
            problem, device, arena,
            {.map = cuda::map,
             .fewest_rows = 256,
             .most_rows = 8192,
             .class_multiple = tensor_core_multiple(problem.inputs.src.layout.dtype(), device)}) {}
};

void linear_cross_entropy(const Call<LinearCrossEntropy>& call) {
  const CudaDevice& gpu = gpu_of(call.device);
  check_on_device(gpu, {call.problem.rule, IndexArray(call.in.labels), gpu.fault_sink()},
                  call.problem.rows, nullptr);
  call.scratch<LossChunks>().run();
}

}  // namespace
}  // namespace cuda

template <>
KernelTable<LinearCrossEntropy> kernel_table<LinearCrossEntropy, Backend::cuda>() {
  static constexpr Kernel<LinearCrossEntropy> kTable[] = {{"cuda.chunks", kChunkedLossPacking,
                                                           nullptr, reserve<cuda::LossChunks>,
                                                           cuda::linear_cross_entropy}};
  return kTable;
}

}  // namespace tenon::detail
