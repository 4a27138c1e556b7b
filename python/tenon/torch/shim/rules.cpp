#include "rules.h"

#include <ATen/Context.h>

#include <algorithm>

namespace tenon::shim::rules {

bool have_long_runs(std::span<const Tensor> tensors) {
  constexpr int64_t kLongRun = 16;
  const auto size = [](const Tensor& x) { return x.defined() ? x.numel() : 0; };
  const Tensor& largest = *std::ranges::max_element(tensors, {}, size);
  // Axes are counted from the last, as broadcasting counts them.
  const auto stride = [](const Tensor& x, int64_t axis) {
    return x.defined() && axis >= -x.dim() && x.size(axis) > 1 ? x.stride(axis) : 0;
  };
  at::DimVector axes;
  for (int64_t axis = -largest.dim(); axis < 0; ++axis) {
    if (stride(largest, axis) != 0) axes.push_back(axis);
  }
  std::ranges::sort(axes, {}, [&](int64_t axis) { return largest.stride(axis); });

  // The run takes in one axis after another, while each tensor moves on by single elements along
  // it, or else stands still.
  int64_t run = 1;
  for (const int64_t axis : axes) {
    const auto continues = [&](const Tensor& x) {
      const int64_t step = stride(x, axes[0]);
      return step <= 1 && stride(x, axis) == step * run;
    };
    if (!std::ranges::all_of(tensors, continues)) break;
    run *= largest.size(axis);
  }
  return run >= kLongRun;
}

bool has_native_products([[maybe_unused]] const Tensor& x) {
#ifdef __x86_64__
  return x.is_cpu() && x.scalar_type() == at::kBFloat16 && __builtin_cpu_supports("avx512bf16");
#else
  return false;
#endif
}

bool has_tuned_blas([[maybe_unused]] const Tensor& x) {
#ifdef __x86_64__
  return x.is_cpu() && x.element_size() >= 4 && at::hasMKL() && __builtin_cpu_is("intel");
#else
  return false;
#endif
}

}  // namespace tenon::shim::rules
