#pragma once

#include <ATen/core/IListRef.h>
#include <ATen/core/List.h>

#include <optional>

#include "result.h"
#include "tensors.h"

namespace tenon::shim {

/// The size of an argument: the elements of a tensor, or of all those in a list.
inline int64_t elements_of(const Tensor& x) { return x.defined() ? x.numel() : 0; }
inline int64_t elements_of(const std::optional<Tensor>& x) { return x ? elements_of(*x) : 0; }

template <class T>
concept TensorRange = std::same_as<T, at::TensorList> || std::same_as<T, at::ITensorListRef> ||
    std::same_as<T, c10::List<std::optional<Tensor>>>;

template <class T>
int64_t elements_of(const T& argument) {
  int64_t total = 0;
  if constexpr (std::same_as<T, c10::List<std::optional<Tensor>>>) {
    for (size_t i = 0; i < argument.size(); ++i) total += elements_of(argument.get(i));
  } else if constexpr (TensorRange<T>) {
    for (const Tensor& x : argument) total += elements_of(x);
  }
  return total;
}

/// Looks at each argument of a call for what no route takes, so that routes need not.
class Survey {
 public:
  void add(const Tensor& x);
  void add(const std::optional<Tensor>& x) {
    if (x) add(*x);
  }
  void add(const at::Scalar& value) {
    if (value.isComplex()) objection_ = Decline::dtype;
  }
  template <class T>
  void add(const T& argument) {
    if constexpr (std::same_as<T, c10::List<std::optional<Tensor>>>) {
      for (size_t i = 0; i < argument.size(); ++i) add(argument.get(i));
    } else if constexpr (TensorRange<T> || std::same_as<T, at::ArrayRef<at::Scalar>>) {
      for (const auto& item : argument) add(item);
    }
  }

  std::optional<Decline> objection() const { return objection_; }
  at::Device device() const { return device_.value_or(at::kCPU); }
  /// Whether the first tensor is of a 16-bit dtype.
  bool is_16_bit() const { return first_element_size_ == 2; }

 private:
  std::optional<Decline> objection_;
  std::optional<at::Device> device_;
  int64_t first_element_size_ = 0;
};

}  // namespace tenon::shim
