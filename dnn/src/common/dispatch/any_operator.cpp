#include "tenon/any_operator.h"

#include "common/core/text.h"
#include "common/dispatch/validation.h"
#include "tenon/plan.h"

namespace tenon {

using detail::Fields;
using detail::input_fields_of;
using detail::output_fields_of;

namespace {

template <class T>
std::vector<TensorArgument<T>> owned_arguments(Fields<T> fields) {
  return {fields.begin(), fields.end()};
}

}  // namespace

ParameterValue AnyOperator::parameter(std::string_view name) const {
  return definition_->get(param_.get(), detail::parameter_position(schema(), name));
}

std::vector<NamedParameter> AnyOperator::parameters() const {
  std::vector<NamedParameter> all;
  for (const ParameterSchema& each : schema().parameters)
    all.push_back({std::string(each.name), definition_->get(param_.get(), all.size())});
  return all;
}

AnyOperator AnyOperator::on(const Handle& handle) const {
  return {*definition_, param_, handle, {{}, selection_.workspace_limit}};
}

std::vector<TensorArgument<TensorLayout>> AnyOperator::deduce_layout(const Layouts& inputs,
                                                                     const Hints& hints) const {
  std::vector<TensorArgument<TensorLayout>> outputs;
  pipeline().deduce_layout(
      input_fields_of(schema(), inputs), output_fields_of(schema(), hints),
      [&](Fields<TensorLayout> deduced) { outputs = owned_arguments(deduced); });
  return outputs;
}

size_t AnyOperator::get_workspace_in_bytes(const Layouts& inputs, const Layouts& outputs) const {
  const auto in = input_fields_of(schema(), inputs);
  return pipeline().workspace_bytes(in, output_fields_of(schema(), outputs));
}

size_t AnyOperator::get_workspace_in_bytes(const Layouts& inputs) const {
  return get_workspace_in_bytes(inputs, Hints());
}

size_t AnyOperator::get_workspace_in_bytes(const Layouts& inputs, const Hints& hints) const {
  const auto in = input_fields_of(schema(), inputs);
  return pipeline().workspace_bytes(in, output_fields_of(schema(), hints));
}

void AnyOperator::check_exec(const Layouts& inputs, const Layouts& outputs,
                             size_t workspace_bytes) const {
  const auto in = input_fields_of(schema(), inputs);
  pipeline().check_exec(in, output_fields_of(schema(), outputs), workspace_bytes);
}

Plan AnyOperator::prepare(const Layouts& inputs, const Layouts& outputs) const {
  const auto in = input_fields_of(schema(), inputs);
  return {*this, in, output_fields_of(schema(), outputs)};
}

void AnyOperator::exec(const Inputs& inputs, const Outputs& outputs, Workspace workspace) const {
  const auto in = input_fields_of(schema(), inputs);
  definition_->assemble(
      in, output_fields_of(schema(), outputs),
      [&](const detail::Operands& operands) { pipeline().exec(operands, workspace); });
}

std::vector<TensorArgument<TensorND>> AnyOperator::exec_allocating(const Inputs& inputs,
                                                                   detail::Allocator allocate,
                                                                   Workspace workspace,
                                                                   const Hints& hints) const {
  std::vector<TensorArgument<TensorND>> outputs;
  const auto in = input_fields_of(schema(), inputs);
  pipeline().exec_allocating(in, output_fields_of(schema(), hints), allocate, workspace,
                             [&](Fields<TensorND> made) { outputs = owned_arguments(made); });
  return outputs;
}

Explanation AnyOperator::explain(const Layouts& inputs, const Layouts& outputs) const {
  const auto in = input_fields_of(schema(), inputs);
  return pipeline().explain(in, output_fields_of(schema(), outputs));
}

Explanation AnyOperator::explain(const Layouts& inputs) const {
  return explain(inputs, deduce_layout(inputs));
}

std::vector<std::string_view> AnyOperator::kernels() const { return pipeline().kernels(); }

AnyOperator AnyOperator::pinned(std::string_view kernel) const {
  return {
      *definition_, param_, handle_, {pipeline().find_kernel(kernel), selection_.workspace_limit}};
}

AnyOperator AnyOperator::with_workspace_limit(size_t bytes) const {
  return {*definition_, param_, handle_, {selection_.pinned, bytes}};
}

AnyOperator AnyOperator::tuned(const Inputs& inputs, const Outputs& outputs,
                               Workspace workspace) const {
  std::string_view fastest;
  const auto in = input_fields_of(schema(), inputs);
  definition_->assemble(in, output_fields_of(schema(), outputs),
                        [&](const detail::Operands& operands) {
                          fastest = pipeline().run_fastest(operands, workspace);
                        });
  return pinned(fastest);
}

std::string to_string(const AnyOperator& op) {
  std::string parameters;
  for (const auto& [name, value] : op.parameters())
    parameters += detail::text("{}{}={}", parameters.empty() ? "" : ", ", name, value);
  return std::string(op.schema().name) + '{' + parameters + '}';
}

}  // namespace tenon
