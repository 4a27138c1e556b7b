#pragma once

#include <initializer_list>
#include <string>
#include <string_view>
#include <type_traits>

#include "tenon/describe.h"
#include "tenon/error.h"

namespace tenon::detail {

/// Replaces each "{}" of `pattern` with the next value. Only text.cpp sees fmt, which costs
/// seconds a file to compile.
TENON_API std::string substitute(std::string_view pattern,
                                 std::initializer_list<std::string> values);

template <class T>
std::string text_of(const T& value) {
  if constexpr (std::is_convertible_v<T, std::string_view>) {
    return std::string(std::string_view(value));
  } else {
    return parameter_text(value);
  }
}

template <class... Values>
std::string text(std::string_view pattern, const Values&... values) {
  return substitute(pattern, {text_of(values)...});
}

template <class Exception = LayoutError, class... Values>
[[noreturn, gnu::cold, gnu::noinline]] void fail(std::string_view pattern,
                                                 const Values&... values) {
  throw Exception(text(pattern, values...));
}

/// Throws unless `holds`. The message is built only then.
template <class Exception = LayoutError, class... Values>
[[gnu::always_inline]] inline void require(bool holds, const char* pattern,
                                           const Values&... values) {
  if (!holds) fail<Exception>(pattern, values...);
}

}  // namespace tenon::detail
