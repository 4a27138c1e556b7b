#include "common/ops/matmul/matrix_mul.h"

#include "common/dispatch/define.h"
#include "common/dispatch/rules.h"

namespace tenon::detail {
namespace {

Shape broadcast_batches(const TensorLayout& a, const TensorLayout& b) {
  Shape batches = leading_axes(a.rank() > b.rank() ? a.shape() : b.shape());
  const Shape fewer = leading_axes(a.rank() > b.rank() ? b.shape() : a.shape());
  for (int i = 0; i < fewer.size(); ++i) {
    int64_t& extent = batches[batches.size() - fewer.size() + i];
    require(extent == fewer[i] || extent == 1 || fewer[i] == 1,
            "the leading axes of a {} and b {} do not broadcast", a, b);
    if (extent == 1) extent = fewer[i];
  }
  return batches;
}

Elemwise::Mode mode_of(MatrixMul::Activation activation) {
  switch (activation) {
    case MatrixMul::Activation::none: break;
    case MatrixMul::Activation::relu: return Elemwise::Mode::relu;
    case MatrixMul::Activation::gelu: return Elemwise::Mode::gelu;
    case MatrixMul::Activation::gelu_tanh: return Elemwise::Mode::gelu_tanh;
  }
  return Elemwise::Mode::identity;
}

}  // namespace

auto Problem<MatrixMul>::deduce(const Op& /*op*/, const InputsOf<Op>& in, const HintsOf<Op>& hints)
    -> OutputsOf<Op, TensorLayout> {
  const TensorLayout& a = in.a.layout;
  const TensorLayout& b = in.b.layout;
  require_float("a", a);
  require(b.dtype() == a.dtype(), "b {} must have the dtype of a {}", b, a);
  require(a.rank() >= 2 && b.rank() >= 2, "a {} and b {} must have rank 2 or more", a, b);
  require(columns_of(a) == rows_of(b), "a {} has {} columns, but b {} has {} rows", a,
          columns_of(a), b, rows_of(b));
  const Shape batches = broadcast_batches(a, b);
  // Kernels see each operand broadcast, which must not overflow.
  a.broadcast(with_matrix(batches, rows_of(a), columns_of(a)));
  b.broadcast(with_matrix(batches, rows_of(b), columns_of(b)));
  const Shape shape = with_matrix(batches, rows_of(a), columns_of(b));
  require_like("bias", in.bias, {columns_of(b)}, {a.dtype(), wide_dtype(a.dtype())});
  require_like("addend", in.addend, shape, {a.dtype(), wide_dtype(a.dtype())});
  const DType dtype = output_dtype(a.dtype(), in.addend, hints.dst.dtype);
  return {in.addend ? in.addend->layout.dense_like(shape, dtype) : TensorLayout(shape, dtype)};
}

Problem<MatrixMul>::Problem(const Op& op, const InputsOf<Op>& in, const OutputsOf<Op>& out)
    : Product({in.a, in.b, in.bias, in.addend, out.dst, mode_of(op.activation)}) {}

}  // namespace tenon::detail

template struct tenon::detail::Defined<tenon::MatrixMul>;
