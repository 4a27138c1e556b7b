#include "nn/resnet.h"

#include <utility>

namespace nn {

ResNet::ResNet(Parameters& parameters, const Sizes& sizes)
    : context_(parameters.context),
      pools_(sizes.shrinks_first),
      stem_(parameters, {sizes.channels, sizes.widths[0], pools_ ? 7 : 3, pools_ ? 2 : 1},
            /*relu=*/true),
      blocks_(make_blocks(parameters, sizes)),
      classifier_(parameters, sizes.widths.back(), sizes.classes, 0.01) {}

std::vector<ResNet::Block> ResNet::make_blocks(Parameters& parameters, const Sizes& sizes) {
  std::vector<Block> blocks;
  int64_t channels = sizes.widths[0];
  for (const int64_t width : sizes.widths) {
    for (int i = 0; i < sizes.blocks; ++i, channels = width) {
      const int64_t stride = channels == width ? 1 : 2;
      blocks.push_back({{parameters, {channels, width, 3, stride}, /*relu=*/true},
                        {parameters, {width, width, 3, 1}, /*relu=*/true},
                        {}});
      if (stride > 1)
        blocks.back().shortcut.emplace(parameters, ConvNorm::Sizes{channels, width, 1, stride},
                                       /*relu=*/false);
    }
  }
  return blocks;
}

Tensor ResNet::forward(const Tensor& images, bool training) {
  Tensor x = stem_.forward(images, training);
  if (pools_) {
    of_stem_ = x.layout;
    const Pooling pooling{.window = {3}, .stride = {2}, .padding = {1}};
    const auto [dst, index] = context_.handle.create_operator(pooling).deduce_layout(
        {x.layout}, {.index = {{DType::i32}}});
    const Tensor pooled = context_.empty(dst);
    pooled_from_ = context_.empty(*index);
    context_.run(pooling, {x}, {pooled, pooled_from_});
    x = pooled;
  }
  for (Block& block : blocks_) {
    const Tensor residual = block.shortcut ? block.shortcut->forward(x, training) : x;
    x = block.second.forward(block.first.forward(x, training), training, residual);
  }
  of_features_ = x.layout;
  return classifier_.forward(context_.apply(Reduce{Reduce::Mode::mean, {2, 3}}, {x}));
}

void ResNet::backward(Tensor grad) {
  const Tensor of_mean = classifier_.backward(grad);
  grad = context_.empty(of_features_);
  context_.run(PoolingBackward{Pooling::Mode::average},
               {of_mean.reshape(of_features_.shape().with(2, 1).with(3, 1))}, {grad});
  for (auto block = blocks_.rbegin(); block != blocks_.rend(); ++block) {
    auto [inner, bypass] = block->second.backward(std::exchange(grad, {}));
    if (block->shortcut) bypass = block->shortcut->backward(bypass).x;
    grad = block->first.backward(inner, bypass).x;
  }
  if (pools_) {
    const Tensor of_pooled = std::exchange(grad, context_.empty(of_stem_));
    context_.run(PoolingBackward{.window = {3}, .stride = {2}, .padding = {1}},
                 {of_pooled, std::exchange(pooled_from_, {})}, {grad});
  }
  stem_.backward(grad, {}, /*wanted=*/false);
}

}  // namespace nn
