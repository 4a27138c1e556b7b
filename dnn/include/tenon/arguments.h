#pragma once

#include <concepts>
#include <initializer_list>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "tenon/detail/fields.h"

// The tensors of a call, by their positions in the operator's Schema. T is ConstTensorND, TensorND,
// TensorLayout or LayoutHint.

namespace tenon {

/// What one input or output holds: nothing, one T, or a list of them. It owns a copy of each.
template <class T>
class TensorArgument {
 public:
  TensorArgument() = default;
  TensorArgument(std::nullopt_t /*none*/) {}
  TensorArgument(const T& one) : one_(one) {}
  /// An input may be a TensorND.
  TensorArgument(const TensorND& one) requires std::same_as<T, ConstTensorND> : one_(one) {}
  TensorArgument(const std::optional<T>& one) : one_(one) {}
  TensorArgument(std::initializer_list<T> list) : list_(list) {}
  TensorArgument(const std::vector<T>& list) : list_(list) {}
  TensorArgument(std::span<const T> list) {
    if (list.size() == 1) {
      one_ = list[0];
    } else {
      list_.assign(list.begin(), list.end());
    }
  }

  std::span<const T> items() const { return one_ ? std::span(&*one_, 1) : std::span(list_); }
  size_t size() const { return items().size(); }
  bool empty() const { return items().empty(); }
  const T* begin() const { return items().data(); }
  const T* end() const { return begin() + size(); }
  const T& operator[](size_t i) const { return items()[i]; }

  /// The one item. These throw LayoutError if there is none, or several.
  const T& operator*() const {
    if (size() != 1) throw LayoutError("this argument does not hold exactly one tensor");
    return items()[0];
  }
  const T* operator->() const { return &**this; }
  operator const T&() const { return **this; }

 private:
  std::optional<T> one_;
  std::vector<T> list_;
};

/// The inputs, or the outputs, of a call. Any at the end that are optional may be left out.
///
///   {src, index}                 two tensors
///   {src, std::nullopt, bias}    one is left out
///   {{a, b, c}}                  one list
///
/// It also converts from a container of tensors, of optional ones, of TensorArguments, or of
/// vectors or spans of tensors. Like a span it only borrows them, so use it for parameters alone.
template <class T>
class TensorArguments {
 public:
  // Unlike a defaulted constructor, this leaves the union as it is.
  TensorArguments() {}  // NOLINT(modernize-use-equals-default)
  TensorArguments(std::initializer_list<TensorArgument<T>> arguments) {
    for (const TensorArgument<T>& argument : arguments) add(argument.items());
  }

  template <class Range, class Element = typename Range::value_type>
  requires std::convertible_to<Element, T> || std::same_as<Element, std::optional<T>> ||
      std::convertible_to<const Element&, std::span<const T>>
      TensorArguments(const Range& range) {
    if constexpr (std::same_as<T, ConstTensorND> && std::derived_from<Element, TensorND>) {
      converted_.assign(range.begin(), range.end());
      for (const T& tensor : converted_) add({&tensor, 1});
    } else {
      for (const Element& element : range) add(detail::items_of<T>(element));
    }
  }

  TensorArguments(const TensorArguments&) = delete;
  TensorArguments& operator=(const TensorArguments&) = delete;

  size_t size() const { return size_; }
  /// The items of argument i, which are none from `size()` on.
  std::span<const T> operator[](size_t i) const {
    return i < size_ ? fields_[i] : std::span<const T>();
  }
  const std::span<const T>* begin() const { return fields_; }
  const std::span<const T>* end() const { return fields_ + size_; }

 private:
  void add(std::span<const T> items) {
    if (size_ == kMaxFields) throw LayoutError("no operator takes so many arguments");
    std::construct_at(&fields_[size_++], items);
  }

  union {
    std::span<const T> fields_[kMaxFields];  // Clearing it would be a tenth of a small call.
  };
  size_t size_ = 0;
  std::vector<T> converted_;
};

}  // namespace tenon
