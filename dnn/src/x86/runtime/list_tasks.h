#pragma once

#include "common/dispatch/kernel.h"
#include "x86/runtime/parallel.h"

namespace tenon::detail::x86 {

/// Cuts the elements of a list of tensors, end to end, into tasks of one size.
class ListTasks {
 public:
  static constexpr int64_t kElements = 1 << 15;

  ListTasks(List<ConstTensorND> list, Arena& arena)
      : list_(list), ends_(arena.take<int64_t>(std::ssize(list))) {
    for (const ConstTensorND& item : list) {
      require(!__builtin_add_overflow(elements_, item.layout.numel(), &elements_),
              "the number of elements overflows 64 bits");
    }
  }

  int64_t count() const { return ceil_div(elements_, kElements); }

  /// Calls `body(task, item, first element, how many)` for each task's stretch of each tensor.
  void run(const Device& device, FunctionRef<void(int64_t, size_t, int64_t, int64_t)> body) const {
    int64_t total = 0;
    for (size_t i = 0; i < list_.size(); ++i) ends_[i] = total += list_[i].layout.numel();
    parallel_for(device, elements_, kElements, [&](int64_t begin, int64_t end) {
      size_t item = std::upper_bound(ends_, ends_ + list_.size(), begin) - ends_;
      for (int64_t at = begin, n = 0; at < end; at += n, ++item) {
        n = std::min(end, ends_[item]) - at;
        if (n > 0) body(begin / kElements, item, at - ends_[item] + list_[item].layout.numel(), n);
      }
    });
  }

 private:
  List<ConstTensorND> list_;
  int64_t* ends_;
  int64_t elements_ = 0;
};

}  // namespace tenon::detail::x86
