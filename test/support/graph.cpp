#include "support/graph.h"

#include "cuda/runtime/runtime.h"

namespace tenon::test {

using detail::cuda::ensure;

std::shared_ptr<CUstream_st> make_stream() {
  cudaStream_t stream = nullptr;
  ensure(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking), "creating a stream");
  return {stream, cudaStreamDestroy};
}

void wait_for(CUstream_st* stream) { ensure(cudaStreamSynchronize(stream), "waiting"); }

std::function<void(CUstream_st*)> capture(CUstream_st* stream,
                                          const std::function<void()>& enqueue) {
  cudaGraph_t graph = nullptr;
  ensure(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal), "starting a capture");
  try {
    enqueue();
  } catch (...) {
    if (cudaStreamEndCapture(stream, &graph) == cudaSuccess) cudaGraphDestroy(graph);
    throw;
  }
  ensure(cudaStreamEndCapture(stream, &graph), "ending a capture");
  cudaGraphExec_t instance = nullptr;
  const cudaError_t status = cudaGraphInstantiate(&instance, graph, 0);
  cudaGraphDestroy(graph);
  ensure(status, "instantiating a graph");
  const std::shared_ptr<std::remove_pointer_t<cudaGraphExec_t>> owner(instance,
                                                                      cudaGraphExecDestroy);
  return
      [owner](CUstream_st* on) { ensure(cudaGraphLaunch(owner.get(), on), "launching a graph"); };
}

bool is_emulated() {
#ifdef CUDART_VERSION
  return false;
#else
  return true;
#endif
}

}  // namespace tenon::test
