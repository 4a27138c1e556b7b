#pragma once

#include "arguments.h"
#include "gil.h"
#include "parameters.h"
#include "tenon/detail/fields.h"

namespace tenon::python {

/// One call of an operator from Python.
template <class Op>
class Invocation {
 public:
  Invocation(const nb::tuple& inputs, const nb::tuple& parameters, nb::handle handle,
             nb::handle out, nb::handle hints)
      : arguments_(Op::signature, inputs, out, handle),
        op_(arguments_.handle().create_operator(parse_parameters<Op>(parameters))) {
    detail::for_each_pair<Op::signature.inputs.size()>(
        in_, in_layouts_, [&]<class Field>(size_t i, Field& tensor, auto& layout) {
          if (const std::optional<TensorND>& given = arguments_.input(i)) {
            tensor = *given;
            layout = given->layout;
          } else if (std::is_same_v<Field, ConstTensorND>) {
            refuse(Op::signature.name, Op::signature.inputs[i] + std::string(" is None"));
          }
        });
    if (!hints.is_none()) parse_hints<Op>(hints, hints_);
  }

  nb::object run() {
    if constexpr (has_dynamic_outputs<Op>) {
      if (!op_.param().capacity) return run_exact();
    }
    OutputsOf<Op> out;
    OutputsOf<Op, TensorLayout> layouts = op_.deduce_layout(in_layouts_, hints_);
    detail::for_each_pair<Op::signature.outputs.size()>(
        out, layouts, [&](size_t i, auto& tensor, auto& layout) {
          for (const TensorLayout& deduced : detail::items_of<TensorLayout>(layout)) {
            const TensorND placed = arguments_.output(i, deduced);
            const auto hint = detail::output_fields<Op>(hints_)[i];
            if (!hint.empty() && hint[0].dtype && *hint[0].dtype != placed.layout.dtype()) {
              refuse(Op::signature.name, "out " + to_string(placed.layout) +
                                             " does not have the dtype that was asked for");
            }
            tensor = placed;
            layout = placed.layout;
          }
        });
    const Workspace workspace =
        arguments_.workspace(op_.get_workspace_in_bytes(in_layouts_, layouts));
    arguments_.announce_writes();
    {
      const WithoutGil released;
      op_.exec(in_, out, workspace);
    }
    return arguments_.result();
  }

 private:
  nb::object run_exact() {
    if (arguments_.has_out()) {
      refuse(Op::signature.name,
             "out needs capacity: without it, the size is not known in advance");
    }
    const Workspace workspace = arguments_.workspace(op_.get_workspace_in_bytes(in_layouts_));
    {
      const WithoutGil released;
      const auto allocate = [&](std::string_view name, const TensorLayout& layout) {
        return released.with_gil(
            [&] { return arguments_.output(Op::signature.outputs.find(name), layout).data; });
      };
      op_.exec(in_, allocate, workspace, hints_);
    }
    return arguments_.result();
  }

  Arguments arguments_;
  Operator<Op> op_;
  InputsOf<Op> in_;
  InputsOf<Op, TensorLayout> in_layouts_;
  HintsOf<Op> hints_;
};

/// Adds the function `<Op>(inputs, parameters, handle, out, hints=None)`, whose tuples follow the
/// order of the operator's signature. The documented function that calls it is in
/// tenon/_<family>.py.
template <class Op>
void bind(nb::module_& module) {
  const auto call = [](const nb::tuple& inputs, const nb::tuple& parameters, nb::handle handle,
                       nb::handle out, nb::handle hints) {
    return Invocation<Op>(inputs, parameters, handle, out, hints).run();
  };
  module.def(Op::signature.name, call, nb::arg(), nb::arg(), nb::arg().none(), nb::arg().none(),
             nb::arg().none() = nb::none());
}

void bind_operators(nb::module_& module);

}  // namespace tenon::python
