#include "request.h"

#include <nanobind/stl/string_view.h>

#include <algorithm>

namespace tenon::python {

Results::Results(const Request& request) : type_(request.returns) {
  if (type_.is_none()) return;
  auto* const type = reinterpret_cast<PyTypeObject*>(type_.ptr());
  if (!type_.is_type() || PyType_IsSubtype(type, &PyTuple_Type) == 0)
    throw nb::type_error("the result must be a named tuple");
  static const nb::handle kFields = PyUnicode_InternFromString("_fields");
  const std::vector<TensorSchema>& outputs = request.schema.outputs;
  size_ = 0;
  for (const nb::handle field : nb::tuple(nb::getattr(type_, kFields))) {
    const auto found =
        std::ranges::find(outputs, nb::cast<std::string_view>(field), &TensorSchema::name);
    if (found == outputs.end()) throw nb::type_error("a field of the result is not an output");
    outputs_.at(size_++) = found - outputs.begin();
  }
}

std::optional<size_t> Results::position_of(size_t output) const {
  for (size_t i = 0; i < size_; ++i) {
    if (outputs_[i] == output) return i;
  }
  return std::nullopt;
}

nb::object Results::pack(const std::array<nb::object, kMaxFields>& outputs) const {
  if (type_.is_none()) return outputs[0];
  // The named tuple's own constructor is Python code, which would take longer than a small kernel.
  auto* const type = reinterpret_cast<PyTypeObject*>(type_.ptr());
  const nb::tuple items = tuple_of(size_, [&](size_t i) {
    return outputs[outputs_[i]].is_valid() ? outputs[outputs_[i]] : nb::none();
  });
  PyObject* const result = PyTuple_Type.tp_new(type, nb::make_tuple(items).ptr(), nullptr);
  if (result == nullptr) throw nb::python_error();
  return nb::steal(result);
}

}  // namespace tenon::python
