#pragma once

#include <optional>
#include <string>
#include <type_traits>

#include "tenon/detail/tie.h"
#include "tenon/signature.h"

namespace tenon {

/// The name of a value of any of Tenon's enums, or its number if it has none.
template <class Enum, class = decltype(enum_names(Enum{}))>
std::string to_string(Enum value) {
  const auto names = enum_names(value);
  const auto position = static_cast<size_t>(value);
  return position < names.size() ? std::string(names[position]) : std::to_string(position);
}

namespace detail {

/// The shortest text that reads back as `value`.
TENON_API std::string number_text(double value);

template <class T>
std::string parameter_text(const T& value) {
  using std::to_string;
  if constexpr (std::is_same_v<T, bool>) {
    return value ? "true" : "false";
  } else if constexpr (std::is_floating_point_v<T>) {
    return number_text(value);
  } else {
    return to_string(value);
  }
}

template <class T>
std::string parameter_text(const std::optional<T>& value) {
  return value ? parameter_text(*value) : "none";
}

}  // namespace detail

/// An operator with its parameters, as in "GatherND{batch_dims=0, bounds=wrap}".
template <class Op, size_t N = Op::signature.parameters.size()>
std::string to_string(const Op& param) {
  std::string text = Op::signature.name;
  text += '{';
  detail::for_each_member<N>(param, [&](size_t i, const auto& value) {
    if (i > 0) text += ", ";
    text.append(Op::signature.parameters[i]).append("=").append(detail::parameter_text(value));
  });
  return text + '}';
}

}  // namespace tenon
