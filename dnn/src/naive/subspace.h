#pragma once

#include "common/dispatch/rules.h"
#include "common/math/moments.h"
#include "naive/numbers.h"

namespace tenon::detail::naive {

/// A box of coordinates: the elements that one reduction or normalisation takes together.
struct Subspace {
  Dims origin;
  Shape shape;
  AxisSet axes{};  ///< Those that it spans.

  int64_t size() const {
    int64_t product = 1;
    for (const int64_t extent : shape) product *= extent;
    return product;
  }

  /// The origin, without the axes that it spans.
  Dims kept_coordinates() const {
    Dims kept;
    for (int axis = 0; axis < origin.size(); ++axis) {
      if (!axes[axis]) kept.push_back(origin[axis]);
    }
    return kept;
  }

  void for_each(FunctionRef<void(const Dims&)> f) const {
    for_each_index(shape, [&](Dims at) {
      for (int axis = 0; axis < at.size(); ++axis) at[axis] += origin[axis];
      f(at);
    });
  }

  double sum(FunctionRef<double(const Dims&)> term) const {
    double total = 0;
    for_each([&](const Dims& at) { total += term(at); });
    return total;
  }

  /// That of nothing is 0.
  double mean(FunctionRef<double(const Dims&)> term) const {
    return size() == 0 ? 0 : sum(term) / static_cast<double>(size());
  }

  Moments moments(FunctionRef<double(const Dims&)> term, bool centered) const {
    return Moments::of_elements(static_cast<double>(size()), centered, [&](const auto& take) {
      for_each([&](const Dims& at) { take(term(at)); });
    });
  }
};

/// Calls `f` for each Subspace of `shape` that spans `axes`.
inline void for_each_subspace(const Shape& shape, AxisSet axes,
                              FunctionRef<void(const Subspace&)> f) {
  Shape outer = shape;
  Shape inner = shape;
  for (int axis = 0; axis < shape.size(); ++axis) (axes[axis] ? outer : inner)[axis] = 1;
  for_each_index(outer, [&](const Dims& origin) { f({origin, inner, axes}); });
}

/// The exponentials of some elements, shifted so that none overflows.
struct Exponentials {
  double largest = neutral<double>(Reduction::max), log_sum;

  Exponentials(const Subspace& terms, const ConstTensorND& src) {
    terms.for_each(
        [&](const Dims& at) { largest = combine(Reduction::max, largest, load_number(src, at)); });
    log_sum = std::log(
        terms.sum([&](const Dims& at) { return std::exp(load_number(src, at) - largest); }));
  }

  double log_sum_exp() const { return std::isfinite(largest) ? largest + log_sum : largest; }
  double log_softmax(double x) const { return x - largest - log_sum; }
};

/// An element of an optional tensor.
inline double load_or(const std::optional<ConstTensorND>& tensor, const Dims& at,
                      double otherwise) {
  return tensor ? load_number(*tensor, at) : otherwise;
}

inline void store_if(const std::optional<TensorND>& tensor, const Dims& at, double value) {
  if (tensor) store_as(*tensor, at, value);
}

}  // namespace tenon::detail::naive
