#pragma once

#include "tenon/operator.h"

namespace tenon {

/// dst = activation(a b + bias + addend), for floats a [..., M, K] and b [..., K, N].
///
/// The leading axes broadcast, and a transpose is a view. `bias` is [N]. `addend` is like `dst`,
/// which may replace it. With K = 0 the product is 0.
///
/// Beside 16-bit factors, `bias` may be f32, and so may `dst`, by a hint or by `addend`. The
/// result is rounded once, after the activation. The gradients are two more products.
struct TENON_API MatrixMul {
  enum class Activation : uint8_t { none, relu, gelu, gelu_tanh };

  Activation activation = Activation::none;

  template <class T>
  struct Inputs {
    T a{}, b{};
    std::optional<T> bias{}, addend{};
  };
  template <class T>
  struct Outputs {
    T dst{};
  };
  static constexpr Signature signature{.name = "MatrixMul",
                                       .parameters = {"activation"},
                                       .inputs = {"a", "b", "bias", "addend"},
                                       .outputs = {"dst"},
                                       .in_place = {"addend"},
                                       .backward = {"MatrixMul"},
                                       .family = "matmul"};
};

constexpr std::array<std::string_view, 4> enum_names(MatrixMul::Activation /*tag*/) {
  return {"none", "relu", "gelu", "gelu_tanh"};
}

}  // namespace tenon
