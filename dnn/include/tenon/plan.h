#pragma once

#include <memory>
#include <string_view>
#include <vector>

#include "tenon/any_operator.h"

namespace tenon {

/// An operator whose layouts have been checked, and whose kernel has been chosen, by `prepare`. It
/// is immutable, and any number of threads may run it at once, each with its own workspace.
class TENON_API Plan {
 public:
  // There is no move, so a plan is never empty.
  Plan(const Plan&) = default;
  Plan& operator=(const Plan&) = default;
  ~Plan() = default;

  /// The operator, pinned to the plan's kernel.
  const AnyOperator& op() const { return op_; }
  std::string_view kernel() const { return op_.pinned_kernel(); }
  size_t workspace_bytes() const { return workspace_bytes_; }
  const std::vector<TensorArgument<TensorLayout>>& input_layouts() const { return inputs_; }
  const std::vector<TensorArgument<TensorLayout>>& output_layouts() const { return outputs_; }

  /// As `exec`, for tensors that have the plan's layouts. Beyond that, it checks only what pointers
  /// can break: alignment, device, overlap and the workspace.
  void run(const AnyOperator::Inputs& inputs, const AnyOperator::Outputs& outputs,
           Workspace workspace = {}) const;

 protected:
  void run_assembled(const detail::Operands& operands, Workspace workspace) const;

 private:
  friend class AnyOperator;

  Plan(const AnyOperator& op, detail::Fields<TensorLayout> in, detail::Fields<TensorLayout> out);

  AnyOperator op_;
  std::vector<TensorArgument<TensorLayout>> inputs_, outputs_;
  size_t workspace_bytes_ = 0;
};

/// The Plan that an `Operator<Op>` prepares. It takes the operator's own Inputs and Outputs.
template <class Op>
class PlanOf : public Plan {
 public:
  void run(const InputsOf<Op>& inputs, const OutputsOf<Op>& outputs,
           Workspace workspace = {}) const {
    run_assembled(
        {&inputs, &outputs, detail::input_fields<Op>(inputs), detail::output_fields<Op>(outputs)},
        workspace);
  }

 private:
  friend class Operator<Op>;

  explicit PlanOf(const Plan& plan) : Plan(plan) {}
};

}  // namespace tenon
