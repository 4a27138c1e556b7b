#include "common/ops/recurrent/recurrent.h"

#include "common/dispatch/define.h"
#include "common/dispatch/rules.h"

namespace tenon::detail {
namespace {

/// Checks the inputs that a layer shares with its gradient, and gives the layouts of the rest.
struct RecurrentLayouts {
  template <class Inputs>
  RecurrentLayouts(int gates, const Inputs& in) {
    const TensorLayout& src = in.src.layout;
    const TensorLayout& weight = in.weight_hh.layout;
    require_float("src", src);
    require_rank("src", src, 3);
    require_rank("weight_hh", weight, 3);
    const DType dtype = src.dtype();
    const int64_t time = src.shape()[0];
    const int64_t batch = src.shape()[1];
    const int64_t directions = weight.shape()[0];
    const int64_t hidden = weight.shape()[2];
    require(directions == 1 || directions == 2, "weight_hh {} must have 1 or 2 directions", weight);
    require(hidden > 0, "weight_hh {} must have a hidden size of at least 1", weight);
    require_countable({directions, std::max<int64_t>(time, 1), std::max<int64_t>(batch, 1),
                       kSavedPerUnit, hidden});
    require_like("weight_hh", in.weight_hh, {directions, gates * hidden, hidden}, {dtype});
    require_like("weight_ih", in.weight_ih, {directions, gates * hidden, src.shape()[2]}, {dtype});
    require_like("lengths", in.lengths, {batch}, {DType::i32, DType::i64});
    bias = {{directions, gates * hidden}, dtype};
    state = {{directions, batch, hidden}, dtype};
    saved = {{directions, time, batch, kSavedPerUnit * hidden}, wide_dtype(dtype)};
    dst = sequence_like(src, directions * hidden);
    require_as("initial_h", in.initial_h, state);
  }

  /// It is batch-first if src is, but always has its last axis innermost.
  static TensorLayout sequence_like(const TensorLayout& src, int64_t width) {
    const Shape& shape = src.shape();
    const Dims order = src.axis_order();
    if (std::ranges::find(order, 0) < std::ranges::find(order, 1))
      return {shape.with(2, width), src.dtype()};
    return TensorLayout({shape[1], shape[0], width}, src.dtype()).permute({1, 0, 2});
  }

  static void require_as(const char* name, const std::optional<ConstTensorND>& tensor,
                         const TensorLayout& model) {
    require_like(name, tensor, model.shape(), {model.dtype()});
  }

  TensorLayout bias, state, saved, dst;
};

}  // namespace

RecurrentLayer::RecurrentLayer(const char* op, int gate_count, bool reverse,
                               const TensorLayout& src, const TensorLayout& weight_hh,
                               const std::optional<ConstTensorND>& lengths)
    : timeline{.time = src.shape()[0],
               .batch = src.shape()[1],
               .directions = weight_hh.shape()[0],
               .hidden = weight_hh.shape()[2],
               .reverse = reverse},
      gates(gate_count),
      inputs(src.shape()[2]),
      dtype(src.dtype()),
      rule{.op = op,
           .name = "lengths",
           .shape = {timeline.batch},
           .kind = IndexRule::Kind::lengths,
           .limit = timeline.time} {
  if (!lengths) return;
  timeline.lengths = IndexArray(*lengths);
  timeline.lengths_stride = lengths->layout.strides()[0];
}

OutputsOf<Lstm, TensorLayout> Recurrence::deduce_with(int gate_count, const InputsOf<Lstm>& in,
                                                      bool saves) {
  const RecurrentLayouts layouts(gate_count, in);
  RecurrentLayouts::require_as("bias_ih", in.bias_ih, layouts.bias);
  RecurrentLayouts::require_as("bias_hh", in.bias_hh, layouts.bias);
  RecurrentLayouts::require_as("initial_c", in.initial_c, layouts.state);
  return {layouts.dst, layouts.state, layouts.state,
          saves ? std::optional(layouts.saved) : std::nullopt};
}

OutputsOf<LstmBackward, TensorLayout> RecurrenceBackward::deduce_with(
    int gate_count, const InputsOf<LstmBackward>& in, const HintsOf<LstmBackward>& hints) {
  const RecurrentLayouts layouts(gate_count, in);
  RecurrentLayouts::require_as("grad_dst", in.grad_dst, layouts.dst);
  RecurrentLayouts::require_as("saved", in.saved, layouts.saved);
  RecurrentLayouts::require_as("grad_final_h", in.grad_final_h, layouts.state);
  RecurrentLayouts::require_as("grad_final_c", in.grad_final_c, layouts.state);
  const TensorLayout& src = in.src.layout;
  const auto wanted = [](const std::optional<LayoutHint>& hint, const TensorLayout& layout) {
    return hint ? std::optional(layout) : std::nullopt;
  };
  return {wanted(hints.grad_src, RecurrentLayouts::sequence_like(src, src.shape()[2])),
          {in.weight_ih.layout.shape(), src.dtype()},
          {in.weight_hh.layout.shape(), src.dtype()},
          wanted(hints.grad_bias_ih, layouts.bias),
          wanted(hints.grad_bias_hh, layouts.bias),
          wanted(hints.grad_initial_h, layouts.state),
          wanted(hints.grad_initial_c, layouts.state)};
}

}  // namespace tenon::detail

template struct tenon::detail::Defined<tenon::Lstm>;
template struct tenon::detail::Defined<tenon::LstmBackward>;
template struct tenon::detail::Defined<tenon::Gru>;
template struct tenon::detail::Defined<tenon::GruBackward>;
