#include "common/ops/optimizer/grad_norm.h"

#include "naive/elements.h"

namespace tenon::detail {
namespace naive {
namespace {

void grad_norm(const Call<GradNorm>& call) {
  double squares = 0;
  for (const ConstTensorND& grad : call.in.grads) {
    for_each_index(grad.layout.shape(),
                   [&](const Dims& at) { squares += std::pow(load_number(grad, at), 2); });
  }
  NormVerdict(call).store(squares);
}

}  // namespace
}  // namespace naive

template <>
KernelTable<GradNorm> kernel_table<GradNorm, Backend::naive>() {
  return naive::only_kernel<GradNorm, naive::grad_norm>;
}

}  // namespace tenon::detail
