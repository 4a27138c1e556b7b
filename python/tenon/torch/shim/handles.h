#pragma once

#include <c10/core/Device.h>
#include <tenon/handle.h>

#include <optional>

// The handle for a routed call. It follows PyTorch's thread count, stream and switches.

namespace tenon::shim {

/// The groups of operators for which PyTorch has separate switches on a GPU.
enum class Switches : uint8_t { general, convolution, attention, recurrent };

/// The options that PyTorch's switches give to its own GPU kernel for an operator. Nothing if Tenon
/// would use cuDNN where the user has turned it off.
std::optional<CudaOptions> gpu_options(Switches switches, bool is_16_bit);

/// Whether the user has let PyTorch compute products of f32 in bf16 on the CPU.
bool cpu_products_may_use_bf16();

/// Says whether Tenon and PyTorch were bound to the same OpenMP runtime. If they were not, Tenon
/// runs on PyTorch's threads through `at::parallel_for`, so that two pools do not compete.
void set_shares_openmp(bool shares);

/// These give null if this build of Tenon has no backend for the device.
const Handle* cpu_handle(bool allow_winograd);
const Handle* gpu_handle(c10::DeviceIndex device, CudaOptions options);

}  // namespace tenon::shim
