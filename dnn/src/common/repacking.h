#pragma once

#include <algorithm>

#include "common/kernel.h"
#include "tenon/detail/fields.h"

namespace tenon::detail {

inline bool needs_repacking(const Packing& packing, const char* name, const TensorLayout& layout) {
  if (layout.is_contiguous()) return false;
  return packing.contiguous.contains(name) || (packing.dense.contains(name) && !layout.is_dense());
}

/// The arguments of a call as a kernel sees them: those that lack the layout it needs are replaced
/// with contiguous tensors in the workspace.
template <class Op>
class Repacked {
 public:
  /// False for most calls, which then skip this class and its copies of every layout.
  static bool may_apply(const InputsOf<Op>& inputs, const OutputsOf<Op>& outputs) {
    const auto contiguous = [](const auto& fields) {
      return std::all_of(fields.begin(), fields.end(), [](const auto& items) {
        return items.size() != 1 || items[0].layout.is_contiguous();
      });
    };
    return !contiguous(input_fields<Op>(inputs)) || !contiguous(output_fields<Op>(outputs));
  }

  Repacked(const Packing& packing, const InputsOf<Op>& inputs, const OutputsOf<Op>& outputs,
           Arena& arena)
      : in(inputs), out(outputs), given_in_(inputs), given_out_(outputs) {
    for_each_member<kInputs>(in, [&](size_t i, auto& field) {
      copied_in_[i] = redirect(packing, Op::signature.inputs[i], field, arena);
    });
    for_each_member<kOutputs>(out, [&](size_t i, auto& field) {
      copied_out_[i] = redirect(packing, Op::signature.outputs[i], field, arena);
    });
  }

  InputsOf<Op> in;
  OutputsOf<Op> out;

  void copy_in(const Device& device) const {
    const auto given = input_fields<Op>(given_in_);
    for (size_t i = 0; i < kInputs; ++i) {
      if (copied_in_[i]) device.repack(given[i][0], *copied_in_[i]);
    }
  }

  void copy_out(const Device& device) const {
    const auto given = output_fields<Op>(given_out_);
    for (size_t i = 0; i < kOutputs; ++i) {
      if (copied_out_[i]) device.repack(*copied_out_[i], given[i][0]);
    }
  }

  std::vector<std::string_view> names() const {
    std::vector<std::string_view> result;
    for (size_t i = 0; i < kInputs; ++i) {
      if (copied_in_[i]) result.emplace_back(Op::signature.inputs[i]);
    }
    for (size_t i = 0; i < kOutputs; ++i) {
      if (copied_out_[i]) result.emplace_back(Op::signature.outputs[i]);
    }
    return result;
  }

 private:
  static constexpr size_t kInputs = Op::signature.inputs.size();
  static constexpr size_t kOutputs = Op::signature.outputs.size();
  using Copy = std::optional<TensorND>;

  template <class Void>
  static Copy redirect(const Packing& packing, const char* name, BasicTensor<Void>& tensor,
                       Arena& arena) {
    if (!needs_repacking(packing, name, tensor.layout)) return std::nullopt;
    const TensorLayout layout(tensor.layout.shape(), tensor.layout.dtype());
    const TensorND copy(arena.take<std::byte>(layout.span_bytes()), layout);
    tensor = copy;
    return copy;
  }

  template <class Tensor>
  static Copy redirect(const Packing& packing, const char* name, std::optional<Tensor>& tensor,
                       Arena& arena) {
    return tensor ? redirect(packing, name, *tensor, arena) : std::nullopt;
  }

  template <class Tensor>
  static Copy redirect(const Packing& /*packing*/, const char* /*name*/,
                       std::span<const Tensor> /*list*/, Arena& /*arena*/) {
    return std::nullopt;
  }

  const InputsOf<Op>& given_in_;
  const OutputsOf<Op>& given_out_;
  std::array<Copy, kInputs> copied_in_;
  std::array<Copy, kOutputs> copied_out_;
};

}  // namespace tenon::detail
