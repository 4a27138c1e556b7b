#pragma once

#include <type_traits>

#include "common/math/arithmetic.h"
#include "tenon/ops/elemwise.h"

// What is declared about each mode of Elemwise. A mode that is missing here, or from `enum_names`,
// or from the formulas of its kind (see mode_formulas-inl.h), does not compile.

namespace tenon::detail {

/// A mode's kind says which dtypes it takes, and which table has its formula.
enum class ModeKind : uint8_t {
  choice,      ///< Of any dtype. It gives one of its operands.
  test,        ///< Of any dtype. It gives boolean.
  arithmetic,  ///< Of integers and floats.
  rounding,    ///< Of floats, and of integers, which stay as they are.
  bitwise,     ///< Of integers and boolean.
  shift,       ///< Of integers.
  function,    ///< Of floats, as are the next two.
  activation,
  gradient,
};

/// Each field is a byte, so that it is built in a register. A call asks for it a dozen times.
struct ModeTraits {
  ModeKind kind{};
  uint8_t arity = 0;
  /// Whether its arithmetic takes longer than moving its operands through the cache does.
  bool is_costly = false;
  /// Whether its last operand may be left out, and is then 1.
  bool has_default = false;
};

constexpr ModeTraits traits_of(Elemwise::Mode mode) {
  using enum Elemwise::Mode;
  using enum ModeKind;
  constexpr bool kCostly = true, kHasDefault = true;
  // clang-format off
  switch (mode) {
    case identity: return {choice, 1};
    case min: case max: return {choice, 2};
    case clamp: case where: return {choice, 3};

    case logical_not: case isnan: case isinf: return {test, 1};
    case equal: case not_equal: case less: case less_equal: case greater: case greater_equal:
    case logical_and: case logical_or: case logical_xor: return {test, 2};

    case neg: case abs: case relu: case sign: return {arithmetic, 1};
    case add: case sub: case mul: case div: return {arithmetic, 2};
    case pow: case floor_div: case remainder: case fmod: return {arithmetic, 2, kCostly};
    case fma: return {arithmetic, 3};
    case floor: case ceil: case round: case round_away: case trunc: return {rounding, 1};

    case bitwise_not: return {bitwise, 1};
    case bitwise_and: case bitwise_or: case bitwise_xor: return {bitwise, 2};
    case shift_left: case shift_right: return {shift, 2};

    case reciprocal: return {function, 1};
    case copysign: return {function, 2};
    case lerp: return {function, 3};
    case sqrt: case rsqrt: case exp: case expm1: case exp2: case log: case log1p: case log2:
    case log10: case sin: case cos: case tan: case asin: case acos: case atan: case sinh: case cosh:
    case tanh: case asinh: case acosh: case atanh: case erf: case erfc: case erfinv:
    case erfcinv: return {function, 1, kCostly};
    case atan2: case logaddexp: return {function, 2, kCostly};

    case hardswish: case hardsigmoid: case hardtanh: case relu6: return {activation, 1};
    case leaky_relu: return {activation, 2};
    case sigmoid: case logsigmoid: case gelu: case gelu_tanh: case silu:
    case mish: return {activation, 1, kCostly};
    case swiglu: case geglu: return {activation, 2, kCostly};
    case softplus: case elu: return {activation, 2, kCostly, kHasDefault};

    case relu_backward: case sigmoid_backward: case tanh_backward: case hardswish_backward:
    case hardsigmoid_backward: case hardtanh_backward: case relu6_backward: return {gradient, 2};
    case leaky_relu_backward: return {gradient, 3};
    case logsigmoid_backward: case gelu_backward: case gelu_tanh_backward: case silu_backward:
    case mish_backward: return {gradient, 2, kCostly};
    case swiglu_backward: case geglu_backward: return {gradient, 3, kCostly};
    case softplus_backward: case elu_backward: return {gradient, 3, kCostly, kHasDefault};
  }
  // clang-format on
  return {};
}

constexpr ModeKind kind_of(Elemwise::Mode mode) { return traits_of(mode).kind; }
constexpr int arity_of(Elemwise::Mode mode) { return traits_of(mode).arity; }
constexpr bool gives_boolean(Elemwise::Mode mode) { return kind_of(mode) == ModeKind::test; }
constexpr bool takes_boolean(Elemwise::Mode mode) {
  return kind_of(mode) <= ModeKind::test || kind_of(mode) == ModeKind::bitwise;
}
constexpr bool takes_integers(Elemwise::Mode mode) { return kind_of(mode) < ModeKind::function; }
constexpr bool takes_floats(Elemwise::Mode mode) {
  return kind_of(mode) != ModeKind::bitwise && kind_of(mode) != ModeKind::shift;
}
constexpr bool takes(Elemwise::Mode mode, DType dtype) {
  if (dtype == DType::boolean) return takes_boolean(mode);
  return is_float(dtype) ? takes_floats(mode) : takes_integers(mode);
}

/// Whether the engines compute a mode in the type W. The rounding of integers reaches them as a
/// copy.
template <class W>
constexpr bool is_computed_in(Elemwise::Mode mode) {
  return std::is_integral_v<W> ? takes_integers(mode) && kind_of(mode) != ModeKind::rounding
                               : takes_floats(mode);
}

inline constexpr size_t kElemwiseModes = enum_names(Elemwise::Mode{}).size();
static_assert(arity_of(static_cast<Elemwise::Mode>(kElemwiseModes)) == 0 &&
                  !enum_names(Elemwise::Mode{}).back().empty(),
              "a mode of Elemwise has no name");

/// Calls `f(known)`, where the type of `known` has `mode` as its constant `value`. The search is
/// binary, so a GPU's thread gets there in seven branches.
template <size_t kFirst = 0, size_t kEnd = kElemwiseModes, class F>
[[gnu::always_inline]] TENON_HOST_DEVICE inline void visit_mode(Elemwise::Mode mode, const F& f) {
  constexpr size_t kMiddle = (kFirst + kEnd) / 2;
  if constexpr (kMiddle == kFirst) {
    f(std::integral_constant<Elemwise::Mode, static_cast<Elemwise::Mode>(kFirst)>());
  } else if (static_cast<size_t>(mode) < kMiddle) {
    visit_mode<kFirst, kMiddle>(mode, f);
  } else {
    visit_mode<kMiddle, kEnd>(mode, f);
  }
}

}  // namespace tenon::detail
