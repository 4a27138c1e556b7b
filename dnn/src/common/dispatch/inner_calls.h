#pragma once

#include "common/core/device.h"
#include "common/dispatch/arena.h"
#include "tenon/layouts_of.h"
#include "tenon/operator.h"

// Some kernels are mostly calls of other operators. They then run on any backend, and on whatever
// kernels are fastest there.

namespace tenon::detail {

/// The calls that one kernel makes. Its scratch struct plans each of them, and then takes one
/// workspace that serves them all.
class InnerCalls {
 public:
  explicit InnerCalls(const Device& device) : handle_(Pipeline::handle_of(device)) {}

  /// `kernel` names the one that is to run, unless it is empty.
  template <class Op>
  struct Call {
    Op op;
    InputsOf<Op> in;
    OutputsOf<Op> out;
    std::string_view kernel{};
  };

  /// Makes room for a call, whose pointers may be null.
  template <class Op>
  void plan(const Call<Op>& call) {
    workspace_.size =
        std::max(workspace_.size, operator_of(call).get_workspace_in_bytes(
                                      input_layouts<Op>(call.in), output_layouts<Op>(call.out)));
  }

  void take_workspace(Arena& arena) {
    workspace_.data = arena.take<std::byte>(static_cast<int64_t>(workspace_.size));
  }

  template <class Op>
  void run(const Call<Op>& call) const {
    operator_of(call).exec(call.in, call.out, workspace_);
  }

 private:
  template <class Op>
  Operator<Op> operator_of(const Call<Op>& call) const {
    const Operator<Op> op = handle_.create_operator(call.op);
    return call.kernel.empty() ? op : op.pinned(call.kernel);
  }

  Handle handle_;
  Workspace workspace_;
};

}  // namespace tenon::detail
