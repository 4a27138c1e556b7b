#pragma once

#include "common/dispatch/kernel.h"
#include "x86/runtime/parallel.h"

// Parallel work on a list of tensors, as in an optimizer step. Their sizes differ widely, so a task
// for each tensor would be too small for some and too large for others. Instead, their elements are
// numbered as if the tensors lay end to end, and that range is cut into equal tasks. A task may
// cover many small tensors, or a piece of a large one.

namespace tenon::detail::x86 {

/// The tasks of one list. They do not depend on the number of threads.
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

  /// The tasks of the tensors from number `first` on: as many as have `most` elements, or else one.
  ListTasks batch(size_t first, int64_t most) const {
    ListTasks part = *this;
    size_t end = first;
    for (part.elements_ = 0;
         end < list_.size() && (end == first || list_[end].layout.numel() <= most - part.elements_);
         ++end)
      part.elements_ += list_[end].layout.numel();
    part.list_ = list_.subspan(first, end - first);
    return part;
  }

  List<ConstTensorND> list() const { return list_; }

  /// Calls `body(task, number of the tensor, first element, count)` for each stretch of a tensor
  /// that a task covers. Tasks run in parallel, and the stretches of one task run in order.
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
