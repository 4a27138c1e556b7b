#pragma once

#include <array>
#include <initializer_list>
#include <string_view>

#include "tenon/dims.h"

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

}  // namespace tenon
