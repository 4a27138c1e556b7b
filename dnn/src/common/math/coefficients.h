#pragma once

#include "common/math/arithmetic.h"

namespace tenon::detail {

/// The numbers that every element of one optimiser step shares.
template <class W>
struct Coefficients {
  W grad_scale;
  W step_size;     ///< The learning rate; for AdamW, over 1 - beta1^t.
  W weight_decay;  ///< For AdamW, times the learning rate.
  W beta1, rest1;  ///< Each beta, and 1 - beta. Sgd's momentum is beta1.
  W beta2, rest2;
  W unbias;  ///< 1 / sqrt(1 - beta2^t)
  W eps;
  bool nesterov;

  /// Multiplies AdamW's learning rate.
  TENON_HOST_DEVICE void scale_rate(W factor) {
    step_size *= factor;
    weight_decay *= factor;
  }
};

}  // namespace tenon::detail
