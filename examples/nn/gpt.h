#pragma once

#include "nn/layers.h"

namespace nn {

/// GPT-2, without dropout.
class Gpt {
 public:
  struct Sizes {
    int64_t vocabulary, positions, width, heads, blocks;
  };

  Gpt(Parameters& parameters, const Sizes& sizes);

  /// From tokens [batch, time] to logits [batch * time, vocabulary].
  Tensor forward(const Tensor& tokens);
  void backward(Tensor grad);

 private:
  /// Its activations are [batch * time, width].
  class Block {
   public:
    Block(Parameters& parameters, const Sizes& sizes);

    Tensor forward(const Tensor& x, int64_t batch);
    Tensor backward(const Tensor& grad, int64_t batch);

   private:
    /// Of the `parts` that lie side by side in each row, one as [batch, heads, time, dim].
    TensorND heads(const Tensor& rows, int64_t batch, int64_t part = 0, int64_t parts = 1) const;

    Context& context_;
    int64_t heads_;
    Norm first_norm_;
    Linear to_qkv_, from_heads_;
    Norm second_norm_;
    Linear up_, down_;
    Tensor qkv_, attended_, lse_, hidden_;
  };

  Context& context_;
  Parameter words_, positions_;
  std::vector<Block> blocks_;
  Norm last_norm_;
  Linear head_;
  Tensor tokens_;
};

}  // namespace nn
