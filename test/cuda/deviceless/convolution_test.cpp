#include "common/plans/spatial.h"
#include "cuda/deviceless/planning.h"

namespace tenon::test::convolutions {
namespace {

using detail::Direction;
using testing::AnyOf;
using testing::HasSubstr;
using testing::StartsWith;

constexpr std::array kDirections = {Direction::forward, Direction::data, Direction::filter};

struct Layer {
  Shape src, weight;
  Convolution param{};

  /// Whether cuDNN's engines that fuse an epilogue take it.
  bool is_fusable(Direction direction) const {
    if (param.groups != 1 || src[1] % 8 != 0 || weight[0] % 8 != 0) return false;
    bool strided = false, awkward = src.size() == 5;
    for (int axis = 0; axis + 2 < src.size(); ++axis) {
      const int64_t stride = detail::value_for(param.stride, axis, 1);
      strided |= stride > 1;
      awkward |= detail::value_for(param.dilation, axis, 1) > 1 || src[2 + axis] < stride;
    }
    return direction != Direction::data || !strided || !awkward;
  }
};

/// All that a call may choose beyond its layer.
struct Variant {
  DType dtype = DType::bf16;
  bool channels_last = true;
  std::optional<DType> bias{};
  bool addend = false, wide_result = false;
  CudaOptions options{};

  bool is_half() const { return size_of(dtype) == 2; }
  bool is_plain() const { return !bias && !addend && !wide_result; }
};

struct Query {
  Layer layer;
  Direction direction;
  Variant variant;

  /// With `kernel`, only that one is planned.
  Explanation explain(std::string_view kernel = "") const {
    const Handle handle = Handle::cuda(variant.options);
    const auto image = [&](const Shape& shape, DType dtype) {
      return variant.channels_last ? detail::channels_last(shape, dtype)
                                   : TensorLayout(shape, dtype);
    };
    const TensorLayout src = image(layer.src, variant.dtype);
    const TensorLayout weight = image(layer.weight, variant.dtype);
    const TensorLayout dst =
        image(handle.create_operator(layer.param).deduce_layout({src, weight}).dst.shape(),
              variant.dtype);
    const TensorLayout result =
        image(std::array{dst, src, weight}[static_cast<size_t>(direction)].shape(),
              variant.wide_result ? DType::f32 : variant.dtype);
    std::optional<TensorLayout> bias, addend;
    if (variant.bias) bias = TensorLayout({result.shape()[1]}, *variant.bias);
    if (variant.addend) addend = result;

    const auto ask = [&]<class Op>(const Op& param, const InputsOf<Op, TensorLayout>& in) {
      const auto op = handle.create_operator(param);
      return (kernel.empty() ? op : op.pinned(kernel)).explain(in, {result});
    };
    const Convolution& p = layer.param;
    if (direction == Direction::forward) return ask(p, {src, weight, bias, addend});
    if (direction == Direction::data) {
      return ask(ConvolutionBackwardData{p.stride, p.padding, p.dilation, p.groups},
                 {dst, weight, bias, addend});
    }
    return ask(ConvolutionBackwardFilter{p.stride, p.padding, p.dilation, p.groups},
               {dst, src, addend});
  }

  std::string name() const {
    return detail::text(
        "direction {} of {} on {} by {}: {}, channels_last {}, bias {}, addend {}, wide_result {}, "
        "allow_tf32 {}, allow_nondeterministic {}",
        static_cast<int>(direction), to_string(layer.param), layer.src, layer.weight, variant.dtype,
        variant.channels_last, variant.bias, variant.addend, variant.wide_result,
        variant.options.allow_tf32, variant.options.allow_nondeterministic);
  }
};

/// cuDNN must run it, and in 16 bits unless its engines are known not to fuse such a layer. Even
/// then it must have finalised the graph.
void expect_planned(const Query& query) {
  SCOPED_TRACE(query.name());
  const std::string refusal = query.explain("cuda.cudnn.1").candidates.at(0).declined;
  if (refusal.empty()) return;
  if (!refusal.starts_with("before 9.19")) {
    EXPECT_TRUE(query.variant.is_half() && !query.variant.is_plain() &&
                !query.layer.is_fusable(query.direction))
        << refusal;
    EXPECT_THAT(refusal, AnyOf(HasSubstr("No valid engine configs"), HasSubstr("is barred")));
  }
  const Explanation explanation = query.explain();
  EXPECT_EQ(explanation.kernel, "cuda.cudnn.widened") << to_string(explanation);
}

void expect_planned(const Layer& layer, const Variant& variant) {
  for (const Direction direction : kDirections) {
    if (direction != Direction::filter || !variant.bias)
      expect_planned({layer, direction, variant});
  }
}

const Layer kResidual{{32, 64, 56, 56}, {64, 64, 3, 3}, {.padding = {1}}};

const std::vector<Layer> kModelLayers = {
    // ResNet: the stem, a block, the two that halve an image, and a bottleneck.
    {{32, 3, 224, 224}, {64, 3, 7, 7}, {{2}, {3}}},
    kResidual,
    {{32, 64, 56, 56}, {128, 64, 3, 3}, {{2}, {1}}},
    {{32, 256, 14, 14}, {512, 256, 1, 1}, {{2}}},
    {{32, 2048, 7, 7}, {512, 2048, 1, 1}},
    // The stem for Fashion-MNIST, and a squeeze-and-excitation on one pixel.
    {{128, 1, 28, 28}, {16, 1, 3, 3}, {.padding = {1}}},
    {{32, 96, 1, 1}, {24, 96, 1, 1}},
    // ResNeXt, ConvNeXt, and MobileNet with TensorFlow's uneven padding.
    {{32, 256, 28, 28}, {256, 8, 3, 3}, {.padding = {1}, .groups = 32}},
    {{32, 96, 56, 56}, {96, 1, 7, 7}, {.padding = {3}, .groups = 96}},
    {{32, 144, 56, 56}, {144, 1, 3, 3}, {.stride = {2}, .padding = {0, 0, 1, 1}, .groups = 144}},
    // A vision transformer's patches, and DeepLab's dilation.
    {{32, 3, 224, 224}, {768, 3, 16, 16}, {{16}}},
    {{4, 512, 33, 33}, {256, 512, 3, 3}, {{1}, {12}, {12}}},
    // Whisper, and WaveNet's causal padding.
    {{8, 80, 3000}, {384, 80, 3}, {.padding = {1}}},
    {{8, 64, 16000}, {128, 64, 2}, {.padding = {64, 0}, .dilation = {64}}},
    // A 3-D U-Net, and a video network's stem.
    {{2, 32, 64, 64, 64}, {64, 32, 3, 3, 3}, {.padding = {1}}},
    {{4, 3, 16, 112, 112}, {64, 3, 3, 7, 7}, {{1, 2, 2}, {1, 3, 3}}}};

using CudnnConvolution = WithAbsentH100;

TEST_F(CudnnConvolution, PlansTheLayersOfRealModels) {
  for (const Layer& layer : kModelLayers) {
    expect_planned(layer, {});
    expect_planned(layer, {.bias = DType::bf16});
    expect_planned(layer, {.wide_result = true});
    expect_planned(layer, {.dtype = DType::f32, .channels_last = false});
  }
}

TEST_F(CudnnConvolution, PlansEveryEpilogueIn16Bits) {
  for (const DType dtype : {DType::bf16, DType::f16}) {
    for (const std::optional<DType> bias : {std::optional<DType>(), {dtype}, {DType::f32}}) {
      for (const bool addend : {false, true}) {
        expect_planned(kResidual, {dtype, true, bias, addend, false});
        if (dtype == DType::f16) continue;
        expect_planned(kResidual, {dtype, true, bias, addend, true});
        expect_planned(kResidual, {dtype, false, bias, addend, false});
      }
    }
  }
}

TEST_F(CudnnConvolution, PlansEachDtypeUnderEachOption) {
  for (const DType dtype : {DType::bf16, DType::f16, DType::f32, DType::f64}) {
    for (const bool tf32 : {false, true}) {
      for (const bool relaxed : {false, true}) {
        if (tf32 && dtype != DType::f32) continue;
        const CudaOptions options{.allow_tf32 = tf32, .allow_nondeterministic = relaxed};
        expect_planned(kResidual, {.dtype = dtype, .options = options});
        expect_planned(kResidual, {.dtype = dtype, .channels_last = false, .options = options});
      }
    }
  }
}

Layer random_layer(Generator& random) {
  const int64_t axes = one_of(random, {1, 2, 2, 3});
  const int64_t groups = one_of(random, {1, 1, 1, 2, 3, 32});
  const bool depthwise = groups > 1 && random.chance(0.5);
  const auto channels = [&] { return random.between(1, 8) * one_of(random, {1, 8, 8}); };
  const int64_t inputs = depthwise ? 1 : channels();
  Layer layer{{one_of(random, {1, 2, 7, 32}), groups * inputs},
              {groups * (depthwise ? random.between(1, 2) : channels()), inputs},
              {.groups = groups}};
  const bool uneven = random.chance(0.3);
  Dims after;
  for (int axis = 0; axis < axes; ++axis) {
    const int64_t taps = one_of(random, {1, 1, 2, 3, 3, 5, 7});
    const int64_t dilation = one_of(random, {1, 1, 1, 2, 6});
    const int64_t reach = dilation * (taps - 1) + 1;
    const int64_t before = random.between(0, random.chance(0.1) ? 2 * reach : reach / 2);
    after.push_back(uneven ? random.between(0, reach) : before);
    const int64_t least = std::max<int64_t>(reach - before - after.back(), 1);
    layer.src.push_back(least + (random.chance(0.1) ? 0 : random.between(0, 2000 >> (2 * axes))));
    layer.weight.push_back(taps);
    layer.param.stride.push_back(one_of(random, {1, 1, 1, 2, 2, 3, 4}));
    layer.param.dilation.push_back(dilation);
    layer.param.padding.push_back(before);
  }
  layer.param.padding.append(after.from(0));
  return layer;
}

TEST_F(CudnnConvolution, PlansRandomLayers) {
  for (int seed = 0; seed < cases(200); ++seed) {
    Generator random(seed);
    Query query{random_layer(random), kDirections[seed % 3], {}};
    Variant& variant = query.variant;
    variant.dtype = one_of(random, {DType::bf16, DType::bf16, DType::f16, DType::f32, DType::f64});
    variant.channels_last = random.chance(0.5);
    if (query.direction != Direction::filter && random.chance(0.3))
      variant.bias = variant.is_half() && random.chance(0.5) ? DType::f32 : variant.dtype;
    variant.addend = random.chance(0.3);
    variant.wide_result = variant.is_half() && random.chance(0.3);
    variant.options = {.allow_tf32 = random.chance(0.5),
                       .allow_nondeterministic = random.chance(0.5)};
    expect_planned(query);
  }
}

TEST_F(CudnnConvolution, CompilesTheFusedKernelsOfATrainingStep) {
  compile_kernels();
  expect_planned({kResidual, Direction::forward, {.bias = DType::f32}});
  expect_planned({kResidual, Direction::data, {.addend = true}});
  expect_planned({kResidual, Direction::filter, {.wide_result = true}});
}

TEST_F(CudnnConvolution, ItsReasonForARefusalReachesExplain) {
  const Layer depthwise{{32, 96, 56, 56}, {96, 1, 7, 7}, {.padding = {3}, .groups = 96}};
  const Explanation explanation =
      Query{depthwise, Direction::data, {.wide_result = true}}.explain();
  const std::string& reason = explanation.candidates.at(0).declined;
  EXPECT_THAT(reason, StartsWith("cuDNN refuses it: No valid engine configs"));
  EXPECT_THAT(reason, HasSubstr("; ")) << "the engines' own reasons are missing";
  EXPECT_THAT(reason, testing::Not(HasSubstr("\n")));
  EXPECT_LT(reason.size(), 700U);
}

}  // namespace
}  // namespace tenon::test::convolutions
