// Routes for embeddings. A batch of bags is a CSR matrix whose columns are the rows of the table.

#include "../routes.h"

namespace tenon::shim::embedding {
namespace {

Result<Tensor> look_up(const Call& call, const Tensor& weight, const Tensor& index,
                       int64_t /*padding*/, bool /*by_frequency*/, bool /*sparse*/) {
  if (weight.dim() != 2) return Decline::arguments;
  if (!call.always() && index.numel() * weight.size(1) < rules::kIndexing.cpu)
    return Decline::slower;
  at::DimVector shape(index.sizes());
  shape.push_back(weight.size(1));
  Tensor result = call.result(shape, weight.scalar_type());
  call.run(Gather{0, Bounds::strict}, {input(weight), input(index)}, {output(result)});
  return result;
}

Result<Tensor> look_up_gradient(const Call& call, const Tensor& grad, const Tensor& index,
                                int64_t rows, int64_t padding, bool by_frequency) {
  if (by_frequency || grad.dim() == 0 || rows < 0) return Decline::arguments;
  Tensor result = call.result({rows, grad.size(-1)}, grad.scalar_type());
  Scatter op{.reduction = Reduction::add, .bounds = Bounds::strict};
  if (padding >= 0) op.padding_index = padding;
  call.run(Fill{}, {}, {output(result)});
  call.run(op, {input(result), input(index), input(grad)}, {output(result)});
  return result;
}

constexpr int64_t kSumOfBag = 0, kMeanOfBag = 1;

/// Where each bag starts, and then where the last one ends. Nothing unless `offsets` is that
/// already, or lacks only the end.
std::optional<Tensor> bag_bounds(const Tensor& index, const Tensor& offsets, int64_t bags) {
  if (index.dim() != 1 || offsets.dim() != 1 || !have_one_dtype(index, offsets)) return {};
  if (offsets.numel() == bags + 1) return offsets;
  if (offsets.numel() != bags) return {};
  return at::cat({offsets, at::full({1}, index.numel(), offsets.options())});
}

Result<Tensor> bag_gradient(const Call& call, const Tensor& grad, const Tensor& index,
                            const Tensor& offsets, const Tensor& /*bag_of_index*/,
                            const Tensor& /*bag_sizes*/, const Tensor& /*largest*/, int64_t rows,
                            bool by_frequency, int64_t mode, bool sparse, const Tensor& factors,
                            int64_t padding) {
  if ((mode != kSumOfBag && mode != kMeanOfBag) || by_frequency || sparse || grad.dim() != 2)
    return Decline::arguments;
  if (padding >= 0 && mode == kMeanOfBag) return Decline::arguments;  // Padding does not count.
  if (!have_one_dtype(grad, factors)) return Decline::dtype;
  const std::optional<Tensor> bounds = bag_bounds(index, offsets, grad.size(0));
  if (!bounds || rows < 0) return Decline::arguments;
  Tensor result = call.result({rows, grad.size(1)}, grad.scalar_type());
  const CsrMatMul op{mode == kMeanOfBag ? Reduction::mean : Reduction::add, true, rows};
  call.run(op, {input(*bounds), input(index), optional_input(factors), input(grad)},
           {output(result)});
  if (padding >= 0) result.select(0, padding).zero_();
  return result;
}

}  // namespace

// The forward pass of a bag stays with PyTorch, whose kernel for it already prefetches its rows and
// runs at the speed of memory.
void add_routes(Table& table) {
  table.add<look_up, ops::embedding>(rules::kIndexing);
  table.add<look_up_gradient, ops::embedding_dense_backward>(rules::kIndexing);
  table.add<bag_gradient, ops::_embedding_bag_backward>(rules::kIndexing);
}

}  // namespace tenon::shim::embedding
