#pragma once

#include <string>
#include <string_view>
#include <type_traits>
#include <vector>

#include "tenon/describe.h"
#include "tenon/detail/function_ref.h"
#include "tenon/handle.h"
#include "tenon/signature.h"

namespace tenon {

namespace detail {
template <class Op>
class Pipeline;

/// Which kernels an operator may choose among.
struct Selection {
  std::string_view pinned;
  size_t workspace_limit = SIZE_MAX;
};
}  // namespace detail

/// One kernel's view of a problem.
struct Candidate {
  std::string_view name;
  Backend backend = Backend::naive;
  std::string declined;                    ///< Why it cannot run; empty if it can.
  size_t workspace_bytes = 0;              ///< What a call pinned to it needs, if it can run.
  std::vector<std::string_view> repacked;  ///< The tensors that it copies through the workspace.
};

struct Explanation {
  std::string_view kernel;            ///< The one that would run; empty if none can.
  std::vector<Candidate> candidates;  ///< In the order in which they are asked.
};

/// A line for each candidate.
TENON_API std::string to_string(const Explanation& explanation);

/// An operator on a handle, which it keeps alive. It is immutable: any number of threads may call
/// it at once, each with its own workspace. `Op` is one of the structs in tenon/ops.
template <class Op>
class TENON_API Operator final {
 public:
  using InputLayouts = InputsOf<Op, TensorLayout>;
  using OutputLayouts = OutputsOf<Op, TensorLayout>;
  using Inputs = InputsOf<Op>;
  using Outputs = OutputsOf<Op>;
  using Hints = HintsOf<Op>;

  const Op& param() const { return param_; }
  const Handle& handle() const { return handle_; }

  /// Checks the inputs and returns dense outputs: row-major, except that an output with the main
  /// input's axes keeps their order in memory.
  OutputLayouts deduce_layout(const InputLayouts& inputs, const Hints& hints = {}) const;

  /// Enough for any pointer alignment, in-place use, and any thread count up to the handle's.
  size_t get_workspace_in_bytes(const InputLayouts& inputs, const OutputLayouts& outputs) const;
  /// The same for the `exec` that takes an allocator, called without hints.
  size_t get_workspace_in_bytes(const InputLayouts& inputs) const;

  /// Throws what `exec` would, as far as layouts can tell. Optional: `exec` always checks.
  void check_exec(const InputLayouts& inputs, const OutputLayouts& outputs,
                  size_t workspace_bytes) const;

  /// Runs the operator; on CUDA, enqueues it. Outputs whose size depends on the data take the
  /// bounded form: `capacity` results, padded if there are fewer, and the true total in `count`.
  void exec(const Inputs& inputs, const Outputs& outputs, Workspace workspace = {}) const;

  /// Runs the operator into outputs that it requests, in order, from
  /// `void* allocate([std::string_view name,] const TensorLayout& layout)`. Outputs whose size
  /// depends on the data take the exact form, which ignores `capacity` and waits once for the
  /// count. `allocate` may find the handle's GPU current and the default floating-point mode
  /// set. Whatever it throws passes through.
  template <class Allocate>
  auto exec(const Inputs& inputs, Allocate&& allocate, Workspace workspace = {},
            const Hints& hints = {}) const
      -> std::enable_if_t<!std::is_convertible_v<Allocate, Outputs>, Outputs> {
    const auto named = [&](std::string_view name, const TensorLayout& layout) -> void* {
      if constexpr (std::is_invocable_v<Allocate, std::string_view, const TensorLayout&>) {
        return allocate(name, layout);
      } else {
        return allocate(layout);
      }
    };
    return exec_allocating(inputs, named, workspace, hints);
  }

  /// Which kernel would run, and why each other one would not.
  Explanation explain(const InputLayouts& inputs, const OutputLayouts& outputs) const;
  Explanation explain(const InputLayouts& inputs) const;

  /// The names of the kernels that this handle's backend has for Op, best first.
  std::vector<std::string_view> kernels() const;
  /// The same operator, restricted to one of the candidates that `explain` lists.
  Operator pinned(std::string_view kernel) const;
  /// The kernel that it is pinned to, if any.
  std::string_view pinned_kernel() const { return selection_.pinned; }
  /// The same operator, restricted to the kernels that need at most this much workspace.
  Operator with_workspace_limit(size_t bytes) const;
  /// Times each kernel that can run this call in this workspace, and gives the same operator pinned
  /// to the fastest. It waits, and leaves that kernel's results in the outputs. It refuses a call
  /// in place, and any during graph capture.
  Operator tuned(const Inputs& inputs, const Outputs& outputs, Workspace workspace) const;

 private:
  friend class Handle;
  using Allocator = detail::FunctionRef<void*(std::string_view, const TensorLayout&)>;

  Operator(const Handle& handle, const Op& param);
  detail::Pipeline<Op> pipeline(const Op& param) const;
  Outputs exec_allocating(const Inputs& inputs, Allocator allocate, Workspace workspace,
                          const Hints& hints) const;

  Handle handle_;
  Op param_;
  detail::Selection selection_;
};

}  // namespace tenon
