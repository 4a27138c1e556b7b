#pragma once

#include <numeric>

#include "naive/numbers.h"

namespace tenon::detail::naive {

/// The positions of `values`, in the order that sorts them stably.
template <class Number>
Scratch<int64_t> sorted_positions(const Scratch<Number>& values, bool descending) {
  Scratch<int64_t> order(values.size());
  std::iota(order.begin(), order.end(), 0);
  std::stable_sort(order.begin(), order.end(), [&](int64_t a, int64_t b) {
    return descending ? is_less(values[b], values[a]) : is_less(values[a], values[b]);
  });
  return order;
}

}  // namespace tenon::detail::naive
