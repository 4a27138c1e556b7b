#include "specs/normalization/batch_norm_answers.h"
#include "specs/normalization/norms.h"

namespace tenon::test::batch_norm {
namespace {

using namespace norms;

/// What all four operators make a case of.
struct Scene {
  Shape shape;
  int64_t groups = 1;
  DTypes dtypes{};
  unsigned options = kAll;
  bool relu = false, training = true;

  Shape channels() const { return {shape[1]}; }
  int64_t pixels() const { return count_of(Shape(shape.from(2))); }
};

std::vector<Scene> scenes(bool with_inference) {
  const DTypes two = {DType::bf16, DType::f32};
  std::vector<Scene> all = {{{0, 4, 3}, 2},
                            {{2, 0, 3}},
                            {{2, 4, 0}, 2},
                            {{9, 6}, 3},
                            {{37, 40}, 5},
                            {{4, 6, 1, 1}, 6},
                            {{3, 3, 5, 7}, 3},
                            {{2, 16, 4, 8}, 4},
                            {{2, 19, 7, 7}},
                            {{2, 4, 3, 2, 5}, 2},
                            {{40, 6, 2}, 2},
                            {{2, 64, 3, 3}, 32, two},
                            {{2, 1032, 3}, 3, two},
                            {{3, 5000}, 2, {DType::f32}},
                            {{2100, 3}, 1, two},
                            {{2, 2, 1025}, 2, {DType::f16, DType::f32}},
                            {{1, 1, 40000}, 1, {DType::bf16}},
                            {{1, 3, 71, 71}, 1, two},
                            {{4, 24, 27, 28}, 8, {DType::f32}}};
  for (size_t i = 0; i < all.size(); ++i) {
    all[i].options = options_in_turn(i);
    all[i].relu = i % 2 == 0;
  }
  for (const unsigned options : {0U, 1U * kWeight, kBias | kWide | kAddends, 1U * kAll}) {
    for (const bool relu : {false, true}) {
      all.push_back({{3, 8, 37}, 2, {}, options, relu});
      if (with_inference) all.push_back({{3, 19, 8}, 1, {}, options, relu, false});
    }
  }
  return all;
}

Scene random_scene(Generator& random) {
  Scene scene{random_shape(random, 2, 4)};
  scene.groups = random.between(1, 6);
  while (scene.shape[1] % scene.groups != 0) --scene.groups;
  scene.options = static_cast<unsigned>(random.between(0, kAll));
  scene.relu = random.chance(0.5);
  scene.training = random.chance(0.7);
  return scene;
}

Case<BatchNorm> batch(const Scene& scene) {
  const int64_t set_size = scene.shape[0] * scene.pixels();
  Case<BatchNorm> made =
      forward_case(BatchNorm{.training = scene.training, .relu = scene.relu}, scene.shape,
                   scene.channels(), set_size, scene.options, scene.dtypes);
  if (!scene.training || (has(scene.options, kRunning) && set_size != 1)) {
    made.inputs.running_mean = parameter(scene.channels(), scene.options, 0.5, 1);
    made.inputs.running_var = parameter(scene.channels(), scene.options, 0.5, 2);
  }
  if (!scene.training) made.tolerance = tolerance_of(0);
  return made;
}

Case<GroupNorm> group(const Scene& scene) {
  return forward_case(GroupNorm{.groups = scene.groups, .relu = scene.relu}, scene.shape,
                      scene.channels(), scene.shape[1] / scene.groups * scene.pixels(),
                      scene.options, scene.dtypes);
}

template <class Op>
Case<Op> backward(const Op& param, const Scene& scene, const Shape& statistics) {
  Case<Op> made =
      backward_case(param, scene.shape, scene.channels(), statistics, scene.options, scene.dtypes);
  if (scene.relu) made.inputs.dst = data(scene.shape, quarters(0, 0.5));
  if (has(scene.options, kResidual)) made.hints.grad_residual = LayoutHint{};
  return made;
}

Case<BatchNormBackward> batch_backward(const Scene& scene) {
  return backward(BatchNormBackward{scene.training, scene.relu}, scene, scene.channels());
}

Case<GroupNormBackward> group_backward(const Scene& scene) {
  return backward(GroupNormBackward{scene.groups, scene.relu}, scene,
                  {scene.shape[0], scene.groups});
}

template <class Op>
std::vector<Case<Op>> cases(Case<Op> (*make)(const Scene&)) {
  std::vector<Case<Op>> all;
  for (const Scene& scene : scenes(Op::signature.parameters.contains("training"))) {
    all.push_back(make(scene));
  }
  if constexpr (Op::signature.outputs.contains("dst")) {
    for (const Shape& shape : {Shape{3, 18, 37}, Shape{2, 2, 2501}}) {
      add_hard_data(make({shape, 2, {}, kWeight | kWide, true}), shape, all);
    }
  }
  return all;
}

template <class Forward, class Backward>
void check_gradients(const Handle& handle, const Forward& param, const Backward& backward_param,
                     InputsOf<Forward, HostTensor> in, Generator& random) {
  in.src = sample({2, 4, 3}, random);
  in.residual = sample({2, 4, 3}, random);
  in.weight = sample({4}, random);
  in.bias = sample({4}, random);
  const auto dst = [&] { return run(handle, param, in).dst; };
  const auto all = [&](const HostTensor& grad) {
    const auto out = run(handle, param, in);
    return run(handle, backward_param,
               {grad, in.src, out.mean, out.rstd, in.weight,
                param.relu ? std::optional(out.dst) : std::nullopt},
               {{}, LayoutHint{}, LayoutHint{}, LayoutHint{}});
  };
  check_shared_gradients(in, dst, all, random);
  check_gradient_by(
      in.residual.value(), dst,
      [&](const HostTensor& grad) { return all(grad).grad_residual.value(); }, random);
}

Law batch_gradient(bool training, bool relu) {
  const BatchNormBackward param{training, relu};
  return {to_string(param), [=](const Handle& handle, Generator& random) {
            check_gradients(handle, BatchNorm{.training = training, .relu = relu}, param,
                            {.running_mean = sample({4}, random),
                             .running_var = uniform(0.5, 2).make({4}, DType::f64, random)},
                            random);
          }};
}

Law group_gradient(int64_t groups, bool relu) {
  const GroupNormBackward param{groups, relu};
  return {to_string(param), [=](const Handle& handle, Generator& random) {
            check_gradients(handle, GroupNorm{.groups = groups, .relu = relu}, param, {}, random);
          }};
}

const bool kBatchRegistered = register_spec<BatchNorm>({
    .dtypes = kFloats,
    .tolerance = tolerance_of(6),
    .cases = cases(batch),
    .generate = [](Generator& random) { return batch(random_scene(random)); },
    .answers = batch_answers(),
    .layout_errors = {{{}, {zeros({3})}, "src f32[3] must be [N, C] and then any spatial axes"},
                      {{}, {zeros({2, 3}, DType::u8)}, "src u8[2,3] must be a float"},
                      {{.momentum = 2}, {kSrc}, "momentum = 2 must be from 0 to 1"},
                      {{}, {kSrc, zeros({3})}, "weight f32[3] must be f32[2]"},
                      {{}, {kSrc, {}, {}, {}, kScale}, "running_mean and running_var go together"},
                      {{false}, {kSrc}, "out of training, it needs running_mean and running_var"},
                      {{},
                       {zeros({1, 2}), {}, {}, {}, kScale, kScale},
                       "src f32[1,2] has one value for each channel, and so no unbiased variance"}},
    .images = true,
});

const bool kBatchBackwardRegistered = register_spec<BatchNormBackward>({
    .dtypes = kFloats,
    .tolerance = tolerance_of(6),
    .cases = cases(batch_backward),
    .generate = [](Generator& random) { return batch_backward(random_scene(random)); },
    .answers = batch_backward_answers(),
    .layout_errors = {{{.relu = true}, {kGrad, kSrc, kScale, kScale}, "relu needs dst"},
                      {{}, {kGrad, kSrc, kScale, kScale, {}, kSrc}, "dst is only for relu"},
                      {{}, {kGrad, kSrc, zeros({3}), kScale}, "mean f32[3] must be f32[2]"}},
    .gradients = {batch_gradient(true, false), batch_gradient(true, true),
                  batch_gradient(false, true)},
    .images = true,
});

const bool kGroupRegistered = register_spec<GroupNorm>({
    .dtypes = kFloats,
    .tolerance = tolerance_of(6),
    .cases = cases(group),
    .generate = [](Generator& random) { return group(random_scene(random)); },
    .answers = group_answers(),
    .layout_errors =
        {{{0}, {kSrc}, "groups = 0 must be positive and divide the channels of src f32[2,2,3]"},
         {{3}, {kSrc}, "groups = 3 must be positive and divide the channels of src f32[2,2,3]"},
         {{1, -1}, {kSrc}, "eps = -1 must be finite and at least 0"},
         {{}, {kSrc, {}, {}, kScale}, "residual f32[2] must be f32[2,2,3]"}},
    .images = true,
});

const bool kGroupBackwardRegistered = register_spec<GroupNormBackward>({
    .dtypes = kFloats,
    .tolerance = tolerance_of(6),
    .cases = cases(group_backward),
    .generate = [](Generator& random) { return group_backward(random_scene(random)); },
    .answers = group_backward_answers(),
    .layout_errors = {{{}, {kGrad, kSrc, kScale, kScale}, "mean f32[2] must be f32[2,1]"},
                      {{}, {kScale, kSrc, kScale, kScale}, "grad_dst f32[2] must be f32[2,2,3]"}},
    .gradients = {group_gradient(2, false), group_gradient(1, true)},
    .images = true,
});

}  // namespace
}  // namespace tenon::test::batch_norm
