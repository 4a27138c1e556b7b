#include <cuda_runtime_api.h>

#include "machine.h"

namespace tenon::bench {
namespace {

void ensure(cudaError_t status) {
  if (status != cudaSuccess) throw DeviceError(cudaGetErrorString(status));
}

using Event = std::shared_ptr<CUevent_st>;

Event make_event() {
  cudaEvent_t event = nullptr;
  ensure(cudaEventCreate(&event));
  return {event, cudaEventDestroy};
}

class Gpu final : public Machine {
 public:
  Gpu() : Machine(Handle::cuda(), 8, 32) { ensure(cudaMemset(src_.data(), 1, kCopyBytes)); }

  std::string name() const override {
    cudaDeviceProp properties{};
    ensure(cudaGetDeviceProperties(&properties, handle.info().device));
    return properties.name;
  }

  double seconds(const std::function<void()>& work) const override {
    // While the device is busy with this, the host enqueues the work, so no launch gap is timed.
    copy();
    ensure(cudaEventRecord(start_.get()));
    work();
    ensure(cudaEventRecord(stop_.get()));
    handle.sync();
    float milliseconds = 0;
    ensure(cudaEventElapsedTime(&milliseconds, start_.get(), stop_.get()));
    return milliseconds / 1e3;
  }

  double copy_bandwidth() const override {
    return 2.0 * kCopyBytes / seconds([&] { copy(); });
  }

 private:
  static constexpr size_t kCopyBytes = size_t{1} << 30;

  void copy() const {
    ensure(cudaMemcpyAsync(dst_.data(), src_.data(), kCopyBytes, cudaMemcpyDeviceToDevice));
  }

  Buffer src_{handle, kCopyBytes};
  Buffer dst_{handle, kCopyBytes};
  Event start_ = make_event();
  Event stop_ = make_event();
};

}  // namespace

std::unique_ptr<Machine> make_gpu() { return std::make_unique<Gpu>(); }

}  // namespace tenon::bench
