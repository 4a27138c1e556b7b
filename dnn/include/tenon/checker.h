#pragma once

// The cross-backend checker. Link Tenon::checker. It needs no test framework: a failure is a
// CheckFailure exception.

#include <map>

#include "tenon/checker/compare.h"
#include "tenon/checker/gradient.h"
#include "tenon/checker/random.h"
#include "tenon/checker/subject.h"
#include "tenon/tenon.h"

namespace tenon {

/// Holds every kernel of a handle that accepts a call, on every instruction set that can run,
/// against the naive backend and the contract. Or holds a kernel of your own against them.
///
///   Checker<IndexingOneHot>(Handle::x86()).set_param({.axis = 1}).set_dtype(0, DType::bf16)
///       .set_rng(1, uniform_int(0, 9)).execs({{4, 10, 3}, {4, 3}});
template <class Op>
class Checker {
 public:
  using HostInputs = InputsOf<Op, HostTensor>;
  using HostOutputs = OutputsOf<Op, HostTensor>;
  /// Takes tensors on the handle's device, as `Operator::exec` does.
  using Kernel = std::function<void(const InputsOf<Op>&, const OutputsOf<Op>&, Workspace)>;
  using WorkspaceQuery =
      std::function<size_t(const InputsOf<Op, TensorLayout>&, const OutputsOf<Op, TensorLayout>&)>;

  explicit Checker(const Handle& handle) : handle_(handle) {}

  Checker& set_param(const Op& param) { return set(param_, param); }
  Checker& set_hints(const HintsOf<Op>& hints) { return set(hints_, hints); }
  /// For `execs`: the dtype of an input, by position. By default, that of its Rng.
  Checker& set_dtype(size_t input, DType dtype) { return set(dtypes_[checked(input)], dtype); }
  /// For `execs`: how to fill an input. By default, uniform(-4, 4); floats then get a second
  /// run, 256 times as large, in which a result must not overflow unless the reference's does.
  Checker& set_rng(size_t input, const Rng& rng) { return set(rngs_[checked(input)], rng); }
  Checker& set_seed(uint64_t seed) { return set(settings_.seed, seed); }
  /// Compares floats with the reference run in f64, instead of bit for bit.
  Checker& set_tolerance(const Tolerance& tolerance) { return set(settings_.tolerance, tolerance); }
  /// Off, a check is one run on contiguous tensors. On, the default, it adds odd layouts, in-place
  /// use, repeats on other poison, thread counts and flush-to-zero.
  Checker& set_contract(bool on) { return set(settings_.contract, on); }
  /// Has `launcher(handle, enqueue)` make each bounded call: through a CUDA graph, say.
  Checker& set_launcher(const decltype(detail::CheckSettings::launcher)& launcher) {
    return set(settings_.launcher, launcher);
  }
  /// Checks `kernel`, in the bounded form, in place of the handle's own kernels.
  Checker& set_kernel(const Kernel& kernel, size_t workspace_bytes = 0) {
    return set_kernel(kernel, [=](const auto&, const auto&) { return workspace_bytes; });
  }
  /// The same for a kernel whose workspace follows the layouts.
  Checker& set_kernel(const Kernel& kernel, const WorkspaceQuery& workspace_bytes) {
    return set(kernel_, kernel).set(kernel_workspace_, workspace_bytes);
  }

  /// Checks a call on random inputs of these shapes. Trailing optional inputs may be left out.
  Checker& execs(const std::vector<Shape>& shapes) {
    exec(detail::make_inputs<Op>(draw(shapes, 4)));
    if (settings_.contract) {
      const detail::HostTensors large = erased(detail::make_inputs<Op>(draw(shapes, 1024)));
      detail::check_range(subject(), reference(), handle_, settings_, large);
    }
    return *this;
  }

  /// Checks a call on these inputs. An error that the reference raises too is thrown as it is, so
  /// that bad inputs cannot pass for a test of good ones.
  Checker& exec(const HostInputs& inputs) {
    detail::check(subject(), reference(), handle_, settings_, erased(inputs), reached_);
    return *this;
  }

  /// Checks nothing: runs the handle's choice of kernel once, and returns the outputs.
  HostOutputs run(const HostInputs& inputs) const {
    return detail::make_outputs<Op>(detail::run(reference(), handle_, erased(inputs)));
  }

  /// The kernels that have passed a check, as in "x86.gather on avx2".
  const std::set<std::string>& reached() const { return reached_; }

 private:
  detail::Subject reference() const { return detail::subject_of(param_, hints_); }

  detail::Subject subject() const {
    using detail::make_inputs;
    using detail::make_outputs;
    detail::Subject made = reference();
    if (!kernel_) return made;
    made.stand_in = [this](const auto& in, const auto& out, Workspace workspace) {
      kernel_(make_inputs<Op>(in), make_outputs<Op>(out), workspace);
    };
    made.stand_in_workspace = [this](const auto& in, const auto& out) {
      return kernel_workspace_ ? kernel_workspace_(make_inputs<Op>(in), make_outputs<Op>(out)) : 0;
    };
    return made;
  }

  /// Floats that have no Rng of their own lie within `reach` of zero.
  detail::HostTensors draw(const std::vector<Shape>& shapes, double reach) const {
    Generator random(settings_.seed);
    detail::HostTensors inputs;
    for (size_t i = 0; i < shapes.size(); ++i) {
      const bool is_own = rngs_.contains(checked(i));
      const DType usual = is_own ? rngs_.at(i).dtype : DType::f32;
      const DType dtype = dtypes_.contains(i) ? dtypes_.at(i) : usual;
      const Rng rng = is_own            ? rngs_.at(i)
                      : is_float(dtype) ? uniform(-reach, reach)
                                        : uniform(-4, 4);
      inputs.push_back({rng.make(shapes[i], dtype, random)});
    }
    return inputs;
  }

  template <class Member, class Value>
  Checker& set(Member& member, const Value& value) {
    member = value;
    return *this;
  }

  static size_t checked(size_t input) {
    if (input < Op::signature.inputs.size()) return input;
    throw LayoutError(std::string(Op::signature.name) + " has no input " + std::to_string(input));
  }

  static detail::HostTensors erased(const HostInputs& inputs) {
    return detail::copy_items(detail::input_fields<Op>(inputs));
  }

  Handle handle_;
  Op param_{};
  HintsOf<Op> hints_{};
  std::map<size_t, DType> dtypes_;
  std::map<size_t, Rng> rngs_;
  detail::CheckSettings settings_;
  Kernel kernel_;
  WorkspaceQuery kernel_workspace_;
  std::set<std::string> reached_;
};

}  // namespace tenon
