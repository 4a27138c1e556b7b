#pragma once

#include "common/dispatch/pipeline.h"
#include "common/dispatch/tuning.h"
#include "tenon/operator.h"

// The members of Operator<Op>. An operator's file under common/ includes this and instantiates it.

namespace tenon {
namespace detail {

/// Layouts as tensors with null pointers, so that queries take the same path as `exec`.
template <class Op>
class Query {
 public:
  explicit Query(const InputsOf<Op, TensorLayout>& inputs) {
    convert<Op::signature.inputs.size()>(inputs, in, input_lists_);
  }
  Query(const InputsOf<Op, TensorLayout>& inputs, const OutputsOf<Op, TensorLayout>& outputs)
      : Query(inputs) {
    convert<Op::signature.outputs.size()>(outputs, out, output_lists_);
  }
  Query(const Query&) = delete;
  Query& operator=(const Query&) = delete;

  InputsOf<Op> in;
  OutputsOf<Op> out;

 private:
  template <size_t N, class Layouts, class Tensors, class Tensor>
  static void convert(const Layouts& layouts, Tensors& tensors, OwnedFields<Tensor>& lists) {
    for_each_pair<N>(layouts, tensors, [&]<class Field>(size_t, const auto& given, Field& field) {
      if constexpr (std::is_same_v<Field, List<Tensor>>) {
        std::vector<Tensor>& list = lists.emplace_back();
        for (const TensorLayout& layout : given) list.emplace_back(nullptr, layout);
        field = list;
      } else {
        for (const TensorLayout& layout : items_of<TensorLayout>(given))
          field = Tensor(nullptr, layout);
      }
    });
  }

  OwnedFields<ConstTensorND> input_lists_;
  OwnedFields<TensorND> output_lists_;
};

/// `param` with another capacity, if it has one.
template <class Op>
Op with_capacity(Op param, [[maybe_unused]] std::optional<int64_t> capacity) {
  if constexpr (has_dynamic_outputs<Op>) param.capacity = capacity;
  return param;
}

/// Outputs with these layouts, and the pointers that `allocate(name, layout)` gives.
template <class Op, class Allocate>
OutputsOf<Op> allocate_outputs(const OutputsOf<Op, TensorLayout>& layouts, Allocate&& allocate) {
  OutputsOf<Op> out;
  const auto deduced = output_fields<Op>(layouts);
  for_each_member<Op::signature.outputs.size()>(out, [&]<class Field>(size_t i, Field& field) {
    if constexpr (std::is_same_v<Field, List<TensorND>>) {
      require<UnsupportedError>(deduced[i].empty(), "{}: {} is a list, which exec cannot allocate",
                                Op::signature.name, Op::signature.outputs[i]);
    } else if (!deduced[i].empty()) {
      field = TensorND(allocate(Op::signature.outputs[i], deduced[i][0]), deduced[i][0]);
    }
  });
  return out;
}

}  // namespace detail

template <class Op>
Operator<Op>::Operator(const Handle& handle, const Op& param) : handle_(handle), param_(param) {
  detail::for_each_member<Op::signature.parameters.size()>(param, [](size_t i, const auto& value) {
    if constexpr (std::is_enum_v<std::decay_t<decltype(value)>>) {
      detail::require(static_cast<size_t>(value) < enum_names(value).size(),
                      "{}: {} = {} is not a value of its enum", Op::signature.name,
                      Op::signature.parameters[i], value);
    }
  });
}

template <class Op>
detail::Pipeline<Op> Operator<Op>::pipeline(const Op& param) const {
  return {param, *handle_.device_, selection_};
}

template <class Op>
auto Operator<Op>::deduce_layout(const InputLayouts& inputs, const Hints& hints) const
    -> OutputLayouts {
  return pipeline(param_).deduce(detail::Query<Op>(inputs).in, hints);
}

template <class Op>
size_t Operator<Op>::get_workspace_in_bytes(const InputLayouts& inputs,
                                            const OutputLayouts& outputs) const {
  const detail::Query<Op> query(inputs, outputs);
  pipeline(param_).check_layouts(query.in, query.out);
  return pipeline(param_).workspace_bytes(query.in, query.out);
}

template <class Op>
size_t Operator<Op>::get_workspace_in_bytes(const InputLayouts& inputs) const {
  Operator unbounded = *this;
  unbounded.param_ = detail::with_capacity(param_, std::nullopt);
  return unbounded.get_workspace_in_bytes(inputs, unbounded.deduce_layout(inputs));
}

template <class Op>
void Operator<Op>::check_exec(const InputLayouts& inputs, const OutputLayouts& outputs,
                              size_t workspace_bytes) const {
  detail::Pipeline<Op>::check_workspace(workspace_bytes, get_workspace_in_bytes(inputs, outputs));
}

template <class Op>
void Operator<Op>::exec(const Inputs& inputs, const Outputs& outputs, Workspace workspace) const {
  const detail::Pipeline<Op> steps = pipeline(param_);
  steps.check_layouts(inputs, outputs);
  steps.check_pointers(inputs, detail::output_fields<Op>(outputs), workspace);
  steps.run(inputs, outputs, workspace);
}

template <class Op>
auto Operator<Op>::exec_allocating(const Inputs& inputs, Allocator allocate, Workspace workspace,
                                   const Hints& hints) const -> Outputs {
  // Plan for the worst case, and refuse all that can be refused before anything is allocated.
  const Op unbounded = detail::with_capacity(param_, std::nullopt);
  const detail::Pipeline<Op> steps = pipeline(unbounded);
  const OutputLayouts worst = steps.deduce(inputs, hints);
  Outputs outputs = detail::allocate_outputs<Op>(worst, [](auto&&...) { return nullptr; });
  steps.check_pointers(inputs, {}, workspace);

  const auto allocate_checked = [&](const OutputLayouts& layouts) {
    outputs = detail::allocate_outputs<Op>(layouts, allocate);
    steps.check_pointers(inputs, detail::output_fields<Op>(outputs), workspace);
  };
  if constexpr (has_dynamic_outputs<Op>) {
    detail::require<UnsupportedError>(
        !handle_.device_->is_capturing(),
        "{}: the exact form waits for the count, so it cannot be captured; use the bounded form",
        Op::signature.name);
    const auto allocate_for = [&](int64_t count) {
      const Op sized = detail::with_capacity(param_, count);
      allocate_checked(pipeline(sized).deduce(inputs, hints));
    };
    const typename detail::Pipeline<Op>::AllocateOutputs callback = allocate_for;
    steps.run(inputs, outputs, workspace, &callback);
  } else {
    steps.check_workspace(workspace.size, steps.workspace_bytes(inputs, outputs));
    allocate_checked(worst);
    steps.run(inputs, outputs, workspace);
  }
  return outputs;
}

template <class Op>
Explanation Operator<Op>::explain(const InputLayouts& inputs, const OutputLayouts& outputs) const {
  const detail::Query<Op> query(inputs, outputs);
  pipeline(param_).check_layouts(query.in, query.out);
  return pipeline(param_).explain(query.in, query.out);
}

template <class Op>
Explanation Operator<Op>::explain(const InputLayouts& inputs) const {
  return explain(inputs, deduce_layout(inputs));
}

template <class Op>
std::vector<std::string_view> Operator<Op>::kernels() const {
  std::vector<std::string_view> names;
  pipeline(param_).for_each_kernel([&](const detail::Kernel<Op>& kernel, Backend backend) {
    if (backend == handle_.info().backend) names.push_back(kernel.name);
    return false;
  });
  return names;
}

template <class Op>
Operator<Op> Operator<Op>::pinned(std::string_view kernel) const {
  Operator result = *this;
  std::vector<std::string_view> known;
  const bool found = pipeline(param_).for_each_kernel([&](const auto& candidate, Backend) {
    known.push_back(candidate.name);
    return candidate.name == kernel;
  });
  if (!found) detail::throw_unknown_kernel(Op::signature, kernel, known);
  result.selection_.pinned = known.back();  // The table's string, which outlives the caller's.
  return result;
}

template <class Op>
Operator<Op> Operator<Op>::with_workspace_limit(size_t bytes) const {
  Operator result = *this;
  result.selection_.workspace_limit = bytes;
  return result;
}

template <class Op>
Operator<Op> Operator<Op>::tuned(const Inputs& inputs, const Outputs& outputs,
                                 Workspace workspace) const {
  const detail::Pipeline<Op> steps = pipeline(param_);
  steps.check_layouts(inputs, outputs);
  steps.check_pointers(inputs, detail::output_fields<Op>(outputs), workspace);
  Operator result = *this;
  const auto run = [&](std::string_view kernel) {
    result.selection_.pinned = kernel;
    result.pipeline(param_).run(inputs, outputs, workspace);
  };
  run(detail::fastest_kernel(*handle_.device_, Op::signature, detail::input_fields<Op>(inputs),
                             detail::output_fields<Op>(outputs), steps.explain(inputs, outputs),
                             workspace.size, run));
  return result;
}

}  // namespace tenon
