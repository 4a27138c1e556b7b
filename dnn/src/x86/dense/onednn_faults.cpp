#include "x86/dense/onednn_faults.h"

namespace tenon::detail::x86 {

const char* known_fault(const OneDnnKernel& kernel, const ConvolutionForm& form) {
  const Dims& stride = form.sliding.stride;
  if (form.direction == Direction::filter && kernel.name.starts_with("jit_1x1") &&
      kernel.is_channels_last && stride != Dims::filled(stride.size(), 1)) {
    return "oneDNN's filter gradient overruns a buffer on strided 1x1 windows in channels-last";
  }
  return nullptr;
}

const char* known_fault(const OneDnnKernel& /*kernel*/, const ProductForm& /*form*/) {
  return nullptr;
}

}  // namespace tenon::detail::x86
