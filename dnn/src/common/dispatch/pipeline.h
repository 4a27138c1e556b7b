#pragma once

#include <string_view>
#include <vector>

#include "common/core/text.h"
#include "common/dispatch/kernel.h"
#include "common/dispatch/repacking.h"
#include "common/dispatch/report.h"
#include "common/dispatch/validation.h"

namespace tenon::detail {

/// Runs `check`, and puts the operator's name in front of any LayoutError.
template <class Op, class F>
decltype(auto) naming_errors(F&& check) {
  try {
    return check();
  } catch (const LayoutError& error) {
    fail("{}: {}", Op::signature.name, error.what());
  }
}

template <class FieldRange>
bool all_empty(const FieldRange& fields) {
  for (const auto& tensors : fields) {
    for (const auto& tensor : tensors) {
      if (!tensor.layout.empty()) return false;
    }
  }
  return true;
}

/// The way from a call's arguments to a kernel, the same for every operator and backend:
/// deduce, check, select, repack, run.
template <class Op>
class Pipeline {
 public:
  using In = InputsOf<Op>;
  using Out = OutputsOf<Op>;
  using Layouts = OutputsOf<Op, TensorLayout>;
  using AllocateOutputs = FunctionRef<void(int64_t count)>;

  Pipeline(const Op& param, const Device& device, const Selection& selection)
      : param_(param), device_(device), selection_(selection) {}

  Layouts deduce(const In& in, const HintsOf<Op>& hints) const {
    return naming_errors<Op>([&] {
      Layouts deduced = Problem<Op>::deduce(param_, in, hints);
      check_hints(Op::signature, output_fields<Op>(deduced), output_fields<Op>(hints));
      return deduced;
    });
  }

  /// The given outputs serve as hints, so `exec` accepts exactly what `deduce` can be asked for.
  void check_layouts(const In& in, const Out& out) const {
    naming_errors<Op>([&] {
      const Layouts deduced = Problem<Op>::deduce(param_, in, hints_from(out));
      check_outputs(Op::signature, output_fields<Op>(deduced), output_fields<Op>(out));
    });
  }

  void check_pointers(const In& in, Fields<TensorND> out, Workspace workspace) const {
    naming_errors<Op>(
        [&] { check_memory(Op::signature, device_, input_fields<Op>(in), out, workspace); });
  }

  size_t workspace_bytes(const In& in, const Out& out) const {
    size_t bytes = 0;
    select(in, out, {}, [&](const Choice& choice) { bytes = choice.workspace_bytes; });
    return bytes;
  }

  static void check_workspace(size_t given, size_t needed) {
    require(given >= needed, "{}: the workspace has {} bytes, but this call needs {}",
            Op::signature.name, given, needed);
  }

  /// Runs checked arguments. In the exact form, `allocate` replaces `out` once the count is known.
  void run(const In& in, const Out& out, Workspace workspace,
           const AllocateOutputs* allocate = nullptr) const {
    select(in, out, workspace, [&](const Choice& choice) {
      if (is_idle(in, out)) return;
      check_workspace(workspace.size, choice.workspace_bytes);
      const auto work = [&] { device_.run([&] { launch(choice, in, out, allocate); }); };
      if (!device_.verbose) return work();
      run_logged(device_, Op::signature, to_string(param_), choice.kernel.name,
                 input_fields<Op>(in), output_fields<Op>(out), work);
    });
  }

  Explanation explain(const In& in, const Out& out) const {
    Explanation result;
    for_each_kernel([&](const Kernel<Op>& kernel, Backend backend) {
      Candidate candidate{kernel.name, backend, "", 0, {}};
      const char* declined = offer(kernel, backend, in, out, {}, [&](const Choice& choice) {
        candidate.workspace_bytes = choice.workspace_bytes;
        if (choice.repacked != nullptr) candidate.repacked = choice.repacked->names();
      });
      if (declined != nullptr) candidate.declined = declined;
      result.candidates.push_back(std::move(candidate));
      return false;
    });
    try_select(in, out, {}, [&](const Choice& choice) { result.kernel = choice.kernel.name; });
    return result;
  }

  /// Calls `f(kernel, backend)` on the candidates, best first, until it returns true.
  /// An x86 handle falls back to naive; CUDA never does.
  bool for_each_kernel(FunctionRef<bool(const Kernel<Op>&, Backend)> f) const {
    const auto any_of = [&](KernelTable<Op> table, Backend backend) {
      return std::any_of(table.begin(), table.end(),
                         [&](const Kernel<Op>& kernel) { return f(kernel, backend); });
    };
    const Backend backend = device_.info.backend;
    if constexpr (TENON_WITH_CUDA) {
      if (backend == Backend::cuda) return any_of(kernel_table<Op, Backend::cuda>(), backend);
    }
    if (backend == Backend::x86 && any_of(x86_table(), backend)) return true;
    return any_of(kernel_table<Op, Backend::naive>(), Backend::naive);
  }

 private:
  /// A kernel that accepts a call, with all it needs to run.
  struct Choice {
    const Kernel<Op>& kernel;
    const Problem<Op>& problem;
    const Repacked<Op>* repacked;
    Arena arena;  // What repacking left for the kernel.
    size_t workspace_bytes;
  };
  using Accept = FunctionRef<void(const Choice&)>;

  /// At Isa::baseline this is a table whose kernels all decline, so that `explain` can say why.
  KernelTable<Op> x86_table() const {
    if constexpr (TENON_WITH_X86) {
      return visit_isa(device_.info.isa,
                       [](auto isa) { return kernel_table<Op, Backend::x86, isa>(); });
    }
    return {};
  }

  /// A call without elements has nothing to do, though its other extents may be astronomical.
  static bool is_idle(const In& in, const Out& out) {
    return all_empty(output_fields<Op>(out)) && all_empty(input_fields<Op>(in));
  }

  static HintsOf<Op> hints_from(const Out& out) {
    HintsOf<Op> hints;
    const auto given = output_fields<Op>(out);
    for_each_member<Op::signature.outputs.size()>(hints, [&]<class Field>(size_t i, Field& hint) {
      // A list follows its inputs and takes no hints: a vector of them would allocate.
      if constexpr (!std::is_same_v<Field, List<LayoutHint>>) {
        if (given[i].empty()) return;
        hint = LayoutHint{given[i][0].layout.dtype(), given[i][0].layout.shape()};
      }
    });
    return hints;
  }

  void select(const In& in, const Out& out, Workspace workspace, Accept accept) const {
    if (!try_select(in, out, workspace, accept)) throw_no_kernel(Op::signature, explain(in, out));
  }

  /// A kernel that has yielded still runs if no later one of its backend can.
  bool try_select(const In& in, const Out& out, Workspace workspace, Accept accept) const {
    const Kernel<Op>* yielded = nullptr;
    const auto take_back = [&] {
      return yielded != nullptr &&
             offer(*yielded, device_.info.backend, in, out, workspace, accept) == nullptr;
    };
    const auto takes = [&](const Kernel<Op>& kernel, Backend backend) {
      if (backend != device_.info.backend && take_back()) return true;
      bool taken = false;
      offer(kernel, backend, in, out, workspace, [&](const Choice& choice) {
        taken = kernel.yields == nullptr || !kernel.yields(choice.problem, device_);
        if (taken) return accept(choice);
        if (yielded == nullptr) yielded = &kernel;
      });
      return taken;
    };
    return for_each_kernel(takes) || take_back();
  }

  /// Returns why `kernel` declines the call, or calls `accept` and returns null.
  const char* offer(const Kernel<Op>& kernel, Backend backend, const In& in, const Out& out,
                    Workspace workspace, Accept accept) const {
    const HandleInfo& info = device_.info;
    if (!selection_.pinned.empty() && kernel.name != selection_.pinned)
      return "another kernel is pinned";
    if (backend == Backend::naive && info.require_tuned) return "the handle has require_tuned";
    if (backend == Backend::x86 && info.isa == Isa::baseline) return "it needs SSE4.2";

    Arena arena(workspace);
    if (!Repacked<Op>::may_apply(in, out)) {
      return offer(kernel, Problem<Op>(param_, in, out), nullptr, arena, is_idle(in, out), accept);
    }
    const Repacked<Op> repacked =
        naming_errors<Op>([&] { return Repacked<Op>(kernel.packing, in, out, arena); });
    const Problem<Op> problem(param_, repacked.in, repacked.out);
    return offer(kernel, problem, &repacked, arena, is_idle(in, out), accept);
  }

  const char* offer(const Kernel<Op>& kernel, const Problem<Op>& problem,
                    const Repacked<Op>* repacked, Arena arena, bool idle, Accept accept) const {
    if (kernel.declines != nullptr) {
      const auto ask = [&] { return kernel.declines(problem, device_); };
      if (const char* reason = naming_errors<Op>(ask)) return reason;
    }
    Arena whole = arena;
    if (kernel.workspace != nullptr && !idle) {
      naming_errors<Op>([&] { kernel.workspace(problem, device_, whole); });
    }
    if (whole.bytes_needed() > selection_.workspace_limit)
      return "it needs more workspace than the limit";
    accept({kernel, problem, repacked, arena, whole.bytes_needed()});
    return nullptr;
  }

  void launch(const Choice& choice, const In& in, const Out& out,
              const AllocateOutputs* allocate) const {
    const auto run_on = [&](const In& inputs, const Out& outputs) {
      choice.kernel.run(
          Call<Op>(param_, inputs, outputs, choice.problem, device_, choice.arena, allocate));
    };
    const Repacked<Op>* repacked = choice.repacked;
    if (repacked == nullptr) return run_on(in, out);

    repacked->copy_in(device_);
    // The exact form's outputs are row-major, so never repacked, and do not exist yet.
    if (allocate != nullptr) return run_on(repacked->in, out);
    try {
      run_on(repacked->in, repacked->out);
    } catch (const IndexError&) {
      repacked->copy_out(device_);
      throw;
    }
    repacked->copy_out(device_);
  }

  const Op& param_;
  const Device& device_;
  const Selection& selection_;
};

}  // namespace tenon::detail
