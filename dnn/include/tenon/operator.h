#pragma once

#include <string>
#include <string_view>
#include <type_traits>
#include <vector>

#include "tenon/describe.h"
#include "tenon/handle.h"
#include "tenon/plan.h"
#include "tenon/signature.h"

namespace tenon {

/// An operator on a handle, which it keeps alive. It is immutable: any number of threads may call
/// it at once, each with its own workspace. `Op` is one of the structs in tenon/ops, or your own.
template <class Op>
class Operator final {
 public:
  using InputLayouts = InputsOf<Op, TensorLayout>;
  using OutputLayouts = OutputsOf<Op, TensorLayout>;
  using Inputs = InputsOf<Op>;
  using Outputs = OutputsOf<Op>;
  using Hints = HintsOf<Op>;

  const Op& param() const { return param_; }
  const Handle& handle() const { return handle_; }
  const Schema& schema() const { return definition_->schema; }
  /// The same operator without its type.
  operator AnyOperator() const {
    return {*definition_, definition_->copy(&param_), handle_, selection_};
  }

  /// Checks the inputs and returns dense outputs. The operator's page in the manual says which are
  /// row-major, and which keep the order in memory of an input's axes.
  OutputLayouts deduce_layout(const InputLayouts& inputs, const Hints& hints = {}) const {
    OutputLayouts outputs;
    pipeline().deduce_layout(in(inputs), out(hints), [&](detail::Fields<TensorLayout> deduced) {
      outputs = detail::assemble<OutputLayouts, kOutputs, TensorLayout>(deduced);
    });
    return outputs;
  }

  /// Enough for any pointer alignment, in-place use, and any thread count up to the handle's.
  size_t get_workspace_in_bytes(const InputLayouts& inputs, const OutputLayouts& outputs) const {
    return pipeline().workspace_bytes(in(inputs), out(outputs));
  }
  /// The same for the `exec` that takes an allocator, called with these hints. As a template, this
  /// leaves a bare `{}` to the function above.
  template <class = void>
  size_t get_workspace_in_bytes(const InputLayouts& inputs, const Hints& hints) const {
    return pipeline().workspace_bytes(in(inputs), out(hints));
  }
  size_t get_workspace_in_bytes(const InputLayouts& inputs) const {
    return get_workspace_in_bytes<>(inputs, Hints{});
  }

  /// Throws what `exec` would, as far as layouts can tell. Optional: `exec` always checks.
  void check_exec(const InputLayouts& inputs, const OutputLayouts& outputs,
                  size_t workspace_bytes) const {
    pipeline().check_exec(in(inputs), out(outputs), workspace_bytes);
  }

  /// Checks the layouts and chooses the kernel once, for any number of calls.
  PlanOf<Op> prepare(const InputLayouts& inputs, const OutputLayouts& outputs) const {
    return PlanOf<Op>(AnyOperator(*this).prepare(in(inputs), out(outputs)));
  }

  /// Runs the operator; on CUDA, enqueues it. Outputs whose size depends on the data take the
  /// bounded form: `capacity` results, padded if there are fewer, and the true total in `count`.
  void exec(const Inputs& inputs, const Outputs& outputs, Workspace workspace = {}) const {
    pipeline().exec({&inputs, &outputs, in(inputs), out(outputs)}, workspace);
  }

  /// Runs the operator into outputs that it requests, in order, from
  /// `void* allocate([std::string_view name,] const TensorLayout& layout)`. Outputs whose size
  /// depends on the data take the exact form, which ignores `capacity` and waits once for the
  /// count. `allocate` may find the handle's GPU current and the default floating-point mode
  /// set. Whatever it throws passes through.
  template <class Allocate>
  auto exec(const Inputs& inputs, Allocate&& allocate, Workspace workspace = {},
            const Hints& hints = {}) const
      -> std::enable_if_t<!std::is_convertible_v<Allocate, Outputs>, Outputs> {
    const auto named = [&](std::string_view name, const TensorLayout& layout) {
      refuse_list(name);
      return detail::allocate_with(allocate, name, layout);
    };
    Outputs outputs;
    const auto keep = [&](detail::Fields<TensorND> made) {
      outputs = detail::assemble<Outputs, kOutputs, TensorND>(made);
    };
    pipeline().exec_allocating(in(inputs), out(hints), named, workspace, keep);
    return outputs;
  }

  /// Which kernel would run, and why each other one would not.
  Explanation explain(const InputLayouts& inputs, const OutputLayouts& outputs) const {
    return pipeline().explain(in(inputs), out(outputs));
  }
  Explanation explain(const InputLayouts& inputs) const {
    return explain(inputs, deduce_layout(inputs));
  }

  /// The names of the kernels that this handle's backend has for Op, best first.
  std::vector<std::string_view> kernels() const { return pipeline().kernels(); }
  /// The same operator, restricted to one of the candidates that `explain` lists.
  Operator pinned(std::string_view kernel) const {
    return with({pipeline().find_kernel(kernel), selection_.workspace_limit});
  }
  /// The kernel that it is pinned to, if any.
  std::string_view pinned_kernel() const { return selection_.pinned; }
  /// The same operator, restricted to the kernels that need at most this much workspace. A smaller
  /// call may prefer a kernel that needs more, so this is how one workspace serves all shapes.
  Operator with_workspace_limit(size_t bytes) const { return with({selection_.pinned, bytes}); }
  /// Times each kernel that can run this call in this workspace, and gives the same operator pinned
  /// to the fastest. It waits, and leaves that kernel's results in the outputs. It refuses a call
  /// in place, and any during graph capture.
  Operator tuned(const Inputs& inputs, const Outputs& outputs, Workspace workspace) const {
    return pinned(pipeline().run_fastest({&inputs, &outputs, in(inputs), out(outputs)}, workspace));
  }

 private:
  friend class Handle;
  static constexpr size_t kOutputs = Op::signature.outputs.size();

  Operator(const Handle& handle, const Op& param)
      : definition_(&detail::Defined<Op>::definition()), handle_(handle), param_(param) {
    detail::for_each_member<Op::signature.parameters.size()>(
        param, []<class T>(size_t i, const T& value) {
          if constexpr (std::is_enum_v<T>) {
            const auto position = static_cast<size_t>(value);
            if (position >= enum_names(value).size())
              detail::throw_bad_enum(Op::signature, i, position);
          }
        });
  }

  detail::Pipeline pipeline() const { return {*definition_, &param_, handle_, selection_}; }

  Operator with(const detail::Selection& selection) const {
    Operator result = *this;
    result.selection_ = selection;
    return result;
  }

  template <class T>
  static auto in(const InputsOf<Op, T>& inputs) {
    return detail::input_fields<Op, T>(inputs);
  }
  template <class T>
  static auto out(const OutputsOf<Op, T>& outputs) {
    return detail::output_fields<Op, T>(outputs);
  }

  /// Outputs only borrow their lists, so there is nowhere to return a new one.
  void refuse_list(std::string_view output) const {
    if (schema().outputs[Op::signature.outputs.find(output)].kind != TensorKind::list) return;
    throw UnsupportedError(std::string(Op::signature.name) + ": " + std::string(output) +
                           " is a list, which exec cannot allocate");
  }

  const detail::Definition* definition_;
  Handle handle_;
  Op param_;
  detail::Selection selection_;
};

}  // namespace tenon
