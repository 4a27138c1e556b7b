#pragma once

#include <array>
#include <initializer_list>
#include <optional>
#include <span>
#include <string_view>
#include <type_traits>
#include <vector>

#include "tenon/tensor.h"

// The vocabulary in which ops/*.h declare operators.

namespace tenon {

/// A short constant list of names.
class Names {
 public:
  constexpr Names() = default;
  constexpr Names(std::initializer_list<const char*> names) {
    for (const char* name : names) names_.at(size_++) = name;
  }

  constexpr size_t size() const { return size_; }
  constexpr const char* operator[](size_t i) const { return names_[i]; }

  /// The position of `name`, or size().
  constexpr size_t find(std::string_view name) const {
    size_t i = 0;
    while (i < size_ && name != names_[i]) ++i;
    return i;
  }
  constexpr bool contains(std::string_view name) const { return find(name) < size_; }

 private:
  std::array<const char*, 12> names_{};
  size_t size_ = 0;
};

/// The names of an operator and of its fields, in the order of their declaration.
struct Signature {
  const char* name = "";
  Names parameters{};
  Names inputs{};
  Names outputs{};
  /// For each leading output, the input that it may replace in place, or "".
  Names in_place{};

  /// The position among the inputs of the in-place partner of an output.
  constexpr std::optional<size_t> partner_of(size_t output) const {
    if (output >= in_place.size() || !inputs.contains(in_place[output])) return std::nullopt;
    return inputs.find(in_place[output]);
  }
};

/// What `deduce_layout` cannot tell from the inputs about one output. For an optional output,
/// giving a hint at all, even an empty one, asks for it. A hint that cannot be met is an error.
struct LayoutHint {
  std::optional<DType> dtype{};
  std::optional<Shape> shape{};
};

/// A field that holds any number of tensors. Tensors are borrowed, so that a call allocates
/// nothing; layouts and hints are owned, so that `deduce_layout` can return them.
template <class T>
using List = std::conditional_t<std::is_same_v<T, TensorND> || std::is_same_v<T, ConstTensorND>,
                                std::span<const T>, std::vector<T>>;

template <class Op, class T = ConstTensorND>
using InputsOf = typename Op::template Inputs<T>;
template <class Op, class T = TensorND>
using OutputsOf = typename Op::template Outputs<T>;
template <class Op>
using HintsOf = OutputsOf<Op, LayoutHint>;

/// Whether the size of an operator's outputs depends on its data.
template <class Op>
inline constexpr bool has_dynamic_outputs = Op::signature.parameters.contains("capacity");

}  // namespace tenon
