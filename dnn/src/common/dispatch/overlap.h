#pragma once

#include "common/math/arithmetic.h"
#include "tenon/layout.h"

namespace tenon::detail {

/// Deciding overlap is a bounded knapsack problem, so the search has a limit and may give up.
enum class Overlap { no, yes, undecided };

/// The addresses from a tensor's lowest element to the end of its highest.
struct ByteRange {
  uintptr_t begin = 0, end = 0;

  ByteRange(const void* data, size_t size) : begin(address_of(data)), end(begin + size) {}
  ByteRange(const void* data, const TensorLayout& layout)
      : begin(address_of(data) - layout.bytes_before_origin()), end(begin + layout.span_bytes()) {}

  bool intersects(const ByteRange& other) const {
    return std::max(begin, other.begin) < std::min(end, other.end);
  }
};

/// Whether two tensors share a byte.
Overlap find_overlap(const void* a_data, const TensorLayout& a, const void* b_data,
                     const TensorLayout& b);

/// Whether two coordinates of one layout address the same element.
Overlap find_self_overlap(const TensorLayout& layout);

}  // namespace tenon::detail
