#pragma once

#include <functional>

#include "tenon/checker/random.h"

namespace tenon {

/// Holds `backward(grad_dst)`, the gradient of `forward` at f64 `x`, against central differences
/// along every element of x. Throws CheckFailure.
TENON_API void check_gradient(const HostTensor& x,
                              const std::function<HostTensor(const HostTensor& x)>& forward,
                              const std::function<HostTensor(const HostTensor& grad_dst)>& backward,
                              Generator& random);

}  // namespace tenon
