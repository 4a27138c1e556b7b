#include "common/ops/normalization/softmax.h"

#include "naive/subspace.h"

namespace tenon::detail {
namespace naive {
namespace {

void softmax(const Call<Softmax>& call) {
  const ConstTensorND& src = call.in.src;
  if (src.layout.empty()) return;
  for_each_subspace(src.layout.shape(), 1 << call.problem.axis, [&](const Subspace& line) {
    const Exponentials exponentials(line, src);
    line.for_each([&](const Dims& at) {
      const double logarithm = exponentials.log_softmax(load_number(src, at));
      store_as(call.out.dst, at, call.param.log ? logarithm : std::exp(logarithm));
    });
  });
}

void softmax_backward(const Call<SoftmaxBackward>& call) {
  if (call.in.dst.layout.empty()) return;
  const bool log = call.param.log;
  const auto y = [&](const Dims& at) { return load_number(call.in.dst, at); };
  const auto g = [&](const Dims& at) { return load_number(call.in.grad_dst, at); };
  for_each_subspace(call.in.dst.layout.shape(), 1 << call.problem.axis, [&](const Subspace& line) {
    const double total = line.sum([&](const Dims& at) { return log ? g(at) : g(at) * y(at); });
    line.for_each([&](const Dims& at) {
      store_as(call.out.grad_src, at,
               log ? g(at) - std::exp(y(at)) * total : y(at) * (g(at) - total));
    });
  });
}

}  // namespace
}  // namespace naive

template <>
KernelTable<Softmax> kernel_table<Softmax, Backend::naive>() {
  return naive::only_kernel<Softmax, naive::softmax>;
}

template <>
KernelTable<SoftmaxBackward> kernel_table<SoftmaxBackward, Backend::naive>() {
  return naive::only_kernel<SoftmaxBackward, naive::softmax_backward>;
}

}  // namespace tenon::detail
