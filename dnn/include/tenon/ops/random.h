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

/// dst = random numbers from a distribution, which reads only the parameters that it names. All but
/// `normal` give the same bits on every backend. Floats are made from 32-bit words, in f64 too.
///
/// `probabilities`, `rates`, `alphas` and `betas` give each element its own value of a parameter.
/// They are floats that broadcast to `dst`. A rate, an alpha or a beta must be from 1e-300 to
/// 1e300, though Poisson's rate may be 0. In a tensor, any other value gives NaN, or 0 in an
/// integer `dst`. A probability in a tensor is clamped, and NaN counts as 0.
///
/// A hint gives the shape, by default the one to which those tensors broadcast, and the dtype. That
/// is by default i64 for `integer`, and otherwise that of the first such tensor, or f32. It must be
/// a float unless the distribution says otherwise.
struct TENON_API Random {
  enum class Distribution : uint8_t {
    uniform,           ///< In [low, high).
    normal,            ///< With `mean` and `std`, by Box-Muller. Backends agree to rounding.
    bits,              ///< The words themselves, as i32.
    integer,           ///< In [low, high), without bias, in any integer dtype that holds them.
    bernoulli,         ///< 1 with `probability`, to the nearest 2^-31, or else 0. In any dtype.
    exponential,       ///< With the mean 1 / `rate`. Never 0.
    truncated_normal,  ///< The part of `normal` in [low, high]. A bound may be infinite.
    gamma,             ///< With the concentration `alpha`, and the mean `alpha / rate`. Never 0.
    beta,              ///< With the concentrations `alpha` and `beta`. Never 0 or 1.
    poisson,           ///< With the mean `rate`. Also as i32 or i64, which saturate.
  };

  Distribution distribution = Distribution::uniform;
  uint64_t seed = 0;
  double low = 0, high = 1;
  double mean = 0, std = 1;
  /// For `integer`, these take the place of `low` and of `high - 1`, which end at 2^53.
  std::optional<int64_t> lowest{}, highest{};
  double probability = 0.5;
  double rate = 1;
  double alpha = 1, beta = 1;

  template <class T>
  struct Inputs {
    std::optional<T> offset{};
    std::optional<T> probabilities{}, rates{}, alphas{}, betas{};
  };
  template <class T>
  struct Outputs {
    T dst{};
  };
  static constexpr Signature signature{
      .name = "Random",
      .parameters = {"distribution", "seed", "low", "high", "mean", "std", "lowest", "highest",
                     "probability", "rate", "alpha", "beta"},
      .inputs = {"offset", "probabilities", "rates", "alphas", "betas"},
      .outputs = {"dst"},
      .family = "random"};
};

constexpr std::array<std::string_view, 10> enum_names(Random::Distribution /*tag*/) {
  return {"uniform",     "normal",           "bits",  "integer", "bernoulli",
          "exponential", "truncated_normal", "gamma", "beta",    "poisson"};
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
