#pragma once

#include <cmath>
#include <unordered_map>

#include "common/math/numbers.h"
#include "naive/elements.h"
#include "naive/scratch.h"

// The reference computes in double or in int64_t, and rounds or wraps once, when it stores.

namespace tenon::detail::naive {

/// Calls `f(Number{})` with the type in which the reference computes a dtype.
template <class F>
void visit_number(DType dtype, F&& f) {
  is_float(dtype) ? f(double{}) : f(int64_t{});
}

template <class Number>
Number load_as(const ConstTensorND& tensor, const Dims& at) {
  return visit_element(tensor.layout.dtype(),
                       [&]<class T>(T) { return static_cast<Number>(widen(load<T>(tensor, at))); });
}

template <class Number>
void store_as(const TensorND& tensor, const Dims& at, Number value) {
  visit_element(tensor.layout.dtype(), [&]<class T>(T) {
    const T converted = cast<T>(value);
    std::memcpy(element(tensor, at), &converted, sizeof(T));
  });
}

/// The sum of the products of two lines of `count` floats.
template <class T>
double dot(const T* a, int64_t a_stride, const T* b, int64_t b_stride, int64_t count) {
  double sum = 0;
  for (int64_t i = 0; i < count; ++i)
    sum += static_cast<double>(widen(a[i * a_stride])) * widen(b[i * b_stride]);
  return sum;
}

/// Whether `a` sorts before `b`: NaN is largest, and the zeros are equal.
template <class Number>
bool is_less(Number a, Number b) {
  return a < b || (!std::isnan(a) && std::isnan(b));
}

/// Folds values into elements of a tensor, which changes only in `store`.
template <class Number>
class Totals {
 public:
  Totals(const TensorND& tensor, Reduction reduction) : tensor_(tensor), reduction_(reduction) {}

  void fold(const Dims& at, Number value) {
    const Total first{at, load_as<Number>(tensor_, at)};
    Total& total = totals_.try_emplace(tensor_.layout.offset_of(at), first).first->second;
    total.value = combine(reduction_, total.value, value);
    if (reduction_ == Reduction::mean) ++total.divisor;
  }

  void store() const {
    for (const auto& [offset, total] : totals_) store_as(tensor_, total.at, quotient(total));
  }

 private:
  struct Total {
    Dims at;
    Number value;
    Number divisor = 1;
  };

  /// A sum of integers first wraps as the tensor's do, and then rounds down.
  Number quotient(const Total& total) const {
    if constexpr (std::is_integral_v<Number>) {
      const Number sum =
          tensor_.layout.dtype() == DType::i32 ? static_cast<int32_t>(total.value) : total.value;
      return sum / total.divisor - (sum % total.divisor < 0 ? 1 : 0);
    } else {
      return total.value / total.divisor;
    }
  }

  const TensorND& tensor_;
  Reduction reduction_;
  std::unordered_map<int64_t, Total, std::hash<int64_t>, std::equal_to<>,
                     ScratchAllocator<std::pair<const int64_t, Total>>>
      totals_;
};

}  // namespace tenon::detail::naive
