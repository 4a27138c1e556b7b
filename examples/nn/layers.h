#pragma once

#include "nn/context.h"

// A layer keeps what its backward pass needs, and lets go of it there. It may overwrite the
// gradient that it is given.

namespace nn {

struct Parameter {
  Tensor weight;  ///< In f32, for the optimiser.
  Tensor value;   ///< In the context's dtype. In f32, it is `weight`.
  Tensor grad;
};

/// A model's parameters, in the order in which they were made.
class Parameters {
 public:
  explicit Parameters(Context& its_context) : context(its_context) {}

  Parameter normal(const TensorLayout& layout, double deviation);
  Parameter constant(int64_t size, double value);

  Context& context;
  std::vector<Parameter> all;

 private:
  Parameter add(const Tensor& weight);
};

class Linear {
 public:
  Linear(Parameters& parameters, int64_t inputs, int64_t outputs, double deviation);
  /// Without a bias, on a weight of [outputs, inputs] that another layer shares.
  Linear(Context& context, Parameter weight) : context_(context), weight_(std::move(weight)) {}

  /// On [rows, inputs]. `residual` is added in the same call.
  Tensor forward(const Tensor& x, const Tensor& residual = {});
  Tensor backward(const Tensor& grad);

 private:
  Context& context_;
  Parameter weight_, bias_;
  Tensor x_;
};

class Norm {
 public:
  Norm(Parameters& parameters, int64_t width);

  Tensor forward(const Tensor& x);
  /// `bypass` is the gradient that reached x by other ways.
  Tensor backward(const Tensor& grad, const Tensor& bypass = {});

 private:
  Context& context_;
  Parameter weight_, bias_;
  Tensor x_, mean_, rstd_;
};

/// A square convolution, then BatchNorm with any residual and ReLU fused, on channels-last images.
class ConvNorm {
 public:
  struct Sizes {
    int64_t channels, filters, window, stride;
  };
  struct Gradients {
    Tensor x, residual;
  };

  ConvNorm(Parameters& parameters, Sizes sizes, bool relu);

  Tensor forward(const Tensor& x, bool training, const Tensor& residual = {});
  /// The gradient of x is added to `bypass`, if there is one, and is left out if it is not
  /// `wanted`.
  Gradients backward(const Tensor& grad, const Tensor& bypass = {}, bool wanted = true);

 private:
  Context& context_;
  Dims stride_, padding_;
  bool relu_, has_residual_ = false;
  Parameter filters_, weight_, bias_;
  Tensor running_mean_, running_var_;
  Tensor x_, convolved_, y_, mean_, rstd_;
};

/// The `sizes.blocks` equal blocks of a model.
template <class Block, class Sizes>
std::vector<Block> make_blocks(Parameters& parameters, const Sizes& sizes) {
  std::vector<Block> blocks;
  blocks.reserve(sizes.blocks);
  for (int64_t i = 0; i < sizes.blocks; ++i) blocks.emplace_back(parameters, sizes);
  return blocks;
}

/// [N, C, H, W], with C innermost in memory.
inline TensorLayout channels_last(const Shape& shape, DType dtype) {
  return TensorLayout({shape[0], shape[2], shape[3], shape[1]}, dtype).permute({0, 3, 1, 2});
}

}  // namespace nn
