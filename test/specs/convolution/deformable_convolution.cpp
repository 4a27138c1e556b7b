#include "specs/terms.h"

namespace tenon::test::deformable_convolution {
namespace {

using Forward = DeformableConvolution;
using Backward = DeformableConvolutionBackward;

/// Its tensors are quarters, so the sums of a small one are exact in f32.
struct Layer {
  Shape src;
  int64_t filters;
  Dims window;
  int64_t groups = 1, offset_groups = 1;
  Dims stride = {1, 1}, padding = {1, 1, 1, 1}, dilation = {1, 1};
  bool has_mask = true;
  DTypes dtypes{};
  std::vector<double> odd_offsets{};

  Forward param() const { return {stride, padding, dilation}; }
  Shape weight() const { return {filters, src[1] / groups, window[0], window[1]}; }
  Shape mask() const { return dst().with(1, offset_groups * window[0] * window[1]); }
  Shape offset() const { return mask().with(1, 2 * mask()[1]); }

  Shape dst() const {
    Shape shape = {src[0], filters};
    for (int i = 0; i < 2; ++i) {
      const int64_t padded = padding[i] + src[2 + i] + padding[2 + i];
      shape.push_back((padded - (window[i] - 1) * dilation[i] - 1) / stride[i] + 1);
    }
    return shape;
  }

  std::string name() const {
    return to_string(src) + " by " + to_string(weight()) + " at " + to_string(offset());
  }
};

std::vector<Layer> layers() {
  const DTypes f32 = {DType::f32};
  return {
      {{0, 2, 3, 3}, 2, {3, 3}},
      {{1, 0, 3, 3}, 2, {3, 3}},
      {{1, 2, 3, 3}, 0, {3, 3}},
      {{2, 16, 4, 3}, 5, {3, 3}, 1, 2},
      {{1, 6, 4, 5}, 4, {2, 3}, 2, 3},
      {{2, 4, 5, 4}, 4, {3, 3}, 4},
      {.src = {1, 3, 4, 4}, .filters = 2, .window = {2, 2}, .odd_offsets = {kInf, -3e38, 0x1p31}},
      {.src = {1, 2, 3, 4}, .filters = 2, .window = {2, 1}, .odd_offsets = {kNaN}},
      // More than one slab of channels.
      {.src = {1, 260, 2, 1}, .filters = 1, .window = {1, 2}, .dtypes = f32}};
}

Layer random_layer(Generator& random) {
  const auto pair = [&](int64_t lowest, int64_t highest) {
    return Dims{random.between(lowest, highest), random.between(lowest, highest)};
  };
  const int64_t groups = random.between(1, 2);
  const int64_t offset_groups = one_of<int64_t>(random, {1, 1, 2, 3});
  Layer layer{{random.between(1, 2), groups * offset_groups * random.between(1, 2)},
              groups * random.between(1, 2),
              pair(1, 2),
              groups,
              offset_groups,
              pair(1, 2),
              pair(0, 1).append(pair(0, 1)),
              pair(1, 2),
              random.chance(0.6)};
  layer.src.append(pair(3, 4));
  return layer;
}

Case<Forward> forward(const Layer& layer) {
  const bool is_wide = layer.src[3] % 2 == 0;
  Case<Forward> made{
      layer.name(),
      layer.param(),
      {terms(layer.src), wide_if(is_wide, sprinkled(terms(layer.offset()), layer.odd_offsets)),
       terms(layer.weight())},
      layer.dtypes};
  if (layer.has_mask) made.inputs.mask = wide_if(layer.src[2] % 2 == 0, terms(layer.mask()));
  if (layer.filters != 1) made.inputs.bias = wide_if(is_wide, terms({layer.filters}));
  return made;
}

Backward backward_of(const Forward& op) { return {op.stride, op.padding, op.dilation}; }

const HintsOf<Backward> kAll = {LayoutHint{}, LayoutHint{}, LayoutHint{}, LayoutHint{},
                                LayoutHint{}};

Case<Backward> backward(const Layer& layer) {
  const InputsOf<Forward, Input> in = forward(layer).inputs;
  Case<Backward> made{layer.name(),
                      backward_of(layer.param()),
                      {terms(layer.dst()), in.src, in.offset, in.weight, in.mask},
                      layer.dtypes,
                      std::nullopt,
                      kAll};
  if (!layer.has_mask) made.hints.grad_mask.reset();
  return made;
}

Case<Backward> random_backward(Generator& random) {
  Case<Backward> made = backward(random_layer(random));
  HintsOf<Backward>& hints = made.hints;
  for (std::optional<LayoutHint>* const hint :
       {&hints.grad_src, &hints.grad_offset, &hints.grad_weight, &hints.grad_mask,
        &hints.grad_bias}) {
    if (random.chance(0.35)) hint->reset();
  }
  return made;
}

template <class Op>
std::vector<Case<Op>> cases(Case<Op> (*make)(const Layer&)) {
  std::vector<Case<Op>> all;
  for (const Layer& layer : layers()) all.push_back(make(layer));
  return all;
}

void no_offsets_give_a_convolution(const Handle& handle, Generator& random) {
  const Layer layer = random_layer(random);
  const HostTensor src = terms(layer.src)(DType::f32, random);
  const HostTensor weight = terms(layer.weight())(DType::f32, random);
  const Convolution plain{layer.stride, layer.padding, layer.dilation, layer.groups};
  expect_same("dst", run(handle, layer.param(), {src, filled(layer.offset(), 0), weight}).dst,
              run(handle, plain, {src, weight}).dst, kEqual);
}

void all_gradients(const Handle& handle, Generator& random) {
  const Layer layer{{1, 2, 2, 3},         2,      {1, 2},      random.between(1, 2),
                    random.between(1, 2), {2, 2}, {0, 1, 0, 0}};
  HostTensor src = sample(layer.src, random);
  HostTensor offset = sample(layer.offset(), random);
  HostTensor weight = sample(layer.weight(), random);
  HostTensor mask = sample(layer.mask(), random);
  HostTensor bias = sample({layer.filters}, random);
  using Grads = OutputsOf<Backward, HostTensor>;
  for (const auto& input : {std::pair{&src, &Grads::grad_src},
                            {&offset, &Grads::grad_offset},
                            {&weight, &Grads::grad_weight},
                            {&mask, &Grads::grad_mask},
                            {&bias, &Grads::grad_bias}}) {
    check_gradient_by(
        *input.first,
        [&] {
          return run(handle, layer.param(), {src, offset, weight, mask, bias}).dst;
        },
        [&](const HostTensor& grad) {
          const Grads grads =
              run(handle, backward_of(layer.param()), {grad, src, offset, weight, mask}, kAll);
          return (grads.*input.second).value();
        },
        random);
  }
}

// One window of two taps. The first moves half a pixel down, and the second half a pixel right.
const HostTensor kImage = f32({1, 1, 2, 2}, {1, 2, 4, 8});
const HostTensor kOffset = f32({1, 4, 1, 1}, {0.5, 0, 0, 0.5});
const HostTensor kWeight = f32({1, 1, 1, 2}, {1, 10});
const HostTensor kMask = f32({1, 2, 1, 1}, {2, 3});
const Forward kOneWindow{.stride = {2}};

const bool kForward = register_spec<Forward>({
    .dtypes = kFloats,
    .tolerance = rounded_once(1),
    .cases = cases(forward),
    .generate = [](Generator& random) { return forward(random_layer(random)); },
    .answers =
        {{"y comes before x", kOneWindow, {kImage, kOffset, kWeight}, {f32({1, 1, 1, 1}, {12.5})}},
         {"a mask and a bias",
          kOneWindow,
          {kImage, kOffset, kWeight, kMask, f32({1}, {100})},
          {f32({1, 1, 1, 1}, {135})}},
         {"far offsets",
          kOneWindow,
          {kImage, f32({1, 4, 1, 1}, {kInf, 0, 0, -3e38}), kWeight},
          {f32({1, 1, 1, 1}, {0})}}},
    .layout_errors =
        {{kOneWindow,
          {kImage, kMask, kWeight},
          "offset f32[1,2,1,1] must have a multiple of 4 channels, two for each tap of weight "
          "f32[1,1,1,2]"},
         {kOneWindow,
          {kImage, zeros({1, 8, 1, 1}), kWeight},
          "the 2 groups of offset f32[1,8,1,1] do not divide the channels of src f32[1,1,2,2]"},
         {{}, {kImage, kOffset, kWeight}, "offset f32[1,4,1,1] must be f32[1,4,2,1]"},
         {kOneWindow,
          {kImage, kOffset, kWeight, kOffset},
          "mask f32[1,4,1,1] must be f32[1,2,1,1]"}},
    .laws = {{"no offsets give a convolution", no_offsets_give_a_convolution}},
    .images = true,
});

const bool kBackward = register_spec<Backward>({
    .dtypes = kFloats,
    .tolerance = rounded_once(1, 4),
    .cases = cases(backward),
    .generate = random_backward,
    .answers = {{"one window",
                 backward_of(kOneWindow),
                 {f32({1, 1, 1, 1}, {1}), kImage, kOffset, kWeight, kMask},
                 {f32({1, 1, 2, 2}, {1, 15, 1, 0}), f32({1, 4, 1, 1}, {6, 5, 90, -60}),
                  f32({1, 1, 1, 2}, {5, 3}), f32({1, 2, 1, 1}, {2.5, 10}), f32({1}, {1})},
                 kAll}},
    .layout_errors = {{backward_of(kOneWindow),
                       {kImage, kImage, kOffset, kWeight},
                       "grad_dst f32[1,1,2,2] must be f32[1,1,1,1]"}},
    .gradients = {{"for all five inputs", all_gradients}},
    .images = true,
});

}  // namespace
}  // namespace tenon::test::deformable_convolution
