#include "common/plans/convolving.h"

#include "common/plans/spatial.h"

namespace tenon::detail {
namespace {

template <class Tensor>
void add_unit_height(Tensor& image) {
  const Shape& shape = image.layout.shape();
  const Strides& strides = image.layout.strides();
  image.layout = {{shape[0], shape[1], 1, shape[2]},
                  {strides[0], strides[1], 0, strides[2]},
                  image.layout.dtype()};
}

}  // namespace

Convolving::Convolving(Direction its_direction, const Sliding& given, const Contraction& tensors)
    : Contraction(tensors), direction(its_direction), sliding(given) {
  if (left.layout.rank() == 3) {
    add_unit_height(left);
    add_unit_height(right);
    add_unit_height(output);
    if (addend) add_unit_height(*addend);
    sliding = {{1, given.stride[0]},
               {1, given.dilation[0]},
               {0, given.before[0]},
               {0, given.after[0]},
               given.groups};
  }
  if (!bias) return;
  const Dims ones = Dims::filled(left.layout.rank() - 1, 1);
  bias->layout = {ones.with(0, bias->layout.shape()[0]), ones.with(0, bias->layout.strides()[0]),
                  bias->layout.dtype()};
}

void ConvolutionForm::adopt_channels_last(const Convolving& problem, DType dtype) {
  for (TensorLayout* layout : {&whole.left, &whole.right, &whole.result})
    *layout = channels_last(layout->shape(), dtype);
  whole.adds_bias =
      problem.bias && problem.bias->layout.dtype() == dtype && problem.bias->layout.is_contiguous();
  whole.adds_addend = direction != Direction::filter && problem.addend &&
                      problem.addend->layout.is_equivalent(whole.result);
  whole.applies_relu = may_apply_relu(problem, whole);
}

}  // namespace tenon::detail
