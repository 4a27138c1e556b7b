#pragma once

#include <functional>
#include <optional>
#include <set>
#include <string>

#include "tenon/checker/compare.h"
#include "tenon/operator.h"

// The checker's engine, which is compiled once. It sees an operator as an AnyOperator.

namespace tenon::detail {

using HostTensors = OwnedFields<HostTensor>;
using Layouts = OwnedFields<TensorLayout>;

/// Where to run.
struct Target {
  Handle handle;
  std::string_view kernel{};  ///< Empty for the handle's own choice.
};

/// What is checked: an operator with its hints, and perhaps a function that takes the place of its
/// kernels.
struct TENON_API Subject {
  AnyOperator op;  ///< On any handle.
  OwnedFields<LayoutHint> hints{};
  std::function<void(const OwnedFields<ConstTensorND>&, const OwnedFields<TensorND>&, Workspace)>
      stand_in{};
  std::function<size_t(const Layouts&, const Layouts&)> stand_in_workspace{};

  const Schema& schema() const { return op.schema(); }
  /// The operator on the target's handle, pinned to its kernel.
  AnyOperator on(const Target& target) const;
  /// Whether the outputs are dynamic and no capacity is set.
  bool has_exact_form() const;
  /// The kernels of the handle's own backend that accept these layouts.
  std::vector<std::string_view> accepting(const Handle& handle, const Layouts& in,
                                          const Layouts& out) const;
  /// `in_f64` makes every float dtype among the hints f64, for a reference that runs in it.
  Layouts deduce(const Handle& handle, const Layouts& in, bool in_f64) const;
  size_t workspace(const Target& target, const Layouts& in, const Layouts& out) const;
  void exec(const Target& target, const OwnedFields<ConstTensorND>& in,
            const OwnedFields<TensorND>& out, Workspace workspace) const;
};

template <class Op>
Subject subject_of(const Op& param, const HintsOf<Op>& hints = {}) {
  return {Handle::naive().create_operator(param), copy_items(output_fields<Op>(hints))};
}

struct CheckSettings {
  uint64_t seed = 0;
  std::optional<Tolerance> tolerance{};
  bool contract = true;
  bool images = false;  ///< Channels-last gets all the checks that row-major does.
  std::function<void(const Handle&, const std::function<void()>& enqueue)> launcher{};
};

/// Holds `subject` on `handle` against `reference` on naive, and adds the kernels that ran to
/// `reached`. If both raised the same IndexError, it is thrown once all else has passed.
TENON_API void check(const Subject& subject, const Subject& reference, const Handle& handle,
                     const CheckSettings& settings, const HostTensors& inputs,
                     std::set<std::string>& reached);

/// For inputs that are far from zero, and so may be ill-conditioned: where the reference gives only
/// finite results, every kernel must. That catches an overflow on the way, as in exp(x).
TENON_API void check_range(const Subject& subject, const Subject& reference, const Handle& handle,
                           const CheckSettings& settings, const HostTensors& inputs);

/// The outputs of one plain run, in the exact form if there is one.
TENON_API HostTensors run(const Subject& subject, const Handle& handle, const HostTensors& inputs);

/// `handle`, then the same on each lower instruction set that has kernels.
TENON_API std::vector<Handle> on_each_isa(const Handle& handle);

/// As in "x86.gather on avx2", or just the kernel's name off x86.
TENON_API std::string kernel_label(const Target& target);

}  // namespace tenon::detail
