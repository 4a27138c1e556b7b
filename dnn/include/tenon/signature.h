#pragma once

#include <array>
#include <initializer_list>
#include <optional>
#include <span>
#include <string_view>
#include <type_traits>
#include <vector>

#include "tenon/detail/tie.h"
#include "tenon/tensor.h"

// The vocabulary in which ops/*.h declare operators.

namespace tenon {

/// A constant list of at most kMaxFields names.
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
  std::array<const char*, kMaxFields> names_{};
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
  /// If the size of the outputs depends on the data, the parameter that bounds it, which is a
  /// `std::optional<int64_t>`. Otherwise "".
  const char* capacity = "";
  /// The operators that compute its gradients.
  Names backward{};
  /// The group under which the manual lists it, such as "indexing".
  const char* family = "";
  /// Whether an output that has a partner may just as well replace any other input. That is safe if
  /// each of its elements depends only on the inputs' elements at the same position.
  bool replaces_any_input = false;

  /// The position among the inputs of the in-place partner of an output.
  constexpr std::optional<size_t> partner_of(size_t output) const {
    if (output >= in_place.size() || !inputs.contains(in_place[output])) return std::nullopt;
    return inputs.find(in_place[output]);
  }

  constexpr bool may_replace(size_t output, size_t input) const {
    const std::optional<size_t> partner = partner_of(output);
    return partner && (replaces_any_input || *partner == input);
  }
};

/// What `deduce_layout` cannot tell from the inputs about one output. A hint that cannot be met is
/// an error. Any hint asks for an optional output, even `LayoutHint{}`. Spell the type out there:
/// a bare `{}` is an empty `std::optional`, which asks for nothing.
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
inline constexpr bool has_dynamic_outputs = *Op::signature.capacity != '\0';

}  // namespace tenon
