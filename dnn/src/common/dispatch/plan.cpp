#include "tenon/plan.h"

#include "common/core/text.h"
#include "common/dispatch/validation.h"

namespace tenon {
namespace {

template <class Tensor>
void require_planned(const Signature& signature, const Names& names, detail::Fields<Tensor> given,
                     const std::vector<TensorArgument<TensorLayout>>& planned) {
  for (size_t field = 0; field < planned.size(); ++field) {
    const std::span<const TensorLayout> wanted = planned[field].items();
    detail::require(given[field].size() == wanted.size(),
                    "{}: {} holds {} tensors, but the plan was prepared for {}", signature.name,
                    names[field], given[field].size(), wanted.size());
    for (size_t i = 0; i < wanted.size(); ++i) {
      const TensorLayout& layout = given[field][i].layout;
      if (layout.is_equivalent(wanted[i])) continue;
      detail::require(!detail::is_forgotten(given[field][i]), "{}: {} is missing", signature.name,
                      names[field]);
      detail::fail("{}: {} is {}, but the plan was prepared for {}", signature.name,
                   detail::item_name(names[field], i, wanted.size()), layout, wanted[i]);
    }
  }
}

}  // namespace

Plan::Plan(const AnyOperator& op, detail::Fields<TensorLayout> in, detail::Fields<TensorLayout> out)
    : op_(op), inputs_(in.begin(), in.end()), outputs_(out.begin(), out.end()) {
  inputs_.resize(op.schema().inputs.size());
  outputs_.resize(op.schema().outputs.size());
  const detail::Pipeline::Chosen chosen = op.pipeline().choose(in, out);
  op_.selection_.pinned = chosen.kernel;
  workspace_bytes_ = chosen.workspace_bytes;
}

void Plan::run(const AnyOperator::Inputs& inputs, const AnyOperator::Outputs& outputs,
               Workspace workspace) const {
  const auto in = detail::input_fields_of(op_.schema(), inputs);
  op_.definition_->assemble(
      in, detail::output_fields_of(op_.schema(), outputs),
      [&](const detail::Operands& operands) { run_assembled(operands, workspace); });
}

void Plan::run_assembled(const detail::Operands& operands, Workspace workspace) const {
  const Signature& signature = op_.definition_->signature;
  require_planned(signature, signature.inputs, operands.in, inputs_);
  require_planned(signature, signature.outputs, operands.out, outputs_);
  op_.pipeline().exec_prepared(operands, workspace);
}

}  // namespace tenon
