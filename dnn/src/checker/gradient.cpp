#include "tenon/checker/gradient.h"

#include <cmath>

#include "common/core/text.h"
#include "tenon/checker/compare.h"

namespace tenon {

void check_gradient(const HostTensor& x,
                    const std::function<HostTensor(const HostTensor&)>& forward,
                    const std::function<HostTensor(const HostTensor&)>& backward,
                    Generator& random) {
  detail::require(x.dtype() == DType::f64, "check_gradient: x {} must be f64", x.layout());
  const HostTensor grad_dst = uniform(-1, 1).make(forward(x).shape(), DType::f64, random);

  // The gradient of the scalar sum(grad_dst * forward(x)). A step of 2^-17, the cube root of the
  // precision, balances rounding against truncation, and leaves about 2^-34 of each.
  HostTensor differences(x.shape(), DType::f64);
  HostTensor moved = x;
  for (int64_t i = 0; i < x.numel(); ++i) {
    const double step = 0x1p-17 * std::max(1.0, std::abs(x.get(i)));
    moved.set(i, x.get(i) + step);
    const HostTensor above = forward(moved);
    moved.set(i, x.get(i) - step);
    const HostTensor below = forward(moved);
    moved.set(i, x.get(i));
    double sum = 0;
    for (int64_t j = 0; j < grad_dst.numel(); ++j) {
      sum += grad_dst.get(j) * (above.get(j) - below.get(j));
    }
    differences.set(i, sum / (2 * step));
  }
  expect_same("gradient", backward(grad_dst), differences, Tolerance{.ulps = 0x1p26});
}

}  // namespace tenon
