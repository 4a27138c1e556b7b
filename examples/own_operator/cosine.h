#pragma once

#include <tenon/extension.h>

/// dst[r] = the cosine of the angle between row r of `a` and row r of `b`, for f32 or f64 matrices.
struct Cosine {
  double eps = 1e-8;  ///< The least that the product of the two lengths is taken to be.

  template <class T>
  struct Inputs {
    T a{}, b{};
  };
  template <class T>
  struct Outputs {
    T dst{};
  };
  static constexpr tenon::Signature signature{
      .name = "Cosine", .parameters = {"eps"}, .inputs = {"a", "b"}, .outputs = {"dst"}};

  static Outputs<tenon::TensorLayout> deduce(const Cosine& op,
                                             const Inputs<tenon::ConstTensorND>& in,
                                             const Outputs<tenon::LayoutHint>& hints);
  static void reference(const tenon::KernelCall<Cosine>& call);
};

/// Adds the fast kernel, and lets `create_operator` find "Cosine". Call it once.
void register_cosine();
