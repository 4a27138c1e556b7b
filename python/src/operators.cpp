#include "operators.h"

#include "invocation.h"

namespace tenon::python {
namespace {

void define(nb::module_& module, const char* name, nb::object (*invoke)(const Request&)) {
  const auto call = [invoke](const nb::tuple& inputs, const nb::tuple& parameters,
                             nb::handle handle, nb::handle out, nb::handle hints, nb::handle like) {
    if (!hints.is_none() && !nb::isinstance<nb::tuple>(hints)) throw nb::type_error("wrong hints");
    return invoke({inputs, parameters, handle, out, hints, like});
  };
  module.def(name, call, nb::arg(), nb::arg(), nb::arg().none(), nb::arg().none(),
             nb::arg().none() = nb::none(), nb::arg().none() = nb::none());
}

template <class... Ops>
void define(nb::module_& module) {
  (define(module, Ops::signature.name, Invocation<Ops>::invoke), ...);
}

}  // namespace

void bind_operators(nb::module_& module) {
  define<AdamW, Arange, Argmax, Argmin, Attention, AttentionBackward, BatchNorm, BatchNormBackward,
         Bincount, Concat, CondTake, Convolution, ConvolutionBackwardData,
         ConvolutionBackwardFilter, CountNonZero, CrossEntropy, CrossEntropyBackward, CsrMatMul,
         CsrNnz, CsrToDense, Cumsum, DenseToCsr, Dropout, DropoutBackward, Elemwise, Fill, Gather,
         GatherElements, GatherND, GradNorm, GroupNorm, GroupNormBackward, IndexingOneHot,
         IndexingSetOneHot, LayerNorm, LayerNormBackward, MatrixMul, NonZero, Pooling,
         PoolingBackward, Random, Reduce, ReduceBackward, Relayout, RmsNorm, RmsNormBackward,
         Scatter, ScatterElements, ScatterND, Sgd, Softmax, SoftmaxBackward, Sort, TopK, Unique>(
      module);
}

}  // namespace tenon::python
