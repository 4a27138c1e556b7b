#pragma once

#include "nn/layers.h"

namespace nn {

class ResNet {
 public:
  struct Sizes {
    int64_t channels, classes;
    std::vector<int64_t> widths;  ///< Each stage after the first halves the image.
    int blocks;                   ///< In a stage.
    bool shrinks_first;  ///< To a quarter of the side, by a 7 x 7 convolution and a pooling.
  };

  ResNet(Parameters& parameters, const Sizes& sizes);

  /// From channels-last images to logits.
  Tensor forward(const Tensor& images, bool training);
  void backward(Tensor grad);

 private:
  struct Block {
    ConvNorm first, second;
    std::optional<ConvNorm> shortcut;
  };

  static std::vector<Block> make_blocks(Parameters& parameters, const Sizes& sizes);

  Context& context_;
  bool pools_;
  ConvNorm stem_;
  std::vector<Block> blocks_;
  Linear classifier_;
  TensorLayout of_stem_, of_features_;
  Tensor pooled_from_;
};

}  // namespace nn
