#pragma once

#include <string_view>

#include "common/dispatch/any_kernel.h"
#include "common/dispatch/repacking.h"
#include "tenon/detail/pipeline.h"

namespace tenon::detail {

/// Runs `check`, and puts the operator's name in front of any LayoutError.
template <class F>
[[gnu::always_inline]] inline decltype(auto) naming_errors(const Signature& signature, F&& check) {
  try {
    return check();
  } catch (const LayoutError& error) {
    fail("{}: {}", signature.name, error.what());
  }
}

/// The second half of the pipeline. It offers one checked call to each kernel in turn, best first,
/// and runs the first that takes it. A query goes the same way, with null pointers.
class Dispatcher {
 public:
  Dispatcher(const Pipeline& pipeline, const Operands& operands, Workspace workspace = {});

  /// Calls `f(kernel, backend)` on the candidates, best first, until it returns true. An x86 handle
  /// falls back to naive; CUDA never does.
  static bool any_candidate(const Definition& definition, const HandleInfo& handle,
                            FunctionRef<bool(const AnyKernel&, Backend)> f);

  Pipeline::Chosen choose() const;
  Explanation explain() const;
  /// Throws LayoutError if the chosen kernel needs more than `given`.
  void check_workspace(size_t given) const;
  /// In the exact form, `allocate` replaces the outputs once their count is known.
  void run(const AllocateOutputs* allocate = nullptr) const;

 private:
  /// A kernel that accepts the call, with all that it needs to run.
  struct Choice {
    const AnyKernel& kernel;
    const Offer& offer;
    const Repacked* repacked;  ///< Null if the kernel takes every tensor as it is.
    Arena arena;               ///< What repacking left for the kernel.
    size_t workspace_bytes;
  };
  using Accept = FunctionRef<void(const Choice&)>;

  /// Passes the kernel that is to run to `accept`, or throws UnsupportedError.
  void select(Accept accept) const;
  bool try_select(Accept accept) const;
  /// Each of these returns why `kernel` declines the call, or calls `accept` and returns null.
  const char* offer(const AnyKernel& kernel, Backend backend, Accept accept,
                    bool may_yield = false) const;
  const char* offer_repacked(const AnyKernel& kernel, Accept accept, bool may_yield) const;
  const char* offer_packed(const AnyKernel& kernel, const Operands& seen, const Repacked* repacked,
                           Arena arena, Accept accept, bool may_yield) const;

  [[noreturn]] void throw_short_workspace(size_t given, size_t needed) const;
  void launch(const Choice& choice, const AllocateOutputs* allocate) const;
  void launch_with_hooks(const Choice& choice, const AllocateOutputs* allocate) const;

  const Pipeline& pipeline_;
  const Definition& definition_;
  const Device& device_;
  const Operands& operands_;
  Workspace workspace_;
  /// A call without elements has nothing to do, though its other extents may be astronomical.
  bool is_idle_ = true;
  /// Row-major tensors suit every kernel, so a call that has no others needs no repacking.
  bool is_row_major_ = true;
};

}  // namespace tenon::detail
