#pragma once

#include <array>
#include <concepts>
#include <initializer_list>
#include <string_view>

#include "tenon/describe.h"

// Parameter types that several operators share.

namespace tenon {

/// What an index into an axis of extent n may be.
enum class Bounds : uint8_t {
  strict,  ///< 0..n-1. Anything else is an IndexError.
  wrap,    ///< Also -n..-1, which count from the end.
  skip,    ///< Anything outside 0..n-1 is padding: read as zero, and not written.
};

constexpr std::array<std::string_view, 3> enum_names(Bounds /*tag*/) {
  return {"strict", "wrap", "skip"};
}

/// How several values become one. Each operator says which of these it takes. On booleans, add is
/// "or" and mul is "and". Max and min propagate NaN.
enum class Reduction : uint8_t { none, add, mul, max, min, mean };

constexpr std::array<std::string_view, 6> enum_names(Reduction /*tag*/) {
  return {"none", "add", "mul", "max", "min", "mean"};
}

/// The axes to reduce: a list, such as `{0, -1}` or the empty `{}`, or `Axes::all()`.
class Axes {
 public:
  constexpr Axes() = default;
  constexpr Axes(std::initializer_list<int64_t> axes) : list_(axes) {}
  constexpr explicit Axes(const Dims& axes) : list_(axes) {}

  static constexpr Axes all() {
    Axes axes;
    axes.all_ = true;
    return axes;
  }

  constexpr bool is_all() const { return all_; }
  constexpr const Dims& list() const { return list_; }

 private:
  Dims list_;
  bool all_ = false;
};

inline std::string to_string(const Axes& axes) {
  return axes.is_all() ? "all" : to_string(axes.list());
}

/// A constant that keeps all 64 bits, whether it is an integer or a float.
class Scalar {
 public:
  constexpr Scalar() = default;
  template <std::integral T>
  constexpr Scalar(T value)
      : integer_(static_cast<int64_t>(value)), real_(static_cast<double>(value)) {}
  template <std::floating_point T>
  constexpr Scalar(T value) : real_(static_cast<double>(value)), is_integer_(false) {}

  constexpr bool is_integer() const { return is_integer_; }
  constexpr int64_t integer() const { return integer_; }  ///< 0 unless it is one.
  constexpr double real() const { return real_; }

 private:
  int64_t integer_ = 0;
  double real_ = 0;
  bool is_integer_ = true;
};

inline std::string to_string(const Scalar& value) {
  return value.is_integer() ? std::to_string(value.integer()) : detail::number_text(value.real());
}

}  // namespace tenon
