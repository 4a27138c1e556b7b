#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "tenon/arguments.h"
#include "tenon/detail/pipeline.h"

namespace tenon {

class Plan;

/// An operator whose type is known only at run time, as a framework's graph holds them. It comes
/// from `Handle::create_operator` by name, or from an `Operator<Op>`.
///
/// Its tensors go by their positions in the schema. Otherwise each function does what that of
/// `Operator<Op>` does. It is immutable, copies are cheap, and any number of threads may call it.
class TENON_API AnyOperator {
 public:
  using Layouts = TensorArguments<TensorLayout>;
  using Hints = TensorArguments<LayoutHint>;
  using Inputs = TensorArguments<ConstTensorND>;
  using Outputs = TensorArguments<TensorND>;

  // There is no move, so an operator is never empty.
  AnyOperator(const AnyOperator&) = default;
  AnyOperator& operator=(const AnyOperator&) = default;
  ~AnyOperator() = default;

  const Schema& schema() const { return definition_->schema; }
  const Handle& handle() const { return handle_; }
  /// Throws LayoutError if the operator has no parameter of this name.
  ParameterValue parameter(std::string_view name) const;
  /// All of them, in the schema's order. With the schema's name, they make the operator again.
  std::vector<NamedParameter> parameters() const;
  /// The same operator and parameters on another handle. Its workspace limit stays, but not its
  /// pin.
  AnyOperator on(const Handle& handle) const;

  /// There is an argument for each output of the schema, which is empty if it is left out.
  std::vector<TensorArgument<TensorLayout>> deduce_layout(const Layouts& inputs,
                                                          const Hints& hints = {}) const;

  size_t get_workspace_in_bytes(const Layouts& inputs, const Layouts& outputs) const;
  /// For the `exec` that takes an allocator, called with these hints.
  size_t get_workspace_in_bytes(const Layouts& inputs) const;
  size_t get_workspace_in_bytes(const Layouts& inputs, const Hints& hints) const;

  void check_exec(const Layouts& inputs, const Layouts& outputs, size_t workspace_bytes) const;
  /// Checks the layouts and chooses the kernel once, for any number of calls.
  Plan prepare(const Layouts& inputs, const Layouts& outputs) const;

  void exec(const Inputs& inputs, const Outputs& outputs, Workspace workspace = {}) const;

  /// Unlike that of `Operator<Op>`, this can allocate a list, one item after another.
  template <class Allocate>
  requires std::is_invocable_v<Allocate&, const TensorLayout&> ||
      std::is_invocable_v<Allocate&, std::string_view, const TensorLayout&>
  auto exec(const Inputs& inputs, Allocate&& allocate, Workspace workspace = {},
            const Hints& hints = {}) const -> std::vector<TensorArgument<TensorND>> {
    const auto named = [&](std::string_view name, const TensorLayout& layout) {
      return detail::allocate_with(allocate, name, layout);
    };
    return exec_allocating(inputs, named, workspace, hints);
  }

  Explanation explain(const Layouts& inputs, const Layouts& outputs) const;
  Explanation explain(const Layouts& inputs) const;

  std::vector<std::string_view> kernels() const;
  AnyOperator pinned(std::string_view kernel) const;
  std::string_view pinned_kernel() const { return selection_.pinned; }
  AnyOperator with_workspace_limit(size_t bytes) const;
  AnyOperator tuned(const Inputs& inputs, const Outputs& outputs, Workspace workspace) const;

 private:
  template <class Op>
  friend class Operator;
  friend class Handle;
  friend class Plan;
  friend class detail::Dispatcher;

  AnyOperator(const detail::Definition& definition, std::shared_ptr<const void> param,
              const Handle& handle, const detail::Selection& selection)
      : definition_(&definition),
        param_(std::move(param)),
        handle_(handle),
        selection_(selection) {}

  detail::Pipeline pipeline() const { return {*definition_, param_.get(), handle_, selection_}; }
  std::vector<TensorArgument<TensorND>> exec_allocating(const Inputs& inputs,
                                                        detail::Allocator allocate,
                                                        Workspace workspace,
                                                        const Hints& hints) const;

  const detail::Definition* definition_;
  std::shared_ptr<const void> param_;
  Handle handle_;
  detail::Selection selection_;
};

/// With its parameters, as in "GatherND{batch_dims=0, bounds=wrap}".
TENON_API std::string to_string(const AnyOperator& op);

}  // namespace tenon
