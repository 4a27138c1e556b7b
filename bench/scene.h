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
    const auto op = handle_.create_operator(param);
    const auto in_layouts = input_layouts<Op>(inputs);
    const auto out_layouts = op.deduce_layout(in_layouts, hints);
    const auto tensors = std::make_shared<Tensors>(Tensors{
        detail::copy_items(detail::input_fields<Op>(inputs)),
        detail::map_items(detail::output_fields<Op>(out_layouts),
                          [&](const TensorLayout& layout) { return storage_.allocate(layout); })});
    const Buffer scratch(handle_, op.get_workspace_in_bytes(in_layouts, out_layouts));
    const auto outputs = detail::make_outputs<Op>(tensors->outputs);
    handle_.sync();  // The last call's workspace is about to be freed.
    last_ = {.run =
                 [op, tensors, scratch, outputs, in = detail::make_inputs<Op>(tensors->inputs)] {
                   op.exec(in, outputs, scratch.workspace());
                 },
             .floor_bytes = tensors->bytes(),
             .workspace_bytes = scratch.size(),
             .kernel = op.explain(in_layouts, out_layouts).kernel};
    last_.run();
    return outputs;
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

  Handle handle_;
  Storage storage_;
  Prepared last_;
  uint64_t seed_ = 0;
};

/// A row that times the last call that `play` makes.
Workload scene_row(const std::string& name, const std::function<void(Scene&)>& play);

}  // namespace tenon::bench
