#include "operators.h"

#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>

#include "handles.h"
#include "invocation.h"
#include "parameters.h"

namespace tenon::python {
namespace {

using namespace nb::literals;
using Name = std::optional<std::string_view>;

const Schema& schema_named(std::string_view name) {
  return Handle::naive().create_operator(name).schema();
}

nb::tuple names_of(const std::vector<std::string_view>& names) {
  return tuple_of(names.size(), [&](size_t i) { return nb::cast(names[i]); });
}

/// The fields of tenon.Schema after the name.
nb::tuple describe(std::string_view name) {
  const Schema& schema = schema_named(name);
  nb::list parameters;
  for (const ParameterSchema& each : schema.parameters) {
    const auto choice = [&](size_t i) { return python_value(each, each.choices[i]); };
    parameters.append(nb::make_tuple(each.name, to_string(each.type), each.is_optional,
                                     python_value(each, each.default_value),
                                     tuple_of(each.choices.size(), choice)));
  }
  const auto tensors = [&](const std::vector<TensorSchema>& all) {
    return tuple_of(all.size(), [&](size_t i) {
      const Name partner = all[i].in_place ? Name(schema.inputs[*all[i].in_place].name) : Name();
      return nb::make_tuple(all[i].name, to_string(all[i].kind), partner);
    });
  };
  return nb::make_tuple(schema.family, parameters, tensors(schema.inputs), tensors(schema.outputs),
                        schema.has_dynamic_outputs, names_of(schema.backward));
}

nb::tuple kernels_of(std::string_view name, const nb::tuple& parameters, const PyHandle* handle,
                     Name pinned) {
  const AnyOperator op = make_operator(handle != nullptr ? handle->handle : default_cpu_handle(),
                                       schema_named(name), parameters);
  return names_of((pinned ? op.pinned(*pinned) : op).kernels());
}

void define(nb::module_& module, const Schema* schema) {
  auto* const maker = new OperatorMaker(*schema);  // It holds objects, so it must outlast Python.
  const auto call = [schema, maker](const nb::tuple& inputs, const nb::tuple& parameters,
                                    nb::handle handle, nb::handle out, nb::handle returns,
                                    nb::handle dtype, nb::handle shape, nb::handle hints,
                                    nb::handle like, Name kernel,
                                    std::optional<size_t> workspace_limit, Name query) {
    if (!hints.is_none() && !nb::isinstance<nb::dict>(hints)) throw nb::type_error("wrong hints");
    return invoke({*schema, inputs, parameters, handle, out, returns, dtype, shape, hints, like,
                   kernel, workspace_limit, query},
                  *maker);
  };
  const auto optional = [](const char* name) { return nb::arg(name).none() = nb::none(); };
  module.def(schema->name.data(), call, "inputs"_a, "parameters"_a, "handle"_a.none(),
             "out"_a.none(), optional("returns"), optional("dtype"), optional("shape"),
             optional("hints"), optional("like"), optional("kernel"), optional("workspace_limit"),
             optional("query"));
}

}  // namespace

void bind_operators(nb::module_& module) {
  nb::list names;
  for (const Schema& schema : operators()) {
    define(module, find_operator(schema.name));
    names.append(schema.name);
  }
  module.attr("operator_names") = nb::tuple(names);
  module.def("schema", describe);
  module.def("kernels", kernels_of, "name"_a, "parameters"_a, "handle"_a.none(),
             "pinned"_a.none() = nb::none());
}

}  // namespace tenon::python
