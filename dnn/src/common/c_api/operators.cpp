#include "common/c_api/boundary.h"
#include "common/core/out_of_memory.h"
#include "common/dispatch/field_store.h"
#include "tenon/plan.h"

struct tenon_operator {
  tenon::AnyOperator op;
};

struct tenon_plan {
  tenon::Plan plan;
};

namespace tenon::detail::c_api {
namespace {

/// The arguments of a call from C as T, which is ConstTensorND, TensorND or TensorLayout.
template <class T>
class Converted {
 public:
  /// `tensors` are the schema's inputs or outputs, which `role` names.
  Converted(const Schema& schema, const char* role, const std::vector<TensorSchema>& tensors,
            const tenon_argument* first, size_t count) {
    require(count <= tensors.size(), "{}: {} has a count of {}, but the operator has {}",
            schema.name, role, count, tensors.size());
    size_t field = 0;
    for (const tenon_argument& argument : array_of(first, count, role)) {
      const TensorSchema& tensor = tensors[field++];
      require(argument.count <= 1 || tensor.kind == TensorKind::list,
              "{}: {} is one tensor, not a list of {}", schema.name, tensor.name, argument.count);
      try {
        const auto items = array_of(argument.tensors, argument.count, "tensors");
        store_.add(items.size(), [&](size_t i) { return item_from(items[i]); });
      } catch (const LayoutError& error) {
        fail("{}: {}: {}", schema.name, tensor.name, error.what());
      }
    }
  }

  Fields<T> fields() const { return store_.fields(); }

 private:
  static T item_from(const tenon_tensor& tensor) {
    if constexpr (std::is_same_v<T, TensorLayout>) {
      return layout_from(tensor);
    } else {
      return {tensor.data, layout_from(tensor)};
    }
  }

  FieldStore<T> store_;
};

template <class T = TensorLayout>
Converted<T> inputs_from(const AnyOperator& op, const tenon_argument* first, size_t count) {
  return {op.schema(), "inputs", op.schema().inputs, first, count};
}

template <class T = TensorLayout>
Converted<T> outputs_from(const AnyOperator& op, const tenon_argument* first, size_t count) {
  return {op.schema(), "outputs", op.schema().outputs, first, count};
}

std::vector<std::optional<LayoutHint>> hints_from(const AnyOperator& op, const tenon_hint* first,
                                                  size_t count) {
  require(count <= op.schema().outputs.size(), "{}: there are {} hints for {} outputs",
          op.schema().name, count, op.schema().outputs.size());
  std::vector<std::optional<LayoutHint>> hints;
  for (const tenon_hint& given : array_of(first, count, "hints")) {
    std::optional<LayoutHint>& hint = hints.emplace_back();
    if (!given.is_wanted && !given.has_dtype && !given.has_shape) continue;
    hint.emplace();
    if (given.has_dtype) hint->dtype = dtype_from(given.dtype);
    if (given.has_shape) hint->shape = dims_from(given.shape, given.rank);
  }
  return hints;
}

/// The caller's places for results, once they are known to have room for `deduced`.
std::span<tenon_argument> room_for(const AnyOperator& op,
                                   const std::vector<TensorArgument<TensorLayout>>& deduced,
                                   tenon_argument* first, size_t count) {
  const Schema& schema = op.schema();
  require(count <= deduced.size(), "{}: outputs has a count of {}, but the operator has {}",
          schema.name, count, deduced.size());
  const std::span<tenon_argument> outputs = array_of(first, count, "outputs");
  for (size_t i = 0; i < deduced.size(); ++i) {
    const size_t room = i < count && outputs[i].tensors != nullptr ? outputs[i].count : 0;
    require(room >= deduced[i].size(), "{}: {} has room for {} tensors, but needs it for {}",
            schema.name, schema.outputs[i].name, room, deduced[i].size());
  }
  return outputs;
}

const AnyOperator& operator_from(const tenon_operator* op) { return required(op, "op").op; }

}  // namespace
}  // namespace tenon::detail::c_api

using namespace tenon::detail::c_api;

tenon_status tenon_operator_create(const tenon_handle* handle, const char* name,
                                   const tenon_parameter* parameters, size_t parameter_count,
                                   tenon_operator** op) {
  return create(op, [&] {
    const tenon::Handle& on = required(handle, "handle").handle;
    const std::string_view known_as = required_text(name, "name");
    return on.create_operator(known_as, parameters_from(parameters, parameter_count));
  });
}

tenon_status tenon_operator_pinned(const tenon_operator* op, const char* kernel,
                                   tenon_operator** pinned) {
  return create(pinned, [&] { return operator_from(op).pinned(required_text(kernel, "kernel")); });
}

tenon_status tenon_operator_with_workspace_limit(const tenon_operator* op, size_t bytes,
                                                 tenon_operator** limited) {
  return create(limited, [&] { return operator_from(op).with_workspace_limit(bytes); });
}

void tenon_operator_destroy(tenon_operator* op) { delete op; }

tenon_status tenon_deduce_layout(const tenon_operator* op, const tenon_argument* inputs,
                                 size_t input_count, const tenon_hint* hints, size_t hint_count,
                                 tenon_argument* outputs, size_t output_count) {
  return guarded([&] {
    const tenon::AnyOperator& any = operator_from(op);
    const auto in = inputs_from(any, inputs, input_count);
    const auto deduced = any.deduce_layout(in.fields(), hints_from(any, hints, hint_count));
    const std::span<tenon_argument> results = room_for(any, deduced, outputs, output_count);
    for (size_t field = 0; field < results.size(); ++field) {
      results[field].count = deduced[field].size();
      for (size_t i = 0; i < deduced[field].size(); ++i)
        store_layout(deduced[field][i], results[field].tensors[i]);
    }
  });
}

tenon_status tenon_get_workspace_in_bytes(const tenon_operator* op, const tenon_argument* inputs,
                                          size_t input_count, const tenon_argument* outputs,
                                          size_t output_count, size_t* bytes) {
  return guarded([&] {
    const tenon::AnyOperator& any = operator_from(op);
    const auto in = inputs_from(any, inputs, input_count);
    const auto out = outputs_from(any, outputs, output_count);
    required(bytes, "bytes") = any.get_workspace_in_bytes(in.fields(), out.fields());
  });
}

tenon_status tenon_explain(const tenon_operator* op, const tenon_argument* inputs,
                           size_t input_count, const tenon_argument* outputs, size_t output_count,
                           const char** text) {
  return guarded([&] {
    thread_local std::string lines;
    const tenon::AnyOperator& any = operator_from(op);
    const auto in = inputs_from(any, inputs, input_count);
    const auto out = outputs_from(any, outputs, output_count);
    lines = to_string(any.explain(in.fields(), out.fields()));
    required(text, "text") = lines.c_str();
  });
}

tenon_status tenon_exec(const tenon_operator* op, const tenon_argument* inputs, size_t input_count,
                        const tenon_argument* outputs, size_t output_count, void* workspace,
                        size_t workspace_size) {
  return guarded([&] {
    const tenon::AnyOperator& any = operator_from(op);
    const auto in = inputs_from<tenon::ConstTensorND>(any, inputs, input_count);
    const auto out = outputs_from<tenon::TensorND>(any, outputs, output_count);
    any.exec(in.fields(), out.fields(), {workspace, workspace_size});
  });
}

tenon_status tenon_get_allocating_workspace_in_bytes(const tenon_operator* op,
                                                     const tenon_argument* inputs,
                                                     size_t input_count, const tenon_hint* hints,
                                                     size_t hint_count, size_t* bytes) {
  return guarded([&] {
    const tenon::AnyOperator& any = operator_from(op);
    const auto in = inputs_from(any, inputs, input_count);
    required(bytes, "bytes") =
        any.get_workspace_in_bytes(in.fields(), hints_from(any, hints, hint_count));
  });
}

tenon_status tenon_exec_allocating(const tenon_operator* op, const tenon_argument* inputs,
                                   size_t input_count, const tenon_hint* hints, size_t hint_count,
                                   tenon_allocator allocate, void* context, tenon_argument* outputs,
                                   size_t output_count, void* workspace, size_t workspace_size) {
  return guarded([&] {
    const tenon::AnyOperator& any = operator_from(op);
    required(allocate, "allocate");
    const auto wanted = hints_from(any, hints, hint_count);
    const auto deduced = any.deduce_layout(inputs_from(any, inputs, input_count).fields(), wanted);
    const std::span<tenon_argument> results = room_for(any, deduced, outputs, output_count);

    const auto request = [&](std::string_view name, const tenon::TensorLayout& layout) {
      const auto bytes = static_cast<size_t>(layout.span_bytes());
      const std::string output(name);
      tenon_tensor described{};
      store_layout(layout, described);
      void* const memory = allocate(context, output.c_str(), &described, bytes);
      if (memory == nullptr && bytes > 0) throw tenon::detail::OutOfMemory(output.c_str(), bytes);
      return memory;
    };
    const auto in = inputs_from<tenon::ConstTensorND>(any, inputs, input_count);
    const auto made = any.exec(in.fields(), request, {workspace, workspace_size}, wanted);
    for (size_t field = 0; field < results.size(); ++field) {
      results[field].count = made[field].size();
      for (size_t i = 0; i < made[field].size(); ++i) {
        results[field].tensors[i].data = made[field][i].data;
        store_layout(made[field][i].layout, results[field].tensors[i]);
      }
    }
  });
}

tenon_status tenon_plan_create(const tenon_operator* op, const tenon_argument* inputs,
                               size_t input_count, const tenon_argument* outputs,
                               size_t output_count, tenon_plan** plan, size_t* workspace_bytes) {
  return create(plan, [&] {
    const tenon::AnyOperator& any = operator_from(op);
    const auto in = inputs_from(any, inputs, input_count);
    const auto out = outputs_from(any, outputs, output_count);
    tenon::Plan made = any.prepare(in.fields(), out.fields());
    if (workspace_bytes != nullptr) *workspace_bytes = made.workspace_bytes();
    return made;
  });
}

tenon_status tenon_plan_run(const tenon_plan* plan, const tenon_argument* inputs,
                            size_t input_count, const tenon_argument* outputs, size_t output_count,
                            void* workspace, size_t workspace_size) {
  return guarded([&] {
    const tenon::Plan& prepared = required(plan, "plan").plan;
    const auto in = inputs_from<tenon::ConstTensorND>(prepared.op(), inputs, input_count);
    const auto out = outputs_from<tenon::TensorND>(prepared.op(), outputs, output_count);
    prepared.run(in.fields(), out.fields(), {workspace, workspace_size});
  });
}

void tenon_plan_destroy(tenon_plan* plan) { delete plan; }
