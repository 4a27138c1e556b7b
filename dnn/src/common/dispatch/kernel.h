#pragma once

#include <span>
#include <string_view>

#include "common/core/device.h"
#include "common/dispatch/arena.h"
#include "tenon/packing.h"

// What a backend implements.

namespace tenon::detail {

/// An operator's analysis, specialised in its header under common/ops:
///
///   /// Checks the parameters and inputs, and gives dense outputs.
///   static OutputsOf<Op, TensorLayout> deduce(const Op&, const InputsOf<Op>&, const HintsOf<Op>&);
///   /// Normalises checked arguments for kernels: axes resolved, dimensions collapsed.
///   Problem(const Op&, const InputsOf<Op>&, const OutputsOf<Op>&);
///
/// Both read layouts only: the pointers are null in a query. So neither the choice of a kernel nor
/// its workspace can depend on alignment or on in-place use.
template <class Op>
struct Problem;

/// For operators that share one analysis.
template <class Op, class... Ops>
inline constexpr bool is_one_of = (std::is_same_v<Op, Ops> || ...);

template <class Op>
class TableKernel;

/// Arguments that have passed every check. Only the pipeline can make one, so no backend can run a
/// kernel on anything else.
template <class Op>
class Call {
 public:
  const Op& param;
  const InputsOf<Op>& in;
  const OutputsOf<Op>& out;
  const Problem<Op>& problem;
  const Device& device;

  Call(const Call&) = delete;
  Call& operator=(const Call&) = delete;

  /// The kernel's `Scratch`, carved from the workspace. See `reserve`.
  template <class Scratch>
  Scratch scratch() const {
    Arena arena = arena_;
    return Scratch(problem, device, arena);
  }

  bool is_exact() const { return allocate_ != nullptr; }

  /// In the exact form, this allocates `out` for `count()` results, and a kernel must call it once
  /// before it touches `out`. In the bounded form it does nothing.
  void size_outputs(FunctionRef<int64_t()> count) const {
    if (is_exact()) (*allocate_)(count());
  }

 private:
  friend class TableKernel<Op>;

  Call(const Op& op, const InputsOf<Op>& inputs, const OutputsOf<Op>& outputs,
       const Problem<Op>& analysis, const Device& on, Arena arena,
       const FunctionRef<void(int64_t)>* allocate)
      : param(op),
        in(inputs),
        out(outputs),
        problem(analysis),
        device(on),
        arena_(arena),
        allocate_(allocate) {}

  Arena arena_;
  const FunctionRef<void(int64_t)>* allocate_;
};

template <class Op>
struct Kernel {
  std::string_view name;
  Packing<Op> packing{};
  /// Why it cannot run this problem, or null if it can. Without one, it takes every problem.
  const char* (*declines)(const Problem<Op>&, const Device&) = nullptr;
  /// Takes from the arena what `run` will.
  void (*workspace)(const Problem<Op>&, const Device&, Arena&) = nullptr;
  /// After throwing IndexError, it has still defined every output as the contract says.
  void (*run)(const Call<Op>&) = nullptr;
  /// Whether it leaves a problem that it could run to the next kernel of its table that can.
  bool (*yields)(const Problem<Op>&, const Device&) = nullptr;
};

/// The `workspace` of a kernel whose scratch memory is a struct, built from the same arguments.
template <class Scratch, class Op>
void reserve(const Problem<Op>& problem, const Device& device, Arena& arena) {
  static_cast<void>(Scratch(problem, device, arena));
}

/// The dtype of a problem's data, which some have as a field and some as a function.
template <class Problem>
DType dtype_of_problem(const Problem& problem) {
  if constexpr (requires { problem.dtype(); }) {
    return problem.dtype();
  } else {
    return problem.dtype;
  }
}

/// As `reserve`, for a `Scratch<W>`, where W is f64 for f64 data, and otherwise f32.
template <template <class> class Scratch, class Op>
void reserve_wide(const Problem<Op>& problem, const Device& device, Arena& arena) {
  dtype_of_problem(problem) == DType::f64 ? reserve<Scratch<double>>(problem, device, arena)
                                          : reserve<Scratch<float>>(problem, device, arena);
}

/// The `declines` of a kernel, from `kReason(problem)` or `kReason(problem, device)`, which may
/// take a base of the problem.
template <class Op, auto kReason>
const char* decline_if(const Problem<Op>& problem, const Device& device) {
  if constexpr (std::is_invocable_v<decltype(kReason), const Problem<Op>&>) {
    return kReason(problem);
  } else {
    return kReason(problem, device);
  }
}

template <class Op>
using KernelTable = std::span<const Kernel<Op>>;

/// A backend's kernels for an operator, best first, specialised in that backend's file. These are
/// plain symbol references, so a static library keeps them. If a backend has no file for an
/// operator, the build gives it an empty table. An x86 file is compiled once for each instruction
/// set, and gives a table each time.
template <class Op, Backend kBackend, Isa kIsa = Isa::baseline>
KernelTable<Op> kernel_table();

}  // namespace tenon::detail
