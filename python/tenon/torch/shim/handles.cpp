#include "handles.h"

#include <ATen/Context.h>
#include <ATen/Parallel.h>
#include <tenon/error.h>
#include <torch/csrc/api/include/torch/version.h>

#include <map>
#include <mutex>
#include <tuple>

#ifdef TENON_TORCH_HAS_CUDA
extern "C" int32_t aoti_torch_get_current_cuda_stream(int32_t device, void** stream);
#endif

namespace tenon::shim {
namespace {

bool shares_openmp = true;

/// The handle for a key, which `make` builds on first use. Threads share handles, and so the plans
/// that those keep. Each thread remembers the last that it used, so the lock is seldom taken.
template <class Key, class Make>
const Handle* cached_handle(const Key& key, const Make& make) {
  using Entries = std::map<Key, std::optional<Handle>>;
  static auto& entries = *new Entries;  // Other threads may still be running when the process ends.
  static std::mutex mutex;
  thread_local const typename Entries::value_type* last = nullptr;
  if (last == nullptr || last->first != key) {
    const std::lock_guard lock(mutex);
    if (!entries.contains(key)) {
      try {
        entries.emplace(key, make());
      } catch (const UnsupportedError&) {
        entries.emplace(key, std::nullopt);
      }
    }
    last = &*entries.find(key);
  }
  return last->second ? &*last->second : nullptr;
}

/// The switch `torch.backends.<backend>.<op>.fp32_precision`. It reflects the older switches too,
/// whose own getters throw once it has been set.
std::string precision_of(const std::string& backend, const std::string& op) {
#if TORCH_VERSION_MAJOR == 2 && TORCH_VERSION_MINOR < 10
  return at::globalContext().float32Precision(backend, op);
#else
  return at::precision2str(
      at::globalContext().float32Precision(at::str2backend(backend), at::str2op(op)));
#endif
}

void run_on_pytorchs_threads(int count, const std::function<void(int)>& task) {
  at::parallel_for(0, count, 1, [&](int64_t begin, int64_t end) {
    for (int64_t i = begin; i < end; ++i) task(static_cast<int>(i));
  });
}

}  // namespace

std::optional<CudaOptions> gpu_options(Switches switches, bool is_16_bit) {
  const at::Context& context = at::globalContext();
  bool is_repeatable = context.deterministicAlgorithms();
  bool allow_tf32 = false;
  switch (switches) {
    case Switches::general: allow_tf32 = precision_of("cuda", "matmul") == "tf32"; break;
    case Switches::convolution:
      if (!context.userEnabledCuDNN()) return {};
      allow_tf32 = precision_of("cuda", "conv") == "tf32";
      is_repeatable = is_repeatable || context.deterministicCuDNN();
      break;
    case Switches::attention:  // No switch gives TF32 to PyTorch's fused attention.
      if (is_16_bit && !context.userEnabledCuDNNSDP()) return {};
      break;
    case Switches::recurrent:  // Without cuDNN, PyTorch's layers are made of products.
      allow_tf32 = precision_of("cuda", context.userEnabledCuDNN() ? "rnn" : "matmul") == "tf32";
      break;
  }
  return CudaOptions{.allow_tf32 = allow_tf32, .allow_nondeterministic = !is_repeatable};
}

bool cpu_products_may_use_bf16() { return precision_of("mkldnn", "matmul") == "bf16"; }

void set_shares_openmp(bool shares) { shares_openmp = shares; }

const Handle* cpu_handle(bool allow_winograd) {
  const int threads = at::get_num_threads();
  return cached_handle(std::pair(threads, allow_winograd), [&] {
    const X86Options options{
        .threads = threads, .require_tuned = true, .allow_winograd = allow_winograd};
    return shares_openmp ? Handle::x86(options) : Handle::x86(options, run_on_pytorchs_threads);
  });
}

const Handle* gpu_handle([[maybe_unused]] c10::DeviceIndex device,
                         [[maybe_unused]] CudaOptions options) {
#ifdef TENON_TORCH_HAS_CUDA
  void* stream = nullptr;
  if (aoti_torch_get_current_cuda_stream(device, &stream) != 0) return nullptr;
  options.device = static_cast<unsigned char>(device);
  const std::tuple settings(device, options.allow_tf32, options.allow_nondeterministic);
  const Handle* shared = cached_handle(settings, [&] { return Handle::cuda(options); });
  if (shared == nullptr) return nullptr;
  return cached_handle(std::pair(shared, stream),
                       [&] { return shared->on_stream(static_cast<CUstream_st*>(stream)); });
#else
  return nullptr;
#endif
}

}  // namespace tenon::shim
