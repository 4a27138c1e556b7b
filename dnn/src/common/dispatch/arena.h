#pragma once

#include <cstddef>

#include "common/core/text.h"
#include "common/math/arithmetic.h"
#include "tenon/tensor.h"

namespace tenon::detail {

/// Carves a workspace into aligned arrays. Without a workspace it only measures, so one piece of
/// code both sizes scratch memory and divides it, and the two cannot disagree.
class Arena {
 public:
  static constexpr int64_t kAlignment = 256;

  Arena() = default;
  explicit Arena(Workspace workspace) {
    // A workspace too small to align belongs to a call that takes nothing from it.
    if (workspace.size < kAlignment) return;
    base_ =
        static_cast<std::byte*>(workspace.data) + bytes_to_alignment(workspace.data, kAlignment);
  }

  /// Room for `count` uninitialised elements. Null when measuring.
  template <class T>
  T* take(int64_t count) {
    constexpr int64_t kLimit = INT64_MAX - 2 * kAlignment;
    require(count <= (kLimit - used_) / int64_t{sizeof(T)}, "the workspace overflows 64 bits");
    std::byte* const start = base_ == nullptr ? nullptr : base_ + used_;
    used_ += ceil_div(count * int64_t{sizeof(T)}, kAlignment) * kAlignment;
    return reinterpret_cast<T*>(start);
  }

  /// Room for `rows` of `count` elements each.
  template <class T>
  T* take(int64_t rows, int64_t count) {
    int64_t product = 0;
    return take<T>(__builtin_mul_overflow(rows, count, &product) ? INT64_MAX : product);
  }

  /// Room for a dense tensor.
  TensorND take(const TensorLayout& layout) {
    return {take<std::byte>(layout.span_bytes()), layout};
  }

  /// The workspace that all taken so far needs, wherever that workspace starts.
  size_t bytes_needed() const { return used_ == 0 ? 0 : used_ + kAlignment - 1; }

 private:
  std::byte* base_ = nullptr;
  int64_t used_ = 0;
};

}  // namespace tenon::detail
