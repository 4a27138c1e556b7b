// Routes for the negative log-likelihood, which follows a log-softmax in PyTorch's cross-entropy,
// and for the logistic loss.

#include <ATen/core/Reduction.h>

#include "../routes.h"

namespace tenon::shim::loss {
namespace {

/// The labels of a call. Their count is kept as an integer, since f16 cannot hold it above 65504.
struct Labels {
  Tensor counted;  ///< Whether each is not ignored.
  Tensor classes;  ///< The labels, with 0 for those that are.
};

Result<Labels> labels_of(const Call& call, const Tensor& x, const Tensor& labels,
                         const Tensor& weight, int64_t ignored) {
  // The route takes several passes over the labels, where PyTorch takes one without vectors.
  constexpr int64_t kLeastLabels = 1 << 15;
  if (!call.always() && labels.numel() < kLeastLabels) return Decline::slower;
  if (weight.defined() || x.dim() < 2 || labels.sizes() != IntArrayRef(resized(x, 1, {})))
    return Decline::arguments;
  if (!x.is_floating_point() || labels.scalar_type() != at::kLong) return Decline::dtype;
  const Tensor counted = labels.ne(ignored);
  return Labels{counted, labels.where(counted, 0)};
}

/// `kRank` is 2, or 4 for images.
template <int kRank>
Result<TwoTensors> likelihood(const Call& call, const Tensor& x, const Tensor& labels,
                              const Tensor& weight, int64_t reduction, int64_t ignored) {
  if (x.dim() != kRank) return Decline::arguments;
  Result<Labels> found = labels_of(call, x, labels, weight, ignored);
  if (!found) return found.reason();
  const auto& [counted, classes] = *found;
  const Tensor picked = call.empty(labels.sizes(), x.scalar_type());
  call.run(IndexingOneHot{1, Bounds::strict}, {input(x), input(classes)},
           {output(picked).reshape(dims(resized(x, 1, 1)))});
  const Tensor losses = picked.neg_().masked_fill_(counted.logical_not(), 0);
  if (reduction == at::Reduction::None) return TwoTensors(losses, x.new_zeros({}));
  const Tensor count = counted.count_nonzero(), total = losses.sum(wide(x.scalar_type()));
  const Tensor loss = reduction == at::Reduction::Mean ? total / count : total;
  return TwoTensors(loss.to(x.scalar_type()), count.to(x.scalar_type()));
}

template <int kRank>
Result<Tensor> likelihood_gradient(const Call& call, const Tensor& grad, const Tensor& x,
                                   const Tensor& labels, const Tensor& weight, int64_t reduction,
                                   int64_t ignored, const Tensor& /*rounded_count*/) {
  const bool has_one_for_each = reduction == at::Reduction::None;
  if (x.dim() != kRank || grad.sizes() != (has_one_for_each ? labels.sizes() : IntArrayRef()))
    return Decline::arguments;
  if (!have_one_dtype(x, grad)) return Decline::dtype;
  if (kRank == 4 && !x.is_contiguous()) return Decline::tensor;
  Result<Labels> found = labels_of(call, x, labels, weight, ignored);
  if (!found) return found.reason();
  const auto& [counted, classes] = *found;
  Tensor each = grad.to(wide(x.scalar_type())).neg();
  if (reduction == at::Reduction::Mean) each = each / counted.count_nonzero();
  each = each.to(x.scalar_type()).where(counted, 0).unsqueeze(1);
  Tensor result = call.result(x.sizes(), x.scalar_type());
  call.run(Fill{}, {}, {output(result)});
  call.run(IndexingSetOneHot{1, Bounds::strict}, {input(result), input(classes), input(each)},
           {output(result)});
  return result;
}

Result<Tensor> logistic_loss(const Call& call, const Tensor& x, const Tensor& targets,
                             const Tensor& weight, const Tensor& pos_weight, int64_t reduction) {
  if (!x.is_floating_point() || !have_one_dtype(x, targets, weight, pos_weight))
    return Decline::dtype;
  const bool keeps_each = reduction == at::Reduction::None;
  if (keeps_each && !(x.is_contiguous() && targets.is_contiguous())) return Decline::tensor;
  const Tensor loss = call.empty(keeps_each ? x.sizes() : IntArrayRef(), wide(x.scalar_type()));
  const BinaryCrossEntropy op{keeps_each                         ? LossReduction::none
                              : reduction == at::Reduction::Mean ? LossReduction::mean
                                                                 : LossReduction::sum};
  call.run(op, {input(x), input(targets), optional_input(weight), optional_input(pos_weight)},
           {output(loss)});
  return loss.to(x.scalar_type());
}

}  // namespace

void add_routes(Table& table) {
  table.add<logistic_loss, ops::binary_cross_entropy_with_logits>({1 << 10, rules::kNever});
  table.add<likelihood<2>, ops::nll_loss_forward>(rules::kIndexing);
  table.add<likelihood<4>, ops::nll_loss2d_forward>(rules::kIndexing);
  table.add<likelihood_gradient<2>, ops::nll_loss_backward>(rules::kIndexing);
  table.add<likelihood_gradient<4>, ops::nll_loss2d_backward>(rules::kIndexing);
}

}  // namespace tenon::shim::loss
