#include "specs/terms.h"

namespace tenon::test::convolution {
namespace {

using Data = ConvolutionBackwardData;
using Filter = ConvolutionBackwardFilter;

struct Layer {
  Convolution param;
  Shape src, weight;
  unsigned extras = 0;
  DTypes dtypes{};

  std::string name() const {
    return to_string(param) + " of " + to_string(src) + " by " + to_string(weight) + ", extras " +
           std::to_string(extras);
  }
  Shape dst() const {
    return Handle::naive()
        .create_operator(param)
        .deduce_layout({{src, DType::f32}, {weight, DType::f32}})
        .dst.shape();
  }
  template <class Op>
  Op backward() const {
    return {param.stride, param.padding, param.dilation, param.groups};
  }

  std::optional<Input> bias(int64_t channels) const {
    if ((extras & kBias) == 0) return std::nullopt;
    return wide_if((extras & kWideBias) != 0, terms({channels}));
  }
  std::optional<Input> addend(const Shape& shape) const {
    if ((extras & kAddend) == 0) return std::nullopt;
    return wide_if((extras & kWideOutput) != 0, terms(shape));
  }
  LayoutHint hint(const Shape& shape) const { return {hint_for(extras).dtype, shape}; }
};

Case<Convolution> forward(const Layer& l) {
  return {l.name(),
          l.param,
          {terms(l.src), terms(l.weight), l.bias(l.weight[0]), l.addend(l.dst())},
          dtypes_for(l.extras, l.dtypes),
          {},
          {l.hint(l.dst())}};
}

Case<Data> of_data(const Layer& l) {
  return {l.name(),
          l.backward<Data>(),
          {terms(l.dst()), terms(l.weight), l.bias(l.src[1]), l.addend(l.src)},
          dtypes_for(l.extras, l.dtypes),
          {},
          {l.hint(l.src)}};
}

Case<Filter> of_filter(const Layer& l) {
  Case<Filter> made{l.name(),
                    l.backward<Filter>(),
                    {terms(l.dst()), terms(l.src), l.addend(l.weight)},
                    dtypes_for(l.extras, l.dtypes),
                    {},
                    {l.hint(l.weight)}};
  if ((l.extras & kBias) != 0) made.hints.grad_bias = LayoutHint{};
  if ((l.extras & kWideBias) != 0) made.inputs.bias_addend = l.bias(l.weight[0]);
  return made;
}

std::vector<Layer> layers() {
  const DTypes one = {DType::f32};
  return {{{}, {1, 1, 3}, {1, 1, 2}, kBias},
          {{{1}, {1}, {}, 1, true},
           {1, 8, 4, 5},
           {8, 8, 3, 3},
           kBias | kAddend,
           {DType::bf16, DType::f32}},
          {{{2}, {3}}, {1, 3, 9, 8}, {8, 3, 7, 7}, kBias, one},
          {{{2}}, {2, 16, 4, 5}, {8, 16, 1, 1}, kAddend, one},
          {{{2}, {1}, {}, 16}, {2, 16, 5, 6}, {16, 1, 3, 3}, kBias | kWideBias},
          {{{1}, {1}, {}, 3}, {1, 3, 4, 4}, {6, 1, 3, 3}, kWideOutput},
          {{{1, 2}, {0, 2, 1, 0}, {2, 1}, 2}, {2, 4, 5, 4}, {6, 2, 2, 3}, kAddend | kWideOutput},
          {{{2, 1, 2}, {1}}, {1, 2, 3, 3, 4}, {3, 2, 2, 3, 2}, kBias},
          // Padding beyond the window, and a stride that skips elements.
          {{{4}, {3, 5}}, {2, 3, 9}, {2, 3, 2}, kBias},
          // Vendors' kernels have failed on padding this wide, and on a strided single tap.
          {{{2}, {24}, {6}}, {1, 2, 82}, {3, 2, 9}, 0, one},
          {{{2}}, {1, 3, 12, 12}, {4, 3, 1, 1}, 0, one},
          // More taps than are packed at once, and more phases than taps.
          {{{1, 2, 1}, {2}, {}, 2}, {1, 2, 2, 3, 2}, {4, 1, 5, 5, 3}, kBias, one},
          {{{9, 12}, {1}, {2, 3}}, {1, 2, 11, 15}, {2, 2, 2, 2}, kAddend, one},
          {{}, {0, 3, 4, 4}, {2, 3, 3, 3}, kBias},
          {{}, {0, 3, 4, 4}, {2, 3, 3, 3}, kBias | kWideBias | kAddend},
          {{{}, {}, {}, 1, true}, {2, 0, 4, 4}, {2, 0, 3, 3}, kBias | kAddend},
          {{}, {2, 3, 4}, {0, 3, 3}},
          {{{}, {2}}, {2, 3, 0}, {2, 3, 3}, kBias},
          // Depthwise: several blocks of channels, several pieces of a plane, and long windows.
          {{{1}, {1}, {}, 70, true},
           {2, 70, 3, 4},
           {70, 1, 3, 3},
           kBias | kAddend,
           {DType::bf16, DType::f64}},
          {{{2}, {1}, {}, 32}, {2, 32, 7, 20}, {32, 1, 3, 3}, kBias | kWideBias | kAddend},
          {{{1, 3}, {2}, {2}, 59}, {1, 59, 3, 9}, {59, 1, 2, 3}, kBias | kAddend | kWideOutput},
          {{{}, {3, 0}, {}, 40, true}, {1, 40, 90}, {40, 1, 4}, kBias | kWideOutput},
          {{{1}, {3}, {}, 5}, {1, 5, 19, 37}, {5, 1, 7, 7}, kBias, one},
          {{{2}, {2}, {}, 4}, {2, 4, 17, 35}, {4, 1, 5, 5}, kAddend, {DType::f16, DType::f32}},
          {{{1}, {2}, {2}, 4}, {1, 4, 18, 20}, {4, 1, 3, 3}, 0, one},
          {{{1, 3}, {1}}, {1, 1, 40, 300}, {1, 1, 2, 3}, kBias, one},
          {{{}, {15}, {}, 4}, {1, 4, 300}, {4, 1, 31}, kBias, one},
          {{{1}, {1}, {}, 2}, {1, 8, 9, 10}, {6, 4, 3, 3}, kBias | kAddend, one},
          // Each side of a product in turn has several tiles, or parts.
          {{}, {3, 2, 400}, {2, 2, 2}, kBias, one},
          {{{2, 1}, {1}}, {1, 70, 3, 2}, {3, 70, 3, 3}, kAddend, one},
          {{{}, {1}}, {1, 1, 2600}, {2, 1, 3}, 0, one},
          {{}, {1, 600, 2}, {2, 600, 2}, kBias, one},
          {{}, {1, 2, 3}, {600, 2, 2}, kBias, {DType::f16}}};
}

Layer random_layer(Generator& random) {
  const int64_t groups = random.chance(0.6) ? 1 : random.between(2, 3);
  const int64_t axes = one_of<int64_t>(random, {1, 2, 2, 3});
  const int64_t most = axes == 1 ? 9 : axes == 2 ? 4 : 2;
  const int64_t channels = random.between(1, most);
  Layer layer{{{}, {}, {}, groups, random.chance(0.3)},
              {random.between(1, 2), groups * channels},
              {groups * random.between(1, most), channels},
              static_cast<unsigned>(random.bits() % 16)};
  Dims after;
  for (int axis = 0; axis < axes; ++axis) {
    Convolution& param = layer.param;
    layer.weight.push_back(random.between(1, axes == 3 ? 2 : 3));
    param.stride.push_back(random.between(1, 3));
    param.dilation.push_back(random.chance(0.3) ? 2 : 1);
    param.padding.push_back(random.between(0, 2));
    after.push_back(random.between(0, 2));
    const int64_t least =
        (layer.weight.back() - 1) * param.dilation.back() + 1 - param.padding.back() - after.back();
    layer.src.push_back(std::max<int64_t>(least, 1) + random.between(0, most));
  }
  layer.param.padding.append(after.from(0));
  return layer;
}

template <class Op>
std::vector<Case<Op>> cases(Case<Op> (*make)(const Layer&)) {
  std::vector<Case<Op>> all;
  for (const Layer& layer : layers()) all.push_back(make(layer));
  return all;
}

/// Checks the gradient of src, or else those of the parameters.
template <bool kOfSrc>
void gradient(const Handle& handle, Generator& random) {
  const Layer layer{{{2, 1}, {1, 0, 0, 2}, {1, 2}, 2}, {1, 4, 4, 3}, {2, 2, 2, 2}};
  HostTensor src = sample(layer.src, random);
  HostTensor weight = sample(layer.weight, random);
  HostTensor bias = sample({2}, random);
  const auto dst = [&] { return run(handle, layer.param, {src, weight, bias}).dst; };
  if constexpr (kOfSrc) {
    const auto of_src = [&](const HostTensor& grad) {
      return run(handle, layer.backward<Data>(), {grad, weight}, {{.shape = layer.src}}).grad_src;
    };
    check_gradient_by(src, dst, of_src, random);
  } else {
    const auto both = [&](const HostTensor& grad) {
      return run(handle, layer.backward<Filter>(), {grad, src},
                 {{.shape = layer.weight}, LayoutHint{}});
    };
    check_gradient_by(
        weight, dst, [&](const HostTensor& grad) { return both(grad).grad_weight; }, random);
    check_gradient_by(
        bias, dst, [&](const HostTensor& grad) { return *both(grad).grad_bias; }, random);
  }
}

const HostTensor kRamp = f32({1, 1, 5}, {1, 2, 3, 4, 5});
const HostTensor kTaps = f32({1, 1, 2}, {1, 10});

const bool kRegistered = register_spec<Convolution>({
    .dtypes = kFloats,
    .tolerance = kEqual,
    .cases = cases(forward),
    .generate = [](Generator& random) { return forward(random_layer(random)); },
    .answers =
        {{"the window is not flipped", {}, {kRamp, kTaps}, {f32({1, 1, 4}, {21, 32, 43, 54})}},
         {"padding on one side",
          {{2}, {1, 0}, {2}},
          {kRamp, kTaps, f32({1}, {0.5})},
          {f32({1, 1, 2}, {20.5, 42.5})}},
         {"groups",
          {.groups = 2},
          {f32({1, 2, 1}, {2, 3}), f32({4, 1, 1}, {1, 10, 100, 1000})},
          {f32({1, 4, 1}, {2, 20, 300, 3000})}},
         {"ReLU keeps NaN",
          {.relu = true},
          {f32({1, 1, 3}, {kNaN, -1, 2}), f32({1, 1, 1}, {1})},
          {f32({1, 1, 3}, {kNaN, 0, 2})}},
         {"strict f32",
          {},
          {filled({1, 2, 4, 4}, kAboveOne), filled({16, 2, 1, 1}, 0.5)},
          {filled({1, 16, 4, 4}, kAboveOne)}}},
    .layout_errors =
        {{{},
          {zeros({1, 3, 4}), zeros({2, 2, 1})},
          "src [1,3,4] has 3 channels, but weight [2,2,1] takes 2 in each of 1 groups"},
         {{.groups = 2},
          {zeros({1, 2, 4}), zeros({3, 1, 1})},
          "groups = 2 does not divide the 3 filters of weight [3,1,1]"},
         {{.groups = 0}, {kRamp, kTaps}, "groups = 0 must be positive"},
         {{{0}}, {kRamp, kTaps}, "stride = [0] must lie from 1 up to 2^30"},
         {{{}, {1, 1, 1}}, {kRamp, kTaps}, "padding = [1,1,1] does not suit 1 spatial axes"},
         {{{}, {}, {5}},
          {kRamp, kTaps},
          "a window that spans 6 does not fit axis 2 of src [1,1,5] and its padding"},
         {{}, {kRamp, zeros({1, 1, 0})}, "the window of weight [1,1,0] must lie from 1 up to 2^30"},
         {{},
          {zeros({2, 2}), zeros({2, 2})},
          "src f32[2,2] must be [N, C] and 1 to 3 spatial axes"},
         {{},
          {kRamp, zeros({1, 1, 1, 1})},
          "weight f32[1,1,1,1] must have the dtype and the rank of src f32[1,1,5]"},
         {{}, {kRamp, kTaps, zeros({2})}, "bias f32[2] must be f32[1]"}},
    .images = true,
});

const bool kDataRegistered = register_spec<Data>({
    .dtypes = kFloats,
    .tolerance = kEqual,
    .cases = cases(of_data),
    .generate = [](Generator& random) { return of_data(random_layer(random)); },
    .answers = {{"the smallest shape",
                 {{2}},
                 {f32({1, 1, 2}, {1, 2}), kTaps},
                 {f32({1, 1, 4}, {1, 10, 2, 20})}},
                {"the shape of the addend",
                 {{2}},
                 {f32({1, 1, 2}, {1, 2}), kTaps, f32({1}, {100}), kRamp},
                 {f32({1, 1, 5}, {102, 112, 105, 124, 105})}}},
    .layout_errors = {{{},
                       {zeros({1, 1, 3}), kTaps, std::nullopt, kRamp},
                       "grad_dst f32[1,1,3] must be f32[1,1,4]"},
                      {{},
                       {zeros({1, 1, 4}), kTaps, zeros({2}), kRamp},
                       "bias f32[2] must be f32[1]"}},
    .gradients = {{"src", gradient<true>}},
    .images = true,
});

const bool kFilterRegistered = register_spec<Filter>({
    .dtypes = kFloats,
    .tolerance = kEqual,
    .cases = cases(of_filter),
    .generate = [](Generator& random) { return of_filter(random_layer(random)); },
    .answers = {{"by hand",
                 {},
                 {f32({1, 1, 4}, {1, 0, 0, 10}), kRamp, kTaps, f32({1}, {100})},
                 {f32({1, 1, 2}, {42, 62}), f32({1}, {111})}},
                {"an empty batch",
                 {},
                 {zeros({0, 1, 4}), zeros({0, 1, 5})},
                 {zeros({1, 1, 2}), zeros({1})},
                 {{.shape = Shape{1, 1, 2}}, LayoutHint{}}}},
    .layout_errors = {{{},
                       {zeros({1, 1, 3}), kRamp, kTaps},
                       "grad_dst f32[1,1,3] must be f32[1,1,4]"}},
    .gradients = {{"weight and bias", gradient<false>}},
    .images = true,
});

}  // namespace
}  // namespace tenon::test::convolution
