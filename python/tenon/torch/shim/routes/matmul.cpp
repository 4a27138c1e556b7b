// Routes for matrix products.

#include "../routes.h"

namespace tenon::shim::matmul {
namespace {

using Activation = MatrixMul::Activation;

/// Whether the user has let PyTorch compute f32 products in bf16, which Tenon never does.
bool pytorch_may_round(const Tensor& a) {
  return a.is_cpu() && a.scalar_type() == at::kFloat && cpu_products_may_use_bf16();
}

/// For a product of [rows, depth] by [depth, columns], repeated over a batch.
bool pytorch_is_as_fast(const Tensor& a, int64_t rows, int64_t depth, int64_t columns) {
  constexpr int64_t kMostThin = 8, kLeastThinWeights = 1 << 15, kLeastMultiplications = 1 << 20;
  const int64_t thin = std::min(rows, columns), batch = a.numel() / (rows * depth);
  const bool is_thin = thin <= kMostThin;
  // PyTorch has a kernel of its own for one row of bf16, and for a few rows it has none.
  if (rules::has_native_products(a) && (thin == 1 || !is_thin)) return true;
  if (rules::has_tuned_blas(a) && !is_thin) return true;
  const double weights =
      static_cast<double>(batch * depth) * static_cast<double>(std::max(rows, columns));
  return is_thin ? weights < kLeastThinWeights
                 : weights * static_cast<double>(thin) < kLeastMultiplications;
}

/// activation(a b + term). The factors have `rank` axes each, and `term` may be undefined.
Result<Tensor> product(const Call& call, int rank, const Tensor& term, const Tensor& a,
                       const Tensor& b, Activation activation = Activation::none) {
  if (a.dim() != rank || b.dim() != rank || (rank == 3 && a.size(0) != b.size(0)))
    return Decline::arguments;
  if (!a.is_floating_point() || !have_one_dtype(a, b, term)) return Decline::dtype;
  if (a.numel() == 0 || b.numel() == 0) return Decline::tensor;
  if (!call.always() && pytorch_is_as_fast(a, a.size(-2), a.size(-1), b.size(-1)))
    return Decline::slower;
  if (!call.always() && pytorch_may_round(a)) return Decline::switched_off;
  const at::DimVector shape = resized(a, rank - 1, b.size(-1));
  if (term.defined() && !at::is_expandable_to(term.sizes(), shape)) return Decline::arguments;
  Tensor result = call.result(shape, a.scalar_type());
  InputsOf<MatrixMul> from{input(a), input(b)};
  if (term.defined() && term.sizes() == IntArrayRef(shape.back())) {
    from.bias = input(term);
  } else if (term.defined()) {
    from.addend = input(term).broadcast(dims(shape));
  }
  call.run(MatrixMul{activation}, from, {output(result)});
  return result;
}

template <int kRank>
Result<Tensor> plain_product(const Call& call, const Tensor& a, const Tensor& b) {
  return product(call, kRank, {}, a, b);
}

template <int kRank>
Result<Tensor> added_product(const Call& call, const Tensor& term, const Tensor& a, const Tensor& b,
                             const at::Scalar& beta, const at::Scalar& alpha) {
  if (!beta.equal(1) || !alpha.equal(1)) return Decline::arguments;
  return product(call, kRank, term, a, b);
}

Result<Tensor> activated_product(const Call& call, const Tensor& term, const Tensor& a,
                                 const Tensor& b, const at::Scalar& beta, const at::Scalar& alpha,
                                 bool uses_gelu) {
  if (!beta.equal(1) || !alpha.equal(1)) return Decline::arguments;
  const Activation gelu = a.is_cpu() ? Activation::gelu : Activation::gelu_tanh;
  return product(call, 2, term, a, b, uses_gelu ? gelu : Activation::relu);
}

/// matrix vector + term, which is computed as the row vector times the transposed matrix.
Result<Tensor> matrix_times_vector(const Call& call, const Tensor& term, const Tensor& matrix,
                                   const Tensor& vector) {
  if (matrix.dim() != 2 || vector.dim() != 1) return Decline::arguments;
  if (term.defined() && term.sizes() != IntArrayRef(matrix.size(0))) return Decline::arguments;
  if (!matrix.is_floating_point() || !have_one_dtype(matrix, vector, term)) return Decline::dtype;
  if (matrix.numel() == 0) return Decline::tensor;
  if (!call.always() && pytorch_is_as_fast(matrix, matrix.size(0), matrix.size(1), 1))
    return Decline::slower;
  const auto as_row = [](const auto& x) { return x.reshape({1, x.layout.numel()}); };
  Tensor result = call.result(matrix.size(0), matrix.scalar_type());
  InputsOf<MatrixMul> from{as_row(input(vector)), input(matrix).permute({1, 0})};
  if (term.defined()) from.addend = as_row(input(term));
  call.run(MatrixMul{}, from, {as_row(output(result))});
  return result;
}

Result<Tensor> plain_vector_product(const Call& call, const Tensor& matrix, const Tensor& vector) {
  return matrix_times_vector(call, {}, matrix, vector);
}

Result<Tensor> added_vector_product(const Call& call, const Tensor& term, const Tensor& matrix,
                                    const Tensor& vector, const at::Scalar& beta,
                                    const at::Scalar& alpha) {
  if (!beta.equal(1) || !alpha.equal(1)) return Decline::arguments;
  return matrix_times_vector(call, term, matrix, vector);
}

}  // namespace

void add_routes(Table& table) {
  constexpr Rule kRule = rules::kProduct;
  table.add<plain_product<2>, ops::mm, ops::mm_out>(kRule);
  table.add<plain_product<3>, ops::bmm, ops::bmm_out>(kRule);
  table.add<added_product<2>, ops::addmm, ops::addmm_, ops::addmm_out>(kRule);
  table.add<added_product<3>, ops::baddbmm, ops::baddbmm_, ops::baddbmm_out>(kRule);
  table.add<activated_product, ops::_addmm_activation, ops::_addmm_activation_out>(kRule);
  table.add<plain_vector_product, ops::mv, ops::mv_out>(kRule);
  table.add<added_vector_product, ops::addmv, ops::addmv_, ops::addmv_out>(kRule);
}

}  // namespace tenon::shim::matmul
