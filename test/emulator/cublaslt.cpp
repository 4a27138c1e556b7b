#include "stand_in.h"

namespace tenon::detail::cuda {
namespace {

void expect_blas(const TensorLayout& matrices) {
  const Shape& shape = matrices.shape();
  const Strides& strides = matrices.strides();
  expect(matrices.rank() == 3 && !matrices.empty() && strides[0] >= 0, "a batch of matrices");
  expect((strides[2] == 1 && strides[1] >= shape[2]) || (strides[1] == 1 && strides[2] >= shape[1]),
         "a leading dimension");
}

}  // namespace

std::shared_ptr<const Plans> make_plans(const ProductForm& form, Numerics /*numerics*/,
                                        Target /*target*/) {
  for (const TensorLayout& matrices : {form.left, form.right, form.result}) expect_blas(matrices);
  expect(form.result.strides()[2] == 1, "a row-major result");
  return std::make_shared<StandIn>(form.result, [form](const Pointers& p) {
    InputsOf<MatrixMul> in{{p[0], form.left}, {p[1], form.right}};
    if (form.whole.adds_bias) in.bias = {p[3], {{form.result.shape()[2]}, form.result.dtype()}};
    if (form.whole.adds_addend) in.addend = {p[4], form.result};
    compute<MatrixMul>({}, in, {{p[2], form.result}});
  });
}

}  // namespace tenon::detail::cuda
