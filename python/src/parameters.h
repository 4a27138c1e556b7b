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
void parse(const Parameter& given, uint64_t& into);
void parse(const Parameter& given, double& into);
void parse(const Parameter& given, Scalar& into);
/// A name such as "int32", or a dtype of NumPy or PyTorch.
void parse(const Parameter& given, DType& into);
/// None for none, one integer, or a sequence.
void parse(const Parameter& given, Dims& into);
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

/// `given` is None, `...` to ask for an optional output, a dtype, or a tuple of a dtype and a shape
/// in which either may be None.
void parse_hint(const char* op, nb::handle given, LayoutHint& into);
void parse_hint(const char* op, nb::handle given, std::optional<LayoutHint>& into);
/// A list of outputs follows its inputs.
inline void parse_hint(const char* /*op*/, nb::handle /*given*/, List<LayoutHint>& /*into*/) {}

template <class Op>
HintsOf<Op> parse_hints(nb::handle given) {
  HintsOf<Op> hints;
  if (given.is_none()) return hints;
  const auto values = nb::borrow<nb::tuple>(given);
  detail::for_each_member<Op::signature.outputs.size()>(hints, [&](size_t i, auto& field) {
    if (i < values.size()) parse_hint(Op::signature.name, values[i], field);
  });
  return hints;
}

}  // namespace tenon::python
