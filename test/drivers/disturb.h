#pragma once

#include <optional>
#include <type_traits>

#include "tenon/checker.h"

// Random changes to a valid call, which often make it invalid.

namespace tenon::test {

/// Small, or near a power of two at which some arithmetic overflows. Never negative.
int64_t wild_extent(Generator& random);
/// The same of either sign, down to INT64_MIN.
int64_t wild_integer(Generator& random);
double wild_real(Generator& random);

/// Changes one of the layouts, or one extent wherever it occurs. Throws LayoutError if no layout
/// can hold the result.
void disturb(detail::Layouts& layouts, Generator& random);

/// The same shape and dtype on strides that may overlap, or reach across the address space.
TensorLayout with_wild_strides(const TensorLayout& layout, Generator& random);

/// Changes parameters, of any of the types that operators have.
class ParameterChange {
 public:
  explicit ParameterChange(Generator& random) : random_(random) {}

  /// Whether a real number was replaced. The result may then be arbitrarily ill-conditioned.
  bool changed_a_real() const { return changed_a_real_; }

  template <class Op>
  Op of_one_member(Op param) {
    constexpr size_t kCount = Op::signature.parameters.size();
    const auto chosen = static_cast<size_t>(random_.between(0, kCount - 1));
    detail::for_each_member<kCount>(param, [&](size_t i, auto& member) {
      if (i == chosen) this->change(member);
    });
    return param;
  }

 private:
  void change(bool& value) { value = !value; }
  void change(double& value);
  void change(Dims& values);
  void change(Axes& axes);
  void change(Scalar& value);

  template <class T>
  void change(T& value) {
    if constexpr (std::is_enum_v<T>) {
      value = static_cast<T>(random_.between(0, enum_names(value).size()));  // One is too many.
    } else {
      value = static_cast<T>(wild_integer(random_));
    }
  }

  template <class T>
  void change(std::optional<T>& value) {
    if (value && random_.chance(0.3)) return value.reset();
    change(value.emplace());
  }

  Generator& random_;
  bool changed_a_real_ = false;
};

}  // namespace tenon::test
