#include "cuda/device/matrix_instructions.cuh"

namespace tenon::detail::cuda {
namespace {

/// All kernels are built for the same architectures, so the driver picks the same one for each of
/// them as for this one.
__global__ void architecture_probe() {}

}  // namespace

bool has_matrix_instructions(const CudaDevice& gpu) {
  const CurrentDevice current(gpu.info.device);
  cudaFuncAttributes attributes{};
  ensure(cudaFuncGetAttributes(&attributes, architecture_probe),
         "asking which architecture the kernels were built for");
  return attributes.ptxVersion >= 80;
}

}  // namespace tenon::detail::cuda
