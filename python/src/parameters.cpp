#include "parameters.h"

#include <nanobind/stl/string_view.h>

#include <algorithm>

#include "direct_arrays.h"

namespace tenon::python {
namespace {

std::string described(const Parameter& given) {
  return given.name + (" = " + std::string(nb::repr(given.value).c_str()));
}

[[noreturn]] void wrong_type(const Parameter& given, const char* wanted) {
  PyErr_Clear();
  throw nb::type_error((given.op + (": " + described(given)) + " must be " + wanted).c_str());
}

template <class T>
T exact_integer(const Parameter& given) {
  const nb::object number = nb::steal(PyNumber_Index(given.value.ptr()));
  if (!number.is_valid()) wrong_type(given, "an integer");
  T result = 0;
  if (!nb::try_cast(number, result)) refuse(given.op, described(given) + " is out of range");
  return result;
}

/// A seed may be too large for an int64_t.
ParameterValue any_integer(const Parameter& given) {
  const nb::object number = nb::steal(PyNumber_Index(given.value.ptr()));
  if (!number.is_valid()) wrong_type(given, "an integer");
  int64_t integer = 0;
  if (nb::try_cast(number, integer)) return integer;
  return exact_integer<uint64_t>(given);
}

ParameterValue value_of(const ParameterSchema& parameter, const Parameter& given) {
  if (parameter.is_optional && given.value.is_none()) return {};
  switch (parameter.type) {
    case ParameterType::boolean: return given.boolean();
    case ParameterType::integer: return any_integer(given);
    case ParameterType::real: return given.real();
    case ParameterType::scalar: return given.scalar();
    case ParameterType::dims: return given.dims();
    case ParameterType::axes: return given.value.is_none() ? Axes::all() : Axes(given.dims());
    case ParameterType::dtype: return given.dtype();
    case ParameterType::enumeration: break;
  }
  return parameter.choices[given.choice(parameter.choices)];
}

bool cannot_change(nb::handle value) {
  PyObject* const object = value.ptr();
  return value.is_none() || PyBool_Check(object) || PyLong_CheckExact(object) ||
         PyFloat_CheckExact(object) || PyUnicode_CheckExact(object);
}

}  // namespace

int64_t Parameter::integer() const { return exact_integer<int64_t>(*this); }

size_t Parameter::choice(std::span<const std::string_view> names) const {
  std::string_view text;
  if (nb::try_cast(value, text)) {
    const auto found = std::find(names.begin(), names.end(), text);
    if (found != names.end()) return found - names.begin();
  }
  std::string known;
  for (const std::string_view each : names)
    known.append(known.empty() ? "'" : ", '").append(each) += '\'';
  refuse(op, described(*this) + " must be one of " + known);
}

bool Parameter::boolean() const {
  // NumPy's bool is neither Python's nor an integer, but it compares equal to them.
  if (value.equal(nb::bool_(false))) return false;
  if (!value.equal(nb::bool_(true))) wrong_type(*this, "True or False");
  return true;
}

double Parameter::real() const {
  const double result = PyFloat_AsDouble(value.ptr());
  if (result == -1 && PyErr_Occurred() != nullptr) wrong_type(*this, "a number");
  return result;
}

Scalar Parameter::scalar() const {
  // `item` tells whether a scalar of NumPy's is an integer, its bool included.
  const bool is_builtin = PyLong_Check(value.ptr()) || PyFloat_Check(value.ptr());
  const nb::object number =
      !is_builtin && is_number(value) ? value.attr("item")() : nb::borrow(value);
  if (PyLong_Check(number.ptr())) return Parameter{op, name, number}.integer();
  if (!PyFloat_Check(number.ptr())) wrong_type(*this, "a number");
  return PyFloat_AsDouble(number.ptr());
}

DType Parameter::dtype() const {
  nb::object text = nb::borrow(value);
  if (!nb::isinstance<nb::str>(text)) {
    text = nb::str(nb::getattr(text, "__name__", text)).attr("removeprefix")("torch.");
  }
  const auto spelling = nb::cast<std::string_view>(text);
  for (const DType each : kAllDTypes) {
    if (spelling == enum_names(each)[static_cast<size_t>(each)]) return each;
  }
  std::array<std::string_view, kDTypeNames.size()> names;
  std::copy(kDTypeNames.begin(), kDTypeNames.end(), names.begin());
  return static_cast<DType>(Parameter{op, name, text}.choice(names));
}

Dims Parameter::dims() const {
  if (value.is_none()) return {};
  const nb::object items =
      nb::steal(PyLong_Check(value.ptr()) ? nullptr : PyObject_GetIter(value.ptr()));
  if (!items.is_valid()) {
    PyErr_Clear();
    return {integer()};
  }
  Dims list;
  for (const nb::handle item : items) {
    if (list.size() == kMaxRank) refuse(op, described(*this) + " names too many axes");
    list.push_back(Parameter{op, name, item}.integer());
  }
  return list;
}

TensorLayout Parameter::layout() const {
  const Shape shape = Parameter{op, "shape", nb::getattr(value, "shape")}.dims();
  const DType its_dtype = Parameter{op, "dtype", nb::getattr(value, "dtype")}.dtype();
  const nb::object given_strides = value.attr("strides");
  const Strides strides = Parameter{op, "strides", given_strides}.dims();
  try {
    return given_strides.is_none() ? TensorLayout(shape, its_dtype)
                                   : TensorLayout(shape, strides, its_dtype);
  } catch (const LayoutError& error) {
    refuse(op, name + std::string(": ") + error.what());
  }
}

AnyOperator make_operator(const Handle& handle, const Schema& schema, const nb::tuple& values) {
  if (values.size() != schema.parameters.size()) throw nb::type_error("wrong parameter count");
  std::vector<NamedParameter> given;
  given.reserve(values.size());
  for (const ParameterSchema& parameter : schema.parameters) {
    const Parameter value{schema.name.data(), parameter.name.data(), values[given.size()]};
    given.push_back({std::string(parameter.name), value_of(parameter, value)});
  }
  return handle.create_operator(schema.name, given);
}

AnyOperator OperatorMaker::make(const Handle& handle, const nb::tuple& values) {
  const auto is_same = [](nb::handle a, nb::handle b) { return a.is(b); };
  if (last_ && values.size() == last_values_.size() &&
      std::equal(values.begin(), values.end(), last_values_.begin(), is_same)) {
    return last_->on(handle);
  }
  AnyOperator made = make_operator(handle, schema_, values);
  if (std::all_of(values.begin(), values.end(), cannot_change)) {
    static const Handle kNaive = Handle::naive();  // So that the caller's handle is not kept alive.
    last_ = made.on(kNaive);
    last_values_ = values;
  }
  return made;
}

nb::object python_value(const ParameterSchema& parameter, const ParameterValue& value) {
  const auto convert = [&]<class T>(const T& held) -> nb::object {
    if constexpr (std::is_same_v<T, std::monostate>) {
      return nb::none();
    } else if constexpr (std::is_same_v<T, Dims>) {
      return tuple_of(held);
    } else if constexpr (std::is_same_v<T, std::string>) {
      if (parameter.type == ParameterType::axes) return nb::none();
      if (parameter.type != ParameterType::dtype) return nb::str(held.c_str());
      const DType dtype = Parameter{"", "", nb::str(held.c_str())}.dtype();
      return nb::str(kDTypeNames[static_cast<size_t>(dtype)]);
    } else {
      return nb::cast(held);
    }
  };
  return std::visit(convert, value.variant());
}

nb::handle layout_type() {
  static PyObject* type = nullptr;  // The GIL guards it.
  if (type == nullptr)
    type = nb::object(nb::module_::import_("tenon._operator").attr("Layout")).release().ptr();
  return type;
}

}  // namespace tenon::python
