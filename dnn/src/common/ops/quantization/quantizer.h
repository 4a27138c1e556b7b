#pragma once

#include <cmath>

#include "common/math/formulas.h"
#include "common/ops/quantization/quantize.h"

// The arithmetic of quantization on plain numbers, for the reference and for GPU threads.

namespace tenon::detail::scalar {

template <class W>
TENON_FORMULA W nearest_level(W x) {
  return std::rint(x);
}

#include "common/ops/quantization/quantizer-inl.h"

}  // namespace tenon::detail::scalar
