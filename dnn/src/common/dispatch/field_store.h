#pragma once

#include <memory>
#include <vector>

#include "tenon/detail/fields.h"

namespace tenon::detail {

/// Fields of tensors that the pipeline makes for one call. Only a list of several items allocates.
template <class Tensor>
class FieldStore {
 public:
  // Unlike a defaulted constructor, this leaves the unions as they are.
  FieldStore() {}  // NOLINT(modernize-use-equals-default)
  FieldStore(const FieldStore&) = delete;
  FieldStore& operator=(const FieldStore&) = delete;

  /// Tensors with these layouts, and null pointers.
  explicit FieldStore(Fields<TensorLayout> layouts) {
    for (const std::span<const TensorLayout> items : layouts)
      add(items.size(), [&](size_t i) { return Tensor(nullptr, items[i]); });
  }

  /// Appends a field whose items are `make(position)`, and returns them.
  template <class Make>
  std::span<Tensor> add(size_t count, const Make& make) {
    std::span<Tensor> items;
    if (count == 1) {
      items = {std::construct_at(&singles_[size_], make(0)), 1};
    } else if (count > 1) {
      std::vector<Tensor>& list = lists_.emplace_back();
      list.reserve(count);
      for (size_t i = 0; i < count; ++i) list.push_back(make(i));
      items = list;
    }
    add_borrowed(items);
    return items;
  }

  void add_borrowed(std::span<const Tensor> items) { std::construct_at(&fields_[size_++], items); }

  Fields<Tensor> fields() const { return {fields_, size_}; }

 private:
  union {
    Tensor singles_[kMaxFields];
  };
  OwnedFields<Tensor> lists_;
  union {
    std::span<const Tensor> fields_[kMaxFields];
  };
  size_t size_ = 0;
};

}  // namespace tenon::detail
