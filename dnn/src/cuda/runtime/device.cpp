#include "cuda/runtime/device.h"

#include <nvtx3/nvToolsExt.h>

#include <map>
#include <mutex>

#include "common/core/plan_cache.h"
#include "cuda/runtime/runtime.h"

namespace tenon {
namespace detail::cuda {
namespace {

/// An NVTX range for a scope. Without a profiler attached, each end costs one test of a pointer.
class ProfilerRange {
 public:
  explicit ProfilerRange(const char* name) { nvtxRangePushA(name); }
  ProfilerRange(const ProfilerRange&) = delete;
  ProfilerRange& operator=(const ProfilerRange&) = delete;
  ~ProfilerRange() { nvtxRangePop(); }
};

void with_device(int device, FunctionRef<void()> work) {
  const CurrentDevice current(device);
  work();
}

cudaPointerAttributes attributes_of(const void* pointer) {
  cudaPointerAttributes attributes{};
  if (cudaPointerGetAttributes(&attributes, pointer) != cudaSuccess) {
    cudaGetLastError();
    attributes.type = cudaMemoryTypeUnregistered;
  }
  return attributes;
}

}  // namespace

class CudaDevice::Shared {
 public:
  explicit Shared(int device) : device_(device) {
    const auto attribute = [&](cudaDeviceAttr which) {
      int value = 0;
      ensure(cudaDeviceGetAttribute(&value, which, device), "reading the device's limits");
      return value;
    };
    limits = {.multiprocessors = attribute(cudaDevAttrMultiProcessorCount),
              .shared_bytes = attribute(cudaDevAttrMaxSharedMemoryPerBlockOptin),
              .reads_pageable_memory = attribute(cudaDevAttrPageableMemoryAccess) != 0};
  }

  /// Slots live as long as any handle here does, since a captured graph points to one.
  FaultSlot& faults_of(cudaStream_t stream) {
    const CurrentDevice current(device_);
    const std::lock_guard lock(mutex_);
    return faults_.try_emplace(stream).first->second;
  }

  FaultSlot* pending_in_a_graph() {
    const std::lock_guard lock(mutex_);
    for (auto& [stream, slot] : faults_) {
      if (slot.in_graph && slot.is_pending()) return &slot;
    }
    return nullptr;
  }

  Limits limits;
  const std::shared_ptr<PlanCache> plans = std::make_shared<PlanCache>();

 private:
  int device_;
  std::mutex mutex_;
  std::map<cudaStream_t, FaultSlot> faults_;
};

CudaDevice::CudaDevice(const HandleInfo& resolved, std::shared_ptr<Shared> shared)
    : Device(resolved, shared->plans),
      shared_(std::move(shared)),
      faults_(shared_->faults_of(resolved.stream)) {}

const Limits& CudaDevice::limits() const { return shared_->limits; }

FaultSink CudaDevice::fault_sink() const {
  if (is_capturing()) faults_.in_graph = true;
  return faults_.sink();
}

FaultSlot* CudaDevice::pending() const {
  return faults_.is_pending() ? &faults_ : shared_->pending_in_a_graph();
}

void CudaDevice::clear(void* dst, size_t bytes) const {
  if (bytes > 0) ensure(cudaMemsetAsync(dst, 0, bytes, stream()), "clearing memory");
}

void CudaDevice::run(const char* name, FunctionRef<void()> work) const {
  const ProfilerRange range(name);
  with_device(info.device, work);
}

const char* CudaDevice::rejects(const void* pointer) const {
  // A fault in a kernel would end the whole context, so it is worth a look-up a pointer.
  cudaPointerAttributes attributes = attributes_of(pointer);
  // A list has hundreds of pointers, and a GPU's memory is known for what it is whichever device is
  // current. Any other answer is asked for again, with the handle's device current.
  if (attributes.type != cudaMemoryTypeDevice)
    with_device(info.device, [&] { attributes = attributes_of(pointer); });
  if (attributes.type == cudaMemoryTypeDevice && attributes.device != info.device) {
    return "is on another GPU than the handle";
  }
  // Memory that a graph allocates is not mapped until the graph runs.
  if (attributes.type == cudaMemoryTypeUnregistered && !limits().reads_pageable_memory &&
      !is_capturing()) {
    return "is in host memory, which the GPU cannot reach";
  }
  return nullptr;
}

bool CudaDevice::is_capturing() const {
  const CurrentDevice current(info.device);
  cudaStreamCaptureStatus status = cudaStreamCaptureStatusNone;
  ensure(cudaStreamIsCapturing(stream(), &status), "asking whether the stream is capturing");
  return status != cudaStreamCaptureStatusNone;
}

void CudaDevice::wait() const {
  require<UnsupportedError>(!is_capturing(), "cannot wait for a stream that is being captured");
  with_device(info.device,
              [&] { ensure(cudaStreamSynchronize(stream()), "waiting for the stream"); });
}

void CudaDevice::check() const {
  FaultSlot* const slot = pending();
  if (slot != nullptr && !is_capturing())
    with_device(info.device, [&] { slot->throw_pending(stream(), /*wait=*/false); });
}

void CudaDevice::sync() const {
  wait();
  if (FaultSlot* const slot = pending())
    with_device(info.device, [&] { slot->throw_pending(stream(), /*wait=*/true); });
}

std::shared_ptr<const Device> CudaDevice::on_stream(CUstream_st* stream) const {
  HandleInfo moved = info;
  moved.stream = stream;
  return std::make_shared<CudaDevice>(moved, shared_);
}

void* CudaDevice::allocate(size_t bytes) const {
  const RelaxedCapture relaxed;
  void* pointer = nullptr;
  with_device(info.device, [&] {
    const cudaError_t status = cudaMalloc(&pointer, bytes);
    if (status == cudaSuccess) return;
    std::string doing = text("allocating a Buffer of {} bytes on GPU {}", bytes, info.device);
    if (size_t free = 0, total = 0; cudaMemGetInfo(&free, &total) == cudaSuccess)
      doing += text(", where {} of {} bytes are free", free, total);
    ensure(status, doing.c_str());
  });
  return pointer;
}

void CudaDevice::release(void* pointer) const noexcept {
  const RelaxedCapture relaxed;
  if (cudaFree(pointer) != cudaSuccess) cudaGetLastError();
}

void CudaDevice::transfer(void* dst, const void* src, size_t bytes) const {
  require<UnsupportedError>(!is_capturing(), "cannot wait for a copy that is being captured");
  with_device(info.device, [&] {
    ensure(cudaMemcpyAsync(dst, src, bytes, cudaMemcpyDefault, stream()), "copying");
  });
  wait();
}

}  // namespace detail::cuda

Handle Handle::cuda(const CudaOptions& options) {
  using detail::cuda::CudaDevice;
  int devices = 0;
  if (const cudaError_t status = cudaGetDeviceCount(&devices); status != cudaSuccess) {
    cudaGetLastError();
    detail::fail<UnsupportedError>(
        "Handle::cuda: no CUDA device is usable; there is no GPU, or no recent NVIDIA driver ({})",
        cudaGetErrorString(status));
  }
  detail::require<UnsupportedError>(options.device >= 0 && options.device < devices,
                                    "Handle::cuda: there is no device {}; this machine has {}",
                                    options.device, devices);
  const HandleInfo info{.backend = Backend::cuda,
                        .device = options.device,
                        .stream = options.stream,
                        .allow_tf32 = options.allow_tf32,
                        .allow_nondeterministic = options.allow_nondeterministic,
                        .require_tuned = options.require_tuned};
  return Handle(
      std::make_shared<CudaDevice>(info, std::make_shared<CudaDevice::Shared>(options.device)));
}

}  // namespace tenon
