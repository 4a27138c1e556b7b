#pragma once

#include <concepts>
#include <initializer_list>
#include <optional>
#include <string>
#include <string_view>
#include <variant>

#include "tenon/parameters.h"

namespace tenon {

/// The value of a parameter, for code that learns its type only at run time: nothing, a boolean, an
/// integer, a real number, a name, or a list of integers.
///
/// An enum's value is held as its name, and `Axes::all()` as "all". An integer is held as a
/// `uint64_t` only if it is too large for an `int64_t`.
class ParameterValue {
 public:
  using Variant = std::variant<std::monostate, bool, int64_t, uint64_t, double, std::string, Dims>;

  ParameterValue() = default;
  ParameterValue(std::nullopt_t /*none*/) {}
  template <std::integral T>
  ParameterValue(T value) {
    if constexpr (std::is_same_v<T, bool>) {
      variant_ = value;
    } else if (value > 0 && static_cast<uint64_t>(value) > INT64_MAX) {
      variant_ = static_cast<uint64_t>(value);
    } else {
      variant_ = static_cast<int64_t>(value);
    }
  }
  template <std::floating_point T>
  ParameterValue(T value) : variant_(static_cast<double>(value)) {}
  ParameterValue(Scalar value)
      : variant_(value.is_integer() ? Variant(value.integer()) : Variant(value.real())) {}
  ParameterValue(const char* name) : variant_(std::string(name == nullptr ? "" : name)) {}
  ParameterValue(std::string_view name) : variant_(std::string(name)) {}
  ParameterValue(const std::string& name) : variant_(name) {}
  template <class Enum, class = decltype(enum_names(Enum{}))>
  ParameterValue(Enum value) : variant_(to_string(value)) {}
  ParameterValue(std::initializer_list<int64_t> list) : variant_(Dims(list)) {}
  ParameterValue(const Dims& list) : variant_(list) {}
  ParameterValue(const Axes& axes)
      : variant_(axes.is_all() ? Variant(std::string("all")) : Variant(axes.list())) {}
  template <class T>
  ParameterValue(const std::optional<T>& value) {
    if (value) *this = ParameterValue(*value);
  }

  bool is_none() const { return variant_.index() == 0; }
  /// The value if it is held as a T, and otherwise null.
  template <class T>
  const T* get_if() const {
    return std::get_if<T>(&variant_);
  }
  /// A later release may add alternatives, so give a visitor a generic case.
  const Variant& variant() const { return variant_; }

  friend bool operator==(const ParameterValue& a, const ParameterValue& b) {
    return a.variant_ == b.variant_;
  }

 private:
  Variant variant_;
};

/// As in "none", "true", "0.5", "wrap" or "[2,2]".
TENON_API std::string to_string(const ParameterValue& value);

struct NamedParameter {
  std::string name;
  ParameterValue value;
};

}  // namespace tenon
