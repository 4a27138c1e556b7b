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

}  // namespace

int64_t Parameter::integer(int64_t lowest, int64_t highest) const {
  const auto result = exact_integer<int64_t>(*this);
  if (result < lowest || result > highest) refuse(op, described(*this) + " is out of range");
  return result;
}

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

void parse(const Parameter& given, bool& into) {
  // NumPy's bool is neither Python's nor an integer, but it compares equal to them.
  into = given.value.equal(nb::bool_(true));
  if (!into && !given.value.equal(nb::bool_(false))) wrong_type(given, "True or False");
}

void parse(const Parameter& given, uint64_t& into) { into = exact_integer<uint64_t>(given); }

void parse(const Parameter& given, double& into) {
  into = PyFloat_AsDouble(given.value.ptr());
  if (into == -1 && PyErr_Occurred() != nullptr) wrong_type(given, "a number");
}

void parse(const Parameter& given, Scalar& into) {
  // `item` tells whether a scalar of NumPy's is an integer, its bool included.
  const bool is_builtin = PyLong_Check(given.value.ptr()) || PyFloat_Check(given.value.ptr());
  const nb::object number =
      !is_builtin && is_number(given.value) ? given.value.attr("item")() : nb::borrow(given.value);
  const Parameter plain{given.op, given.name, number};
  if (PyLong_Check(number.ptr())) {
    into = exact_integer<int64_t>(plain);
  } else if (PyFloat_Check(number.ptr())) {
    into = PyFloat_AsDouble(number.ptr());
  } else {
    wrong_type(given, "a number");
  }
}

void parse(const Parameter& given, DType& into) {
  nb::object name = nb::borrow(given.value);
  if (!nb::isinstance<nb::str>(name)) {
    name = nb::str(nb::getattr(name, "__name__", name)).attr("removeprefix")("torch.");
  }
  std::array<std::string_view, kDTypeNames.size()> names;
  std::copy(kDTypeNames.begin(), kDTypeNames.end(), names.begin());
  into = static_cast<DType>(Parameter{given.op, given.name, name}.choice(names));
}

void parse(const Parameter& given, Dims& into) {
  into = {};
  if (given.value.is_none()) return;
  const nb::object items =
      nb::steal(PyLong_Check(given.value.ptr()) ? nullptr : PyObject_GetIter(given.value.ptr()));
  if (!items.is_valid()) {
    PyErr_Clear();
    into = {exact_integer<int64_t>(given)};
    return;
  }
  for (const nb::handle item : items) {
    if (into.size() == kMaxRank) refuse(given.op, described(given) + " names too many axes");
    into.push_back(exact_integer<int64_t>({given.op, given.name, item}));
  }
}

void parse(const Parameter& given, Axes& into) {
  Dims axes;
  parse(given, axes);
  into = given.value.is_none() ? Axes::all() : Axes(axes);
}

void parse_hint(const char* op, nb::handle given, LayoutHint& into) {
  if (given.is(Py_Ellipsis)) return;
  if (!nb::isinstance<nb::tuple>(given)) return parse({op, "dtype", given}, into.dtype);
  const auto pair = nb::borrow<nb::tuple>(given);
  if (pair.size() != 2) wrong_type({op, "dtype", given}, "a dtype");
  parse({op, "dtype", pair[0]}, into.dtype);
  parse({op, "shape", pair[1]}, into.shape);
}

void parse_hint(const char* op, nb::handle given, std::optional<LayoutHint>& into) {
  if (!given.is_none()) parse_hint(op, given, into.emplace());
}

}  // namespace tenon::python
