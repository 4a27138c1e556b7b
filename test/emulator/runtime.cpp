#include "runtime.h"

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <map>
#include <mutex>
#include <optional>
#include <set>
#include <utility>

#include "launch_bounds.h"

namespace {

/// A step of a stream. It returns what went wrong, or nothing.
using Work = std::function<std::string()>;

}  // namespace

struct CUgraph_st {
  std::vector<Work> nodes;
};

struct CUstream_st {
  int device = 0;
  std::vector<Work> queue{};
  std::optional<CUgraph_st> capture{};
  bool capture_spoiled = false;
};

namespace {

constexpr int kDevices = 2;  // So that using the wrong one shows.

struct Allocation {
  size_t bytes;
  cudaPointerAttributes attributes;
};

struct Machine {
  std::mutex mutex;
  std::array<CUstream_st, kDevices> default_streams{{{0}, {1}}};
  std::set<CUstream_st*> streams{default_streams.data(), &default_streams[1]};
  std::map<const char*, Allocation> allocations;
  std::map<std::pair<int, const void*>, size_t> allowed_bytes;  // By device and kernel.
  std::array<size_t, kDevices> used_bytes{};
  std::string failure;
};

Machine& machine() {
  static auto* const instance = new Machine;  // Outlives static handles.
  return *instance;
}

thread_local int current_device = 0;
thread_local cudaError_t last_error = cudaSuccess;
thread_local cudaStreamCaptureMode capture_mode = cudaStreamCaptureModeGlobal;

/// Runs one call of the API.
template <class F>
cudaError_t call(F body) {
  const std::lock_guard lock(machine().mutex);
  const cudaError_t status = body();
  if (status != cudaSuccess) last_error = status;
  return status;
}

CUstream_st& resolve(cudaStream_t stream) {
  return stream != nullptr ? *stream : machine().default_streams.at(current_device);
}

cudaError_t enqueue(cudaStream_t stream, Work work) {
  CUstream_st& target = resolve(stream);
  if (target.device != current_device) return cudaErrorInvalidResourceHandle;
  (target.capture ? target.capture->nodes : target.queue).push_back(std::move(work));
  return cudaSuccess;
}

cudaError_t drain(CUstream_st& stream) {
  for (const Work& work : std::exchange(stream.queue, {})) {
    std::string failure = work();
    if (failure.empty()) continue;
    machine().failure = std::move(failure);
    return cudaErrorLaunchFailure;
  }
  return cudaSuccess;
}

/// Allocating and freeing spoil every capture under way, unless the thread is in relaxed mode.
bool spoils_a_capture() {
  bool spoiled = false;
  for (CUstream_st* stream : machine().streams) {
    if (stream->capture && capture_mode != cudaStreamCaptureModeRelaxed) {
      spoiled = stream->capture_spoiled = true;
    }
  }
  return spoiled;
}

size_t free_bytes() {
  const size_t total = emulator::gpu().memory_bytes;
  return total - std::min(total, machine().used_bytes.at(current_device));
}

cudaError_t allocate(void** pointer, size_t bytes, cudaMemoryType type) {
  if (spoils_a_capture()) return cudaErrorStreamCaptureUnsupported;
  if (bytes > free_bytes() || posix_memalign(pointer, 256, bytes) != 0) {
    return cudaErrorMemoryAllocation;
  }
  std::memset(*pointer, 0xcd, std::min<size_t>(bytes, 1 << 20));
  machine().allocations[static_cast<char*>(*pointer)] = {bytes, {type, current_device}};
  if (type == cudaMemoryTypeDevice) machine().used_bytes.at(current_device) += bytes;
  return cudaSuccess;
}

cudaError_t release(void* pointer) {
  if (spoils_a_capture()) return cudaErrorStreamCaptureUnsupported;
  if (pointer == nullptr) return cudaSuccess;
  cudaError_t status = cudaSuccess;
  for (CUstream_st* stream : machine().streams) status = std::max(status, drain(*stream));
  const auto released = machine().allocations.extract(static_cast<char*>(pointer));
  if (released.empty()) return cudaErrorInvalidValue;
  const auto& [bytes, where] = released.mapped();
  if (where.type == cudaMemoryTypeDevice) machine().used_bytes.at(where.device) -= bytes;
  std::free(pointer);
  return status;
}

}  // namespace

cudaError_t emulator::allow_shared_bytes(const void* kernel, int bytes) {
  return call([&] {
    if (bytes < 0 || static_cast<size_t>(bytes) > gpu().shared_bytes) return cudaErrorInvalidValue;
    machine().allowed_bytes[{current_device, kernel}] = bytes;
    return cudaSuccess;
  });
}

cudaError_t emulator::launch(const void* kernel, Launch grid, cudaStream_t stream) {
  return call([&] {
    const auto allowed = machine().allowed_bytes.find({current_device, kernel});
    if (allowed != machine().allowed_bytes.end()) grid.allowed_bytes = allowed->second;
    const unsigned threads = grid.block.x;
    if (grid.grid.x == 0 || grid.grid.x > kMostBlocks || threads == 0 || threads > kMostThreads ||
        threads % kWarp != 0 ||
        grid.shared_bytes > grid.allowed_bytes.value_or(kDefaultSharedBytes)) {
      return cudaErrorInvalidConfiguration;
    }
    if (kernel != nullptr && threads > launch_bound_of(kernel))
      return cudaErrorLaunchOutOfResources;
    return enqueue(stream, [grid = std::move(grid)] { return run_grid(grid); });
  });
}

cudaError_t cudaGetLastError() { return std::exchange(last_error, cudaSuccess); }

const char* cudaGetErrorString(cudaError_t error) {
  switch (error) {
    case cudaSuccess: return "no error";
    case cudaErrorInvalidValue: return "invalid argument";
    case cudaErrorInvalidDevice: return "no such device";
    case cudaErrorInvalidConfiguration: return "the launch exceeds CUDA's limits";
    case cudaErrorLaunchOutOfResources: return "the block exceeds the kernel's __launch_bounds__";
    case cudaErrorInvalidResourceHandle: return "the stream is not on the current device";
    case cudaErrorMemoryAllocation: return "out of memory";
    case cudaErrorLaunchFailure: return machine().failure.c_str();
    case cudaErrorStreamCaptureUnsupported: return "not allowed during capture";
    case cudaErrorStreamCaptureInvalidated: return "an earlier call spoiled the capture";
  }
  return "unknown error";
}

cudaError_t cudaGetDeviceCount(int* count) {
  *count = kDevices;
  return cudaSuccess;
}

cudaError_t cudaGetDevice(int* device) {
  *device = current_device;
  return cudaSuccess;
}

cudaError_t cudaSetDevice(int device) {
  if (device < 0 || device >= kDevices) return last_error = cudaErrorInvalidDevice;
  current_device = device;
  return cudaSuccess;
}

cudaError_t cudaDeviceGetAttribute(int* value, cudaDeviceAttr attribute, int /*device*/) {
  const emulator::Gpu& gpu = emulator::gpu();
  switch (attribute) {
    case cudaDevAttrComputeCapabilityMajor: *value = gpu.capability / 10; break;
    case cudaDevAttrComputeCapabilityMinor: *value = gpu.capability % 10; break;
    case cudaDevAttrMultiProcessorCount: *value = gpu.multiprocessors; break;
    case cudaDevAttrMaxSharedMemoryPerBlockOptin:
      *value = static_cast<int>(gpu.shared_bytes);
      break;
    case cudaDevAttrPageableMemoryAccess: *value = 0; break;
  }
  return cudaSuccess;
}

cudaError_t cudaMemGetInfo(size_t* free, size_t* total) {
  return call([&] {
    *free = free_bytes();
    *total = emulator::gpu().memory_bytes;
    return cudaSuccess;
  });
}

cudaError_t cudaMalloc(void** pointer, size_t bytes) {
  return call([&] { return allocate(pointer, bytes, cudaMemoryTypeDevice); });
}

cudaError_t cudaHostAlloc(void** pointer, size_t bytes, unsigned /*flags*/) {
  return call([&] { return allocate(pointer, bytes, cudaMemoryTypeHost); });
}

cudaError_t cudaFree(void* pointer) {
  return call([&] { return release(pointer); });
}

cudaError_t cudaFreeHost(void* pointer) { return cudaFree(pointer); }

cudaError_t cudaHostGetDevicePointer(void** device, void* host, unsigned /*flags*/) {
  *device = host;
  return cudaSuccess;
}

cudaError_t cudaPointerGetAttributes(cudaPointerAttributes* attributes, const void* pointer) {
  return call([&] {
    *attributes = {cudaMemoryTypeUnregistered, -1};
    const auto after = machine().allocations.upper_bound(static_cast<const char*>(pointer));
    if (after == machine().allocations.begin()) return cudaSuccess;
    const auto& [start, allocation] = *std::prev(after);
    if (std::less<const void*>()(pointer, start + allocation.bytes))
      *attributes = allocation.attributes;
    return cudaSuccess;
  });
}

cudaError_t emulator::enqueue_on_host(cudaStream_t stream, const std::function<void()>& work) {
  return call([&] {
    return enqueue(stream, [=]() -> std::string {
      try {
        work();
      } catch (const std::exception& error) {
        return error.what();
      }
      return "";
    });
  });
}

cudaError_t cudaMemsetAsync(void* dst, int value, size_t bytes, cudaStream_t stream) {
  return call([&] {
    return enqueue(stream, [=] {
      std::memset(dst, value, bytes);
      return std::string();
    });
  });
}

cudaError_t cudaMemcpyAsync(void* dst, const void* src, size_t bytes, cudaMemcpyKind /*kind*/,
                            cudaStream_t stream) {
  return call([&] {
    return enqueue(stream, [=] {
      std::memcpy(dst, src, bytes);
      return std::string();
    });
  });
}

cudaError_t cudaStreamCreateWithFlags(cudaStream_t* stream, unsigned /*flags*/) {
  return call([&] {
    machine().streams.insert(*stream = new CUstream_st{current_device});
    return cudaSuccess;
  });
}

cudaError_t cudaStreamDestroy(cudaStream_t stream) {
  return call([&] {
    const cudaError_t status = drain(*stream);
    machine().streams.erase(stream);
    delete stream;
    return status;
  });
}

cudaError_t cudaStreamSynchronize(cudaStream_t stream) {
  return call([&] {
    CUstream_st& target = resolve(stream);
    if (!target.capture) return drain(target);
    target.capture_spoiled = true;
    return cudaErrorStreamCaptureUnsupported;
  });
}

cudaError_t cudaThreadExchangeStreamCaptureMode(cudaStreamCaptureMode* mode) {
  std::swap(*mode, capture_mode);
  return cudaSuccess;
}

cudaError_t cudaStreamBeginCapture(cudaStream_t stream, cudaStreamCaptureMode /*mode*/) {
  return call([&] {
    if (stream == nullptr || stream->capture) return cudaErrorStreamCaptureUnsupported;
    stream->capture.emplace();
    return cudaSuccess;
  });
}

cudaError_t cudaStreamEndCapture(cudaStream_t stream, cudaGraph_t* graph) {
  return call([&] {
    const std::optional<CUgraph_st> captured = std::exchange(resolve(stream).capture, std::nullopt);
    if (!captured) return cudaErrorInvalidValue;
    if (std::exchange(stream->capture_spoiled, false)) return cudaErrorStreamCaptureInvalidated;
    *graph = new CUgraph_st(*captured);
    return cudaSuccess;
  });
}

cudaError_t cudaStreamIsCapturing(cudaStream_t stream, cudaStreamCaptureStatus* status) {
  return call([&] {
    *status = resolve(stream).capture ? cudaStreamCaptureStatusActive : cudaStreamCaptureStatusNone;
    return cudaSuccess;
  });
}

cudaError_t cudaGraphInstantiate(cudaGraphExec_t* exec, cudaGraph_t graph,
                                 unsigned long long /*flags*/) {
  *exec = new CUgraph_st(*graph);
  return cudaSuccess;
}

cudaError_t cudaGraphLaunch(cudaGraphExec_t exec, cudaStream_t stream) {
  return call([&] {
    cudaError_t status = cudaSuccess;
    for (const Work& node : exec->nodes) status = std::max(status, enqueue(stream, node));
    return status;
  });
}

cudaError_t cudaGraphDestroy(cudaGraph_t graph) {
  delete graph;
  return cudaSuccess;
}

cudaError_t cudaGraphExecDestroy(cudaGraphExec_t exec) { return cudaGraphDestroy(exec); }
