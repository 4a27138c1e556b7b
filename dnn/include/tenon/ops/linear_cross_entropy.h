#pragma once

#include "tenon/ops/cross_entropy.h"

namespace tenon {

/// CrossEntropy of the logits `src` times the transpose of `weight`: the last layer of a language
/// model, with its loss. It works on a chunk of rows at a time, so the logits are never whole in
/// memory.
///
///     src     [rows, dim]
///     weight  [classes, dim]
///     labels  [rows], as i32 or i64
///
/// The parameters, `loss` and `grad_loss` are as for CrossEntropy. Hints ask for the gradients,
/// which come from the same pass. Beside 16-bit data, a hint can make `grad_weight` f32; otherwise
/// it is summed in a workspace of f32. The logits are f32 too, and their gradient is rounded to the
/// dtype of src, so f16 needs a loss scale. A NaN or an infinity in a row that is ignored may reach
/// `grad_weight`.
struct TENON_API LinearCrossEntropy {
  int64_t ignore_index = -100;
  double label_smoothing = 0;
  LossReduction reduction = LossReduction::mean;

  template <class T>
  struct Inputs {
    T src{}, weight{}, labels{};
    std::optional<T> grad_loss{};
  };
  template <class T>
  struct Outputs {
    T loss{};
    std::optional<T> grad_src{}, grad_weight{};
  };
  static constexpr Signature signature{
      .name = "LinearCrossEntropy",
      .parameters = {"ignore_index", "label_smoothing", "reduction"},
      .inputs = {"src", "weight", "labels", "grad_loss"},
      .outputs = {"loss", "grad_src", "grad_weight"},
      .backward = {"LinearCrossEntropy"},
      .family = "loss"};
};

}  // namespace tenon
