#pragma once

#include "tenon/detail/fields.h"

// For a framework that holds a call's tensors, and needs their layouts for `deduce_layout` or
// `get_workspace_in_bytes` without naming each field again.

namespace tenon {
namespace detail {

template <class Layouts, size_t N, class Tensor, class Tensors>
Layouts layouts_of(const Tensors& tensors) {
  Layouts layouts;
  for_each_pair<N>(tensors, layouts, []<class Field>(size_t, const auto& given, Field& field) {
    for (const Tensor& tensor : items_of<Tensor>(given)) {
      if constexpr (std::is_same_v<Field, List<TensorLayout>>) {
        field.push_back(tensor.layout);
      } else {
        field = tensor.layout;
      }
    }
  });
  return layouts;
}

}  // namespace detail

template <class Op>
InputsOf<Op, TensorLayout> input_layouts(const InputsOf<Op>& inputs) {
  return detail::layouts_of<InputsOf<Op, TensorLayout>, Op::signature.inputs.size(), ConstTensorND>(
      inputs);
}

template <class Op>
OutputsOf<Op, TensorLayout> output_layouts(const OutputsOf<Op>& outputs) {
  return detail::layouts_of<OutputsOf<Op, TensorLayout>, Op::signature.outputs.size(), TensorND>(
      outputs);
}

}  // namespace tenon
