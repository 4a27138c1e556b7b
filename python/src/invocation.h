#pragma once

#include "fields.h"
#include "gil.h"
#include "parameters.h"

namespace tenon::python {

/// A bit for each member of a struct of tensors, set for the lists.
template <size_t N, class Tensors>
constexpr uint32_t lists_of() {
  Tensors tensors;
  uint32_t bits = 0;
  detail::for_each_member<N>(tensors, [&]<class Field>(size_t i, Field&) {
    if (std::is_same_v<Field, List<ConstTensorND>>) bits |= 1U << i;
  });
  return bits;
}

/// One call of an operator from Python. Only what needs the operator's types is here.
template <class Op>
class Invocation {
 public:
  static nb::object invoke(const Request& request) { return Invocation(request).run(); }

 private:
  static constexpr size_t kInputs = Op::signature.inputs.size();
  static constexpr size_t kOutputs = Op::signature.outputs.size();
  static inline const Interface interface {
    Op::signature,
        lists_of<kInputs, InputsOf<Op>>(), lists_of<kOutputs, OutputsOf<Op, ConstTensorND>>()
  };

  explicit Invocation(const Request& request)
      : arguments_(interface, request),
        fields_(Op::signature, arguments_, request.results(Op::signature)),
        op_(arguments_.handle().create_operator(parse_parameters<Op>(request.parameters))),
        hints_(parse_hints<Op>(request.hints)) {
    detail::for_each_pair<kInputs>(in_, in_layouts_, [&](size_t i, auto& tensor, auto& layout) {
      fields_.set_input(i, tensor, layout);
    });
  }

  nb::object run() {
    if constexpr (has_dynamic_outputs<Op>) {
      if (!op_.param().capacity) return run_exact();
    }
    OutputsOf<Op> out;
    // Where `out` is the only output, it is also the hint, which the library checks below.
    const bool is_given = kOutputs == 1 && !arguments_.outputs().empty();
    OutputsOf<Op, TensorLayout> layouts =
        is_given ? OutputsOf<Op, TensorLayout>() : op_.deduce_layout(in_layouts_, hints_);
    const auto hints = detail::output_fields<Op>(hints_);
    detail::for_each_pair<kOutputs>(out, layouts, [&](size_t i, auto& tensor, auto& layout) {
      fields_.check_hint(i, hints[i]);
      fields_.set_output(i, tensor, layout);
    });
    const Workspace workspace =
        arguments_.workspace(op_.get_workspace_in_bytes(in_layouts_, layouts));
    arguments_.announce_writes();
    {
      const WithoutGil released;
      op_.exec(in_, out, workspace);
    }
    return fields_.result();
  }

  nb::object run_exact() {
    if (!arguments_.outputs().empty()) {
      refuse(Op::signature.name,
             "out needs capacity: without it, the size is not known in advance");
    }
    const Workspace workspace = arguments_.workspace(op_.get_workspace_in_bytes(in_layouts_));
    {
      const WithoutGil released;
      const auto allocate = [&](std::string_view name, const TensorLayout& layout) {
        return released.with_gil([&] { return fields_.allocate(name, layout); });
      };
      op_.exec(in_, allocate, workspace, hints_);
    }
    return fields_.result();
  }

  Arguments arguments_;
  Fields fields_;
  Operator<Op> op_;
  HintsOf<Op> hints_;
  InputsOf<Op> in_;
  InputsOf<Op, TensorLayout> in_layouts_;
};

}  // namespace tenon::python
