#pragma once

#include "tenon/ops/elemwise.h"

// What is declared about each mode of Elemwise. A mode that is missing here, or from `enum_names`,
// or from `evaluate` in formulas-inl.h, does not compile.

namespace tenon::detail {

struct ModeTraits {
  /// The dtypes of the operands: all, all but boolean, or only floats.
  enum class Takes : uint8_t { any, numbers, floats };

  int arity = 0;
  Takes takes = Takes::any;
  bool gives_boolean = false;
  /// Whether its arithmetic takes longer than moving its operands through the cache does.
  bool is_costly = false;
};

constexpr ModeTraits traits_of(Elemwise::Mode mode) {
  using enum Elemwise::Mode;
  using Takes = ModeTraits::Takes;
  switch (mode) {
    case identity: return {.arity = 1, .takes = Takes::any};
    case min:
    case max: return {.arity = 2, .takes = Takes::any};
    case clamp:
    case where: return {.arity = 3, .takes = Takes::any};
    case logical_not: return {.arity = 1, .takes = Takes::any, .gives_boolean = true};
    case equal:
    case not_equal:
    case less:
    case less_equal:
    case greater:
    case greater_equal:
    case logical_and:
    case logical_or:
    case logical_xor: return {.arity = 2, .takes = Takes::any, .gives_boolean = true};
    case neg:
    case abs:
    case relu: return {.arity = 1, .takes = Takes::numbers};
    case add:
    case sub:
    case mul:
    case div: return {.arity = 2, .takes = Takes::numbers};
    case pow: return {.arity = 2, .takes = Takes::numbers, .is_costly = true};
    case fma: return {.arity = 3, .takes = Takes::numbers};
    case reciprocal: return {.arity = 1, .takes = Takes::floats};
    case sqrt:
    case rsqrt:
    case exp:
    case log:
    case sin:
    case cos:
    case erf:
    case tanh:
    case sigmoid:
    case gelu:
    case gelu_tanh:
    case silu: return {.arity = 1, .takes = Takes::floats, .is_costly = true};
    case leaky_relu:
    case relu_backward:
    case sigmoid_backward:
    case tanh_backward: return {.arity = 2, .takes = Takes::floats};
    case swiglu:
    case gelu_backward:
    case gelu_tanh_backward:
    case silu_backward: return {.arity = 2, .takes = Takes::floats, .is_costly = true};
    case leaky_relu_backward: return {.arity = 3, .takes = Takes::floats};
    case swiglu_backward: return {.arity = 3, .takes = Takes::floats, .is_costly = true};
  }
  return {};
}

constexpr int arity_of(Elemwise::Mode mode) { return traits_of(mode).arity; }
constexpr bool gives_boolean(Elemwise::Mode mode) { return traits_of(mode).gives_boolean; }
constexpr bool takes_boolean(Elemwise::Mode mode) {
  return traits_of(mode).takes == ModeTraits::Takes::any;
}
constexpr bool takes_integers(Elemwise::Mode mode) {
  return traits_of(mode).takes != ModeTraits::Takes::floats;
}

inline constexpr size_t kElemwiseModes = enum_names(Elemwise::Mode{}).size();
static_assert(arity_of(static_cast<Elemwise::Mode>(kElemwiseModes)) == 0 &&
                  !enum_names(Elemwise::Mode{}).back().empty(),
              "a mode of Elemwise has no name");

}  // namespace tenon::detail
