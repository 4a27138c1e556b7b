#pragma once

#include <algorithm>

#include "common/dispatch/kernel.h"
#include "tenon/detail/fields.h"

namespace tenon::detail {

/// What a kernel's Packing asks of each tensor of one call.
class PackingRule {
 public:
  PackingRule(const Packing& packing, const Signature& signature, Fields<ConstTensorND> in,
              Fields<TensorND> out);

  /// The layout of the copy of a field's item, or nothing if the kernel takes it as it is.
  std::optional<TensorLayout> copy_of(const char* name, size_t item,
                                      const TensorLayout& given) const;

 private:
  /// Null if that field has no such item.
  const TensorLayout* find(const char* name, size_t item) const;

  const Packing& packing_;
  const Signature& signature_;
  Fields<ConstTensorND> in_;
  Fields<TensorND> out_;
  bool channels_last_ = false;
};

/// The arguments of a call as a kernel sees them: those that lack the layout it needs are replaced
/// with tensors in the workspace. It allocates only to replace an item of a list.
template <class Op>
class Repacked {
 public:
  /// False for most calls, which then skip this class and its copies of every layout.
  static bool may_apply(const InputsOf<Op>& inputs, const OutputsOf<Op>& outputs) {
    const auto contiguous = [](const auto& fields) {
      for (const auto& items : fields) {
        for (const auto& item : items) {
          if (!item.layout.is_contiguous()) return false;
        }
      }
      return true;
    };
    return !contiguous(input_fields<Op>(inputs)) || !contiguous(output_fields<Op>(outputs));
  }

  Repacked(const Packing& packing, const InputsOf<Op>& inputs, const OutputsOf<Op>& outputs,
           Arena& arena)
      : in(inputs),
        out(outputs),
        given_in_(input_fields<Op>(inputs)),
        given_out_(output_fields<Op>(outputs)) {
    const PackingRule rule(packing, Op::signature, given_in_, given_out_);
    for_each_member<kInputs>(in, [&](size_t i, auto& field) {
      redirect(rule, Op::signature.inputs[i], given_in_[i], field, input_lists_, arena);
    });
    for_each_member<kOutputs>(out, [&](size_t i, auto& field) {
      redirect(rule, Op::signature.outputs[i], given_out_[i], field, output_lists_, arena);
    });
  }

  InputsOf<Op> in;
  OutputsOf<Op> out;

  void copy_in(const Device& device) const {
    for_each_copy(given_in_, input_fields<Op>(in), [&](size_t, auto& given, auto& copy) {
      device.repack(given, {const_cast<void*>(copy.data), copy.layout});
    });
  }

  void copy_out(const Device& device) const {
    for_each_copy(given_out_, output_fields<Op>(out),
                  [&](size_t, auto& given, auto& copy) { device.repack(copy, given); });
  }

  std::vector<std::string_view> names() const {
    std::vector<std::string_view> result;
    const auto add_from = [&](const Names& all) {
      return [&](size_t field, auto&, auto&) {
        if (result.empty() || result.back() != all[field]) result.emplace_back(all[field]);
      };
    };
    for_each_copy(given_in_, input_fields<Op>(in), add_from(Op::signature.inputs));
    for_each_copy(given_out_, output_fields<Op>(out), add_from(Op::signature.outputs));
    return result;
  }

 private:
  static constexpr size_t kInputs = Op::signature.inputs.size();
  static constexpr size_t kOutputs = Op::signature.outputs.size();

  template <class Tensor, class Field>
  static void redirect(const PackingRule& rule, const char* name, std::span<const Tensor> given,
                       Field& field, OwnedFields<Tensor>& lists, Arena& arena) {
    for (size_t item = 0; item < given.size(); ++item) {
      const std::optional<TensorLayout> layout = rule.copy_of(name, item, given[item].layout);
      if (!layout) continue;
      const Tensor copy(arena.take<std::byte>(layout->span_bytes()), *layout);
      if constexpr (std::is_same_v<Field, List<Tensor>>) {
        if (field.data() == given.data()) field = lists.emplace_back(given.begin(), given.end());
        lists.back()[item] = copy;
      } else {
        field = copy;
      }
    }
  }

  /// Calls `f(field, given tensor, its copy)`. A copy never has the layout of its original.
  template <class FieldArray, class F>
  static void for_each_copy(const FieldArray& given, const FieldArray& seen, const F& f) {
    for (size_t field = 0; field < given.size(); ++field) {
      for (size_t i = 0; i < given[field].size(); ++i) {
        if (given[field][i].layout != seen[field][i].layout)
          f(field, given[field][i], seen[field][i]);
      }
    }
  }

  std::array<std::span<const ConstTensorND>, kInputs> given_in_;
  std::array<std::span<const TensorND>, kOutputs> given_out_;
  OwnedFields<ConstTensorND> input_lists_;
  OwnedFields<TensorND> output_lists_;
};

}  // namespace tenon::detail
