#include "common/ops/loss/binary_cross_entropy.h"
#include "naive/subspace.h"

namespace tenon::detail {
namespace naive {
namespace {

/// -log sigmoid(x)
double surprise(double x) { return std::log1p(std::exp(-std::abs(x))) + (x < 0 ? -x : 0); }

template <class Op>
void binary_cross_entropy(const Call<Op>& call) {
  const BinaryLoss& problem = call.problem;
  const Tensors<BinaryCrossEntropy> tensors(call);
  const InputsOf<BinaryCrossEntropy>& in = tensors.in;
  const TensorND& loss = tensors.out.loss;
  const Shape& shape = in.logits.layout.shape();
  double total = 0;
  for_each_index(shape, [&](const Dims& at) {
    const auto factor = [&](const std::optional<ConstTensorND>& given) {
      return given ? load_number(given->broadcast(shape), at) : 1;
    };
    const double x = load_number(in.logits, at);
    const double target = load_number(in.targets, at);
    const double of_yes = factor(in.weight) * factor(in.pos_weight) * target;
    const double of_no = factor(in.weight) * (1 - target);
    const auto term = [&](double share, double logit) {
      return share == 0 && std::isinf(logit) ? 0 : share * surprise(logit);
    };
    const double own = term(of_yes, x) + term(of_no, -x);
    total += own;
    if (problem.keeps_each && loss.data != nullptr) store_as(loss, at, own);
    const double grad = problem.share * load_or(in.grad_loss, problem.keeps_each ? at : Dims(), 1);
    store_if(tensors.out.grad_logits, at,
             grad * (of_no / (1 + std::exp(-x)) - of_yes / (1 + std::exp(x))));
  });
  if (!problem.keeps_each && loss.data != nullptr) store_as(loss, {}, total * problem.share);
}

}  // namespace
}  // namespace naive

template <>
KernelTable<BinaryCrossEntropy> kernel_table<BinaryCrossEntropy, Backend::naive>() {
  return naive::only_kernel<BinaryCrossEntropy, naive::binary_cross_entropy>;
}

template <>
KernelTable<BinaryCrossEntropyBackward> kernel_table<BinaryCrossEntropyBackward, Backend::naive>() {
  return naive::only_kernel<BinaryCrossEntropyBackward, naive::binary_cross_entropy>;
}

}  // namespace tenon::detail
