#pragma once

#include <functional>
#include <optional>
#include <set>
#include <string>

#include "tenon/checker/compare.h"
#include "tenon/detail/fields.h"
#include "tenon/operator.h"

// The checker's engine is compiled once. It sees an operator through this interface.

namespace tenon::detail {

using HostTensors = OwnedFields<HostTensor>;
using Layouts = OwnedFields<TensorLayout>;

/// Where to run.
struct Target {
  Handle handle;
  std::string_view kernel{};  ///< Empty for the handle's own choice.
};

/// An operator with its parameters, and without its type.
class TENON_API Subject {
 public:
  using Allocator = FunctionRef<void*(const TensorLayout&)>;

  virtual ~Subject() = default;

  virtual const Signature& signature() const = 0;
  virtual std::string describe() const = 0;
  /// Whether the outputs are dynamic and no capacity is set.
  virtual bool has_exact_form() const = 0;
  virtual std::vector<std::string_view> kernels(const Handle& handle) const = 0;
  /// The kernels of the handle's own backend that accept these layouts.
  virtual std::vector<std::string_view> accepting(const Handle& handle, const Layouts& in,
                                                  const Layouts& out) const = 0;
  /// `in_f64` makes every float dtype among the hints f64, for a reference that runs in it.
  virtual Layouts deduce(const Handle& handle, const Layouts& in, bool in_f64) const = 0;
  virtual size_t workspace(const Target& target, const Layouts& in, const Layouts& out) const = 0;
  virtual void exec(const Target& target, const OwnedFields<ConstTensorND>& in,
                    const OwnedFields<TensorND>& out, Workspace workspace) const = 0;
  virtual void exec_exact(const Target& target, const OwnedFields<ConstTensorND>& in,
                          Allocator allocate, Workspace workspace) const = 0;
};

TENON_API OwnedFields<LayoutHint> copy_hints(Fields<LayoutHint> hints, bool in_f64);

template <class Op>
class TypedSubject : public Subject {
 public:
  explicit TypedSubject(const Op& param, const HintsOf<Op>& hints = {})
      : param_(param), hints_(hints) {}

  const Signature& signature() const override { return Op::signature; }
  std::string describe() const override { return to_string(param_); }

  bool has_exact_form() const override {
    if constexpr (has_dynamic_outputs<Op>) return !param_.capacity;
    return false;
  }

  std::vector<std::string_view> kernels(const Handle& handle) const override {
    return on({handle}).kernels();
  }

  std::vector<std::string_view> accepting(const Handle& handle, const Layouts& in,
                                          const Layouts& out) const override {
    std::vector<std::string_view> names;
    const Explanation choice = on({handle}).explain(make_inputs<Op>(in), make_outputs<Op>(out));
    for (const Candidate& candidate : choice.candidates) {
      const bool own = candidate.backend == handle.info().backend;
      if (own && candidate.declined.empty()) names.push_back(candidate.name);
    }
    return names;
  }

  Layouts deduce(const Handle& handle, const Layouts& in, bool in_f64) const override {
    const auto hints = make_outputs<Op>(copy_hints(output_fields<Op>(hints_), in_f64));
    return copy_items(output_fields<Op>(on({handle}).deduce_layout(make_inputs<Op>(in), hints)));
  }

  size_t workspace(const Target& target, const Layouts& in, const Layouts& out) const override {
    return on(target).get_workspace_in_bytes(make_inputs<Op>(in), make_outputs<Op>(out));
  }

  void exec(const Target& target, const OwnedFields<ConstTensorND>& in,
            const OwnedFields<TensorND>& out, Workspace workspace) const override {
    on(target).exec(make_inputs<Op>(in), make_outputs<Op>(out), workspace);
  }

  void exec_exact(const Target& target, const OwnedFields<ConstTensorND>& in, Allocator allocate,
                  Workspace workspace) const override {
    on(target).exec(make_inputs<Op>(in), allocate, workspace, hints_);
  }

 private:
  Operator<Op> on(const Target& target) const {
    const Operator<Op> op = target.handle.create_operator(param_);
    return target.kernel.empty() ? op : op.pinned(target.kernel);
  }

  Op param_;
  HintsOf<Op> hints_;
};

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

/// The outputs of one plain run, in the exact form if there is one.
TENON_API HostTensors run(const Subject& subject, const Handle& handle, const HostTensors& inputs);

/// `handle`, then the same on each lower instruction set that has kernels.
TENON_API std::vector<Handle> on_each_isa(const Handle& handle);

/// As in "x86.gather on avx2", or just the kernel's name off x86.
TENON_API std::string kernel_label(const Target& target);

}  // namespace tenon::detail
