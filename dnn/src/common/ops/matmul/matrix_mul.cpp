#include "common/ops/matmul/matrix_mul.h"

#include "common/dispatch/operator_impl.h"
#include "common/dispatch/rules.h"

namespace tenon::detail {
namespace {

Shape with_matrix(const Shape& leading, int64_t rows, int64_t columns) {
  Shape shape = leading;
  shape.push_back(rows);
  shape.push_back(columns);
  return shape;
}

Shape leading_axes(const Shape& shape) { return Shape(shape.first(shape.size() - 2)); }
int64_t rows_of(const TensorLayout& layout) { return layout.shape()[layout.rank() - 2]; }
int64_t columns_of(const TensorLayout& layout) { return layout.shape().back(); }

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

/// Whether all axes but the last step as one.
bool rows_continue(const TensorLayout& layout) {
  Strided rows = Problem<MatrixMul>::batches_of(layout);
  rows.push(rows_of(layout), layout.strides()[layout.rank() - 2]);
  return rows.rank() <= 1;
}

template <class Tensor>
void transpose(Tensor& tensor) {
  Dims order;
  for (int axis = 0; axis + 2 < tensor.layout.rank(); ++axis) order.push_back(axis);
  tensor = tensor.permute(with_matrix(order, -1, -2));
}

/// The same memory as a ProductForm has it, if it can be.
std::optional<TensorLayout> as_blas(const TensorLayout& layout) {
  const Strided batches = Problem<MatrixMul>::batches_of(layout);
  if (batches.rank() > 1 || batches.inner_stride() < 0) return std::nullopt;
  const int64_t rows = rows_of(layout);
  const int64_t columns = columns_of(layout);
  int64_t down = layout.strides()[layout.rank() - 2];
  int64_t along = layout.strides().back();
  // An axis of extent 1 may have any stride.
  if (columns == 1) along = 1;
  if (rows == 1) down = along == 1 ? columns : 1;
  if (!(along == 1 && down >= columns) && !(down == 1 && along >= rows)) return std::nullopt;
  const int64_t apart = batches.size == 1 ? 0 : batches.inner_stride();
  return TensorLayout({batches.size, rows, columns}, {apart, down, along}, layout.dtype());
}

TensorLayout operand_for_blas(const TensorLayout& given, DType dtype) {
  if (given.dtype() == dtype && as_blas(given)) return given;
  const TensorLayout alike = given.dense_like(given.shape(), dtype);
  return as_blas(alike) ? alike : TensorLayout(given.shape(), dtype);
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
    : Contraction{in.a, in.b, in.bias, in.addend, out.dst},
      rows(rows_of(in.a.layout)),
      columns(columns_of(in.b.layout)),
      depth(columns_of(in.a.layout)) {
  using Mode = Elemwise::Mode;
  activation = std::array{Mode::identity, Mode::relu, Mode::gelu,
                          Mode::gelu_tanh}[static_cast<size_t>(op.activation)];
  if (output.layout.empty()) {
    batch = 0;
    return;
  }
  if (output.layout.rank() > 2) {
    const Shape batches = leading_axes(output.layout.shape());
    left = left.broadcast(with_matrix(batches, rows, depth));
    right = right.broadcast(with_matrix(batches, depth, columns));
    const Strided of_right = batches_of(right.layout);
    batch = of_right.size;
    const bool shared = of_right.rank() == 0 || (of_right.rank() == 1 && of_right.strides[0] == 0);
    if (shared && depth > 0 && rows_continue(left.layout) && rows_continue(output.layout) &&
        (!addend || rows_continue(addend->layout))) {
      rows *= std::exchange(batch, 1);
      const Strides& strides = right.layout.strides();
      right.layout = {{depth, columns}, Strides(strides.from(strides.size() - 2)), dtype()};
      left = left.reshape({rows, depth});
      output = output.reshape({rows, columns});
      if (addend) addend = addend->reshape({rows, columns});
    }
  }
  const Strides& strides = output.layout.strides();
  if (!bias && rows > 1 && columns > 1 && strides[strides.size() - 2] == 1) {
    std::swap(left, right);
    std::swap(rows, columns);
    transpose(left);
    transpose(right);
    transpose(output);
    if (addend) transpose(*addend);
  }
}

Strided Problem<MatrixMul>::batches_of(const TensorLayout& layout) {
  Strided batches;
  for (int axis = 0; axis + 2 < layout.rank(); ++axis)
    batches.push(layout.shape()[axis], layout.strides()[axis]);
  return batches;
}

ProductForm::ProductForm(const Problem<MatrixMul>& product, DType operands,
                         std::optional<DType> of_result) {
  const TensorLayout& output = product.output.layout;
  const auto fit = [&](DType dtype) {
    const std::optional<TensorLayout> direct = as_blas(output);
    const bool as_it_is = dtype == output.dtype() && direct && direct->strides().back() == 1;
    whole.result = as_it_is ? output : TensorLayout(output.shape(), dtype);
    whole.adds_bias = product.bias && product.bias->layout.dtype() == dtype &&
                      product.bias->layout.is_contiguous();
    whole.adds_addend = product.addend && product.addend->layout.is_equivalent(whole.result);
  };
  fit(of_result.value_or(output.dtype()));
  if (!of_result) fit(result_dtype(product, whole.adds_bias, whole.adds_addend));
  whole.left = operand_for_blas(product.left.layout, operands);
  whole.right = operand_for_blas(product.right.layout, operands);
  left = as_blas(whole.left).value();
  right = as_blas(whole.right).value();
  result = as_blas(whole.result).value();
}

}  // namespace tenon::detail

template class tenon::Operator<tenon::MatrixMul>;
