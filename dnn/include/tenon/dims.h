#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <initializer_list>
#include <span>
#include <string>

#include "tenon/detail/export.h"

namespace tenon {

inline constexpr int kMaxRank = 8;

namespace detail {
[[noreturn]] TENON_API void throw_rank_too_high(size_t rank);
}

/// One integer per axis, stored inline: a shape, strides or coordinates.
/// Growing past kMaxRank is a LayoutError.
class Dims {
 public:
  constexpr Dims() = default;
  constexpr Dims(std::initializer_list<int64_t> values) { append({values.begin(), values.size()}); }
  constexpr explicit Dims(std::span<const int64_t> values) { append(values); }

  /// `size` copies of `value`.
  static constexpr Dims filled(int size, int64_t value) {
    Dims dims;
    for (int i = 0; i < size; ++i) dims.push_back(value);
    return dims;
  }

  constexpr int size() const { return size_; }
  constexpr bool empty() const { return size_ == 0; }
  constexpr int64_t& operator[](int axis) { return values_[axis]; }
  constexpr const int64_t& operator[](int axis) const { return values_[axis]; }
  constexpr int64_t& back() { return values_[size_ - 1]; }
  constexpr const int64_t& back() const { return values_[size_ - 1]; }
  constexpr int64_t* begin() { return values_.data(); }
  constexpr int64_t* end() { return begin() + size_; }
  constexpr const int64_t* begin() const { return values_.data(); }
  constexpr const int64_t* end() const { return begin() + size_; }

  /// The first `count` values.
  constexpr std::span<const int64_t> first(int count) const { return {begin(), begin() + count}; }
  /// The values from `axis` on.
  constexpr std::span<const int64_t> from(int axis) const { return {begin() + axis, end()}; }

  /// A copy that leaves `axis` out.
  constexpr Dims without(int axis) const { return Dims(first(axis)).append(from(axis + 1)); }
  /// A copy that has `value` at `axis`.
  constexpr Dims with(int axis, int64_t value) const {
    Dims dims = *this;
    dims[axis] = value;
    return dims;
  }

  constexpr void push_back(int64_t value) { append({&value, 1}); }
  constexpr Dims& append(std::span<const int64_t> values) {
    if (size_ + values.size() > kMaxRank) detail::throw_rank_too_high(size_ + values.size());
    for (const int64_t value : values) values_[size_++] = value;
    return *this;
  }

  friend constexpr bool operator==(const Dims& a, const Dims& b) {
    if (a.size_ != b.size_) return false;
    for (int axis = 0; axis < a.size_; ++axis) {
      if (a[axis] != b[axis]) return false;
    }
    return true;
  }

 private:
  std::array<int64_t, kMaxRank> values_{};
  int size_ = 0;
};

using Shape = Dims;
using Strides = Dims;

/// As in "[2,3]".
TENON_API std::string to_string(const Dims& dims);

}  // namespace tenon
