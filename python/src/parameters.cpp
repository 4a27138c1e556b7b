#include "parameters.h"

#include <nanobind/stl/string_view.h>

#include <algorithm>

namespace tenon::python {
namespace {

std::string described(const Parameter& given) {
  return given.name + (" = " + std::string(nb::repr(given.value).c_str()));
}

[[noreturn]] void wrong_type(const Parameter& given, const char* wanted) {
  PyErr_Clear();
  throw nb::type_error((given.op + (": " + described(given)) + " must be " + wanted).c_str());
}

}  // namespace

int64_t Parameter::integer(int64_t lowest, int64_t highest) const {
  const nb::object number = nb::steal(PyNumber_Index(value.ptr()));
  if (!number.is_valid()) wrong_type(*this, "an integer");
  int64_t result = 0;
  if (!nb::try_cast(number, result) || result < lowest || result > highest) {
    refuse(op, described(*this) + " is out of range");
  }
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

void parse(const Parameter& given, DType& into) {
  nb::object name = nb::borrow(given.value);
  if (!nb::isinstance<nb::str>(name)) {
    name = nb::str(nb::getattr(name, "__name__", name)).attr("removeprefix")("torch.");
  }
  std::array<std::string_view, kDTypeNames.size()> names;
  std::copy(kDTypeNames.begin(), kDTypeNames.end(), names.begin());
  into = static_cast<DType>(Parameter{given.op, given.name, name}.choice(names));
}

void parse(const Parameter& given, Axes& into) {
  if (given.value.is_none()) {
    into = Axes::all();
    return;
  }
  const auto axis = [&](nb::handle value) {
    return Parameter{given.op, given.name, value}.integer(INT64_MIN, INT64_MAX);
  };
  const nb::object items =
      nb::steal(PyLong_Check(given.value.ptr()) ? nullptr : PyObject_GetIter(given.value.ptr()));
  if (!items.is_valid()) {
    PyErr_Clear();
    into = {axis(given.value)};
    return;
  }
  Dims axes;
  for (const nb::handle item : items) {
    if (axes.size() == kMaxRank) refuse(given.op, described(given) + " names too many axes");
    axes.push_back(axis(item));
  }
  into = Axes(axes);
}

}  // namespace tenon::python
