#pragma once

#include <limits>
#include <optional>
#include <span>
#include <string_view>

#include "messages.h"

// Python values as operator parameters. This only converts: the library checks the values.

namespace tenon::python {

struct Parameter {
  const char* op;
  const char* name;
  nb::handle value;

  int64_t integer(int64_t lowest, int64_t highest) const;
  /// The position of the value, a string, among `names`.
  size_t choice(std::span<const std::string_view> names) const;
};

void parse(const Parameter& given, bool& into);
/// A name such as "int32", or a dtype of NumPy or PyTorch.
void parse(const Parameter& given, DType& into);
/// None for all, one axis, or a sequence.
void parse(const Parameter& given, Axes& into);

template <class T>
void parse(const Parameter& given, T& into) {
  if constexpr (std::is_enum_v<T>) {
    into = static_cast<T>(given.choice(enum_names(T{})));
  } else {
    static_assert(std::is_integral_v<T>);
    into =
        static_cast<T>(given.integer(std::numeric_limits<T>::min(), std::numeric_limits<T>::max()));
  }
}

template <class T>
void parse(const Parameter& given, std::optional<T>& into) {
  into.reset();
  if (!given.value.is_none()) parse(given, into.emplace());
}

template <class Op>
Op parse_parameters(const nb::tuple& values) {
  constexpr Signature kSignature = Op::signature;
  if (values.size() != kSignature.parameters.size()) throw nb::type_error("wrong parameter count");
  Op param;
  detail::for_each_member<kSignature.parameters.size()>(param, [&](size_t i, auto& member) {
    parse(Parameter{Op::signature.name, Op::signature.parameters[i], values[i]}, member);
  });
  return param;
}

/// `values` has for each output None, `...` to ask for an optional one, or a dtype.
template <class Op>
void parse_hints(nb::handle values, HintsOf<Op>& hints) {
  detail::for_each_member<Op::signature.outputs.size()>(hints, [&](size_t i, auto& field) {
    const nb::object value = values[i];
    if (value.is_none()) return;
    LayoutHint hint;
    if (!value.is(Py_Ellipsis)) parse(Parameter{Op::signature.name, "dtype", value}, hint.dtype);
    field = hint;
  });
}

}  // namespace tenon::python
