#include "common/plans/product.h"

namespace tenon::detail {
namespace {

/// Whether all axes but the last step as one.
bool rows_continue(const TensorLayout& layout) {
  Strided rows = Product::batches_of(layout);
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
  const Strided batches = Product::batches_of(layout);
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

Product::Product(const Contraction& tensors)
    : Contraction(tensors),
      rows(rows_of(left.layout)),
      columns(columns_of(right.layout)),
      depth(columns_of(left.layout)) {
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

Strided Product::batches_of(const TensorLayout& layout) {
  Strided batches;
  for (int axis = 0; axis + 2 < layout.rank(); ++axis)
    batches.push(layout.shape()[axis], layout.strides()[axis]);
  return batches;
}

ProductForm::ProductForm(const Product& product, DType operands, std::optional<DType> of_result) {
  const TensorLayout& output = product.output.layout;
  const auto fit = [&](DType dtype) {
    const std::optional<TensorLayout> direct = as_blas(output);
    const bool as_it_is = dtype == output.dtype() && direct && direct->strides().back() == 1;
    whole.result = as_it_is ? output : TensorLayout(output.shape(), dtype);
    if (product.bias) {
      const TensorLayout& bias = product.bias->layout;
      const bool suits = bias.dtype() == dtype && bias.is_contiguous();
      whole.copies_bias = !suits && !of_result && bias.element_size() <= size_of(dtype);
      whole.adds_bias = suits || whole.copies_bias;
    }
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
