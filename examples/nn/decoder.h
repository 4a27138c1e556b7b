#pragma once

#include "nn/experts.h"

namespace nn {

/// A decoder with rotary embeddings, grouped heads, a sliding window and experts. Its activations
/// are [tokens, width], where the tokens may be several documents, packed end to end.
class Decoder {
 public:
  struct Sizes {
    int64_t vocabulary, positions, window, width, heads, kv_heads, hidden, experts, blocks;
  };

  /// Each is i32. `positions` counts from the start of each token's document.
  struct Batch {
    Tensor tokens, positions, offsets;
  };

  Decoder(Parameters& parameters, const Sizes& sizes);

  /// Writes the loss and every gradient.
  void differentiate(const Batch& batch, const Tensor& labels, const Tensor& loss);

  /// The logits of the token that follows one more token of a single document. `token`, `position`
  /// and `length`, which is one more than that, are each [1]. Keys and values stay in a cache.
  Tensor next_logits(const Tensor& token, const Tensor& position, const Tensor& length);

 private:
  /// Where the tokens of a call are. It has offsets in training, and a length with the cache.
  struct Placing {
    Tensor cos, sin, positions, offsets, length;
  };

  class Block {
   public:
    Block(Parameters& parameters, const Sizes& sizes);

    Tensor forward(const Tensor& x, const Placing& placing);
    Tensor backward(const Tensor& grad, const Placing& placing);

   private:
    /// Some of the heads that lie side by side in each row, as [1, heads, tokens, dim].
    TensorND heads(const Tensor& rows, int64_t first, int64_t count) const;
    TensorND queries(const Tensor& rows) const { return heads(rows, 0, sizes_.heads); }
    TensorND keys(const Tensor& rows) const { return heads(rows, sizes_.heads, sizes_.kv_heads); }
    TensorND values(const Tensor& rows) const {
      return heads(rows, sizes_.heads + sizes_.kv_heads, sizes_.kv_heads);
    }
    /// Turns the queries and the keys in one call, in place.
    void rotate(const Tensor& qkv, const Placing& placing, bool inverse);

    Context& context_;
    Sizes sizes_;
    Norm first_norm_;
    Linear to_qkv_, from_heads_;
    Norm second_norm_;
    Experts experts_;
    Tensor qkv_, attended_, lse_;
    Tensor cache_;  // The `qkv_` of every position so far.
  };

  Tensor features(const Tensor& tokens, const Placing& placing);

  Context& context_;
  Parameter words_;
  std::vector<Block> blocks_;
  Norm last_norm_;
  Tensor cos_, sin_;
};

}  // namespace nn
