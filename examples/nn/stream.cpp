#include "nn/stream.h"

#include <stdexcept>

#if TENON_WITH_CUDA
#include <cuda_runtime_api.h>
#endif

namespace nn {

#if TENON_WITH_CUDA
namespace {

void ensure(cudaError_t status) {
  if (status != cudaSuccess)
    throw std::runtime_error(std::string("CUDA failed: ") + cudaGetErrorString(status));
}

}  // namespace

tenon::Handle open_gpu() {
  const auto handle = tenon::Handle::cuda({.allow_tf32 = true, .allow_nondeterministic = true});
  static CUstream_st* const kStream = [] {
    cudaStream_t stream = nullptr;
    ensure(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
    return stream;
  }();
  return handle.on_stream(kStream);
}

std::function<void()> capture(const tenon::Handle& handle, const std::function<void()>& enqueue) {
  CUstream_st* const stream = handle.info().stream;
  cudaGraph_t graph = nullptr;
  ensure(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
  enqueue();
  ensure(cudaStreamEndCapture(stream, &graph));
  cudaGraphExec_t instance = nullptr;
  ensure(cudaGraphInstantiate(&instance, graph, 0));
  ensure(cudaGraphDestroy(graph));
  const std::shared_ptr<std::remove_pointer_t<cudaGraphExec_t>> owner(instance,
                                                                      cudaGraphExecDestroy);
  return [owner, stream] { ensure(cudaGraphLaunch(owner.get(), stream)); };
}
#else
tenon::Handle open_gpu() { return tenon::Handle::cuda(); }  // It says why there is none.

std::function<void()> capture(const tenon::Handle& /*handle*/,
                              const std::function<void()>& enqueue) {
  return enqueue;
}
#endif

}  // namespace nn
