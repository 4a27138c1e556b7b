#pragma once

#include "cuda/runtime/device.h"

namespace tenon::detail::cuda {

/// Whether kernels on this device may use what matrix_instructions.cuh offers. The device's compute
/// capability does not tell: a library that was built only for 7.5 runs on later devices too, from
/// its PTX, which lacks those instructions.
bool has_matrix_instructions(const CudaDevice& gpu);

}  // namespace tenon::detail::cuda
