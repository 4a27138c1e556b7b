#pragma once

#include "tenon/operator.h"

// These draw from Philox4x32-10. Its key is `seed`, and its counter is the 64-bit number of a block
// and then `offset`: an i64 scalar, 0 if left out. So each offset has a stream of its own, and
// adding 1 to it gives fresh numbers. Elements take their bits in row-major order, in any layout,
// so other layouts are repacked.
//
// Give each layer its own seed, and all of them the step as their offset. Masks are the same on
// every backend. The numbers are not PyTorch's.

namespace tenon {

/// dst = random numbers, each from one 32-bit word, in f64 too.
///
/// A hint gives the shape, by default a scalar, and a float dtype, by default f32.
struct TENON_API Random {
  enum class Distribution : uint8_t {
    uniform,  ///< In [low, high). The same bits on every backend.
    normal,   ///< By the Box-Muller transform. Backends agree to rounding.
    bits,     ///< The words themselves, as i32.
  };

  Distribution distribution = Distribution::uniform;
  uint64_t seed = 0;
  double low = 0, high = 1;
  double mean = 0, std = 1;

  template <class T>
  struct Inputs {
    std::optional<T> offset{};
  };
  template <class T>
  struct Outputs {
    T dst{};
  };
  static constexpr Signature signature{
      .name = "Random",
      .parameters = {"distribution", "seed", "low", "high", "mean", "std"},
      .inputs = {"offset"},
      .outputs = {"dst"},
      .family = "random"};
};

constexpr std::array<std::string_view, 3> enum_names(Random::Distribution /*tag*/) {
  return {"uniform", "normal", "bits"};
}

/// dst = src * 0 with `probability`, and src / (1 - probability) otherwise.
///
/// An element draws 16 bits, the low half of a word first, so the chance is `probability` to the
/// nearest 2^-16. `dst` may be `src`.
struct TENON_API Dropout {
  double probability = 0.5;
  uint64_t seed = 0;

  template <class T>
  struct Inputs {
    T src{};
    std::optional<T> offset{};
  };
  template <class T>
  struct Outputs {
    T dst{};
  };
  static constexpr Signature signature{.name = "Dropout",
                                       .parameters = {"probability", "seed"},
                                       .inputs = {"src", "offset"},
                                       .outputs = {"dst"},
                                       .in_place = {"src"},
                                       .backward = {"DropoutBackward"},
                                       .family = "random"};
};

/// Makes the mask again from the same parameters and offset. `grad_src` may be `grad_dst`.
struct TENON_API DropoutBackward {
  double probability = 0.5;
  uint64_t seed = 0;

  template <class T>
  struct Inputs {
    T grad_dst{};
    std::optional<T> offset{};
  };
  template <class T>
  struct Outputs {
    T grad_src{};
  };
  static constexpr Signature signature{.name = "DropoutBackward",
                                       .parameters = {"probability", "seed"},
                                       .inputs = {"grad_dst", "offset"},
                                       .outputs = {"grad_src"},
                                       .in_place = {"grad_dst"},
                                       .family = "random"};
};

}  // namespace tenon
