#pragma once

#include "workload.h"

namespace tenon::bench {

/// Tensors that are made on the device, and calls on them. A row runs the calls that lead up to its
/// own, such as the forward pass before a gradient, and is then timed on the last.
class Scene {
 public:
  /// A GPU trains in bf16, and a CPU in f32.
  explicit Scene(const Machine& machine)
      : dtype(machine.handle.info().backend == Backend::cuda ? DType::bf16 : DType::f32),
        scale(machine.scale),
        handle_(machine.handle),
        storage_(machine.handle) {}

  const DType dtype;
  const int64_t scale;  ///< As in Machine.
  int64_t flops = 0;    ///< Of the last call, for a row that arithmetic bounds.

  /// Uniform in [low, high), and truncated if the dtype is an integer.
  TensorND random(const TensorLayout& layout, double low = -1, double high = 1);
  TensorND random(const Shape& shape) { return random({shape, dtype}); }
  /// [N, C, H, W], with the channels innermost if asked.
  TensorND images(const Shape& shape, bool channels_last);

  /// Runs a call into new outputs, which it returns. Their lists last until the next call.
  template <class Op>
  OutputsOf<Op> run(const Op& param, const InputsOf<Op>& inputs, const HintsOf<Op>& hints = {}) {
    const auto& outputs = run_any(handle_.create_operator(param), detail::input_fields<Op>(inputs),
                                  detail::output_fields<Op>(hints));
    return detail::make_outputs<Op>(outputs);
  }

  /// The last call, which keeps the scene's tensors alive.
  Prepared last() const;

 private:
  /// What the lists of a call point into.
  struct Tensors {
    detail::OwnedFields<ConstTensorND> inputs;
    detail::OwnedFields<TensorND> outputs;

    int64_t bytes() const;
  };

  const detail::OwnedFields<TensorND>& run_any(const AnyOperator& op,
                                               const AnyOperator::Inputs& inputs,
                                               const AnyOperator::Hints& hints);

  Handle handle_;
  Storage storage_;
  Prepared last_;
  uint64_t seed_ = 0;
};

/// A row that times the last call that `play` makes.
Workload scene_row(const std::string& name, const std::function<void(Scene&)>& play);

}  // namespace tenon::bench
