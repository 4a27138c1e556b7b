#include "common/ops/matmul/matrix_mul.h"

#include "common/math/mode_formulas.h"
#include "naive/subspace.h"

namespace tenon::detail {
namespace naive {
namespace {

void matrix_mul(const Call<MatrixMul>& call) {
  const Shape& shape = call.out.dst.layout.shape();
  const int column = shape.size() - 1;
  const int row = column - 1;
  const int64_t depth = call.problem.depth;
  const ConstTensorND a = call.in.a.broadcast(shape.with(column, depth));
  const ConstTensorND b = call.in.b.broadcast(shape.with(row, depth));
  for_each_index(shape, [&](const Dims& at) {
    double sum = depth == 0 ? 0 : visit_float(a.layout.dtype(), [&]<class T>(T) {
      return dot(a.as<T>() + a.layout.offset_of(at.with(column, 0)), a.layout.strides()[column],
                 b.as<T>() + b.layout.offset_of(at.with(row, 0)), b.layout.strides()[row], depth);
    });
    sum += load_or(call.in.bias, {at[column]}, 0) + load_or(call.in.addend, at, 0);
    store_as(call.out.dst, at, scalar::evaluate(call.problem.activation, sum, 0.0, 0.0));
  });
}

}  // namespace
}  // namespace naive

template <>
KernelTable<MatrixMul> kernel_table<MatrixMul, Backend::naive>() {
  return naive::only_kernel<MatrixMul, naive::matrix_mul>;
}

}  // namespace tenon::detail
