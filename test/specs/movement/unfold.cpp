#include "specs/terms.h"

namespace tenon::test::unfold {
namespace {

/// Unfold and Fold share their geometry.
struct Patches {
  Unfold param;
  Shape image;
  DTypes dtypes{};

  Shape matrix() const {
    return Handle::naive().create_operator(param).deduce_layout({{image, DType::f32}}).dst.shape();
  }
  Fold converse() const {
    return {Dims(image.from(2)), param.window, param.stride, param.padding, param.dilation};
  }
  std::string name() const { return to_string(param) + " of " + to_string(image); }

  operator Case<Unfold>() const { return {name(), param, {data(image)}, dtypes}; }
  operator Case<Fold>() const {
    const Input src(
        [*this](DType dtype, Generator& random) { return terms(matrix())(dtype, random); });
    return {name(), converse(), {src}, dtypes};
  }
};

template <class Op>
std::vector<Case<Op>> cases() {
  const DTypes f32 = {DType::f32};
  constexpr int64_t kFar = (1 << 30) - 1;
  return {Patches{{{2}}, {0, 2, 3}},
          Patches{{{2}, {}, {1}}, {1, 2, 0, 3}},
          Patches{{{3}, {}, {1}}, {2, 2, 5, 19}},
          Patches{{{3}, {2}, {1}}, {1, 2, 6, 41}},
          Patches{{{4}, {4}}, {1, 2, 9, 70}},
          Patches{{{2}, {}, {1}}, {2, 4, 2, 0, 3}},
          Patches{{{2}, {}, {1}}, {2, 4, 2, 3, 3}},
          Patches{{{2}, {}, {1}}, {5, 7, 3, 4}},
          Patches{{{3}, {2}, {1}}, {1, 8, 63, 65}, f32},
          Patches{{{1}, {3}}, {1, 8, 64, 64}, f32},
          Patches{{{16}, {12}}, {1, 8, 50, 52}, {DType::bf16}},
          Patches{{{3}, {}, {1}}, {2, 4, 12, 12}, {DType::f16}},
          Patches{{{2, 40}, {1, 7}, {0, 3}}, {1, 1, 3, 150}},
          Patches{{{2}, {kFar}, {kFar}}, {1, 2, 3, 3}},
          Patches{{{3}, {}, {1}}, {1, 2, 100, 90}, f32},
          Patches{{{3, 2}, {2}, {1}}, {1, 1, 130, 70}, {DType::f64}},
          Patches{{{2}, {}, {5}}, {1, 1, 9000}, {DType::bf16}},
          Patches{{{5}, {3}}, {1, 1, 13000}, f32},
          Patches{{{3}, {4099}}, {1, 2, 9000}, f32}};
}

Patches random_patches(Generator& random) {
  Patches made{{.window = {}}, {random.between(1, 2), random.between(1, 3)}};
  const int64_t axes = random.between(1, 3);
  Dims after;
  for (int64_t axis = 0; axis < axes; ++axis) {
    made.param.window.push_back(random.between(1, axes == 3 ? 2 : 4));
    made.param.stride.push_back(random.between(1, 3));
    made.param.dilation.push_back(random.between(1, 2));
    made.param.padding.push_back(random.between(0, 2));
    after.push_back(random.between(0, 2));
    const int64_t reach = (made.param.window.back() - 1) * made.param.dilation.back() + 1;
    const int64_t least = std::max<int64_t>(reach - made.param.padding.back() - after.back(), 1);
    made.image.push_back(least + random.between(0, 30 / (axes * axes)));
  }
  made.param.padding.append(after.from(0));
  return made;
}

/// Both are linear, so this makes each the gradient of the other.
void are_adjoint(const Handle& handle, Generator& random) {
  const Patches patches = random_patches(random);
  const HostTensor image = terms(patches.image)(DType::f64, random);
  const HostTensor matrix = terms(patches.matrix())(DType::f64, random);
  expect_that(dot(run(handle, patches.param, {image}).dst, matrix) ==
                  dot(image, run(handle, patches.converse(), {matrix}).dst),
              "the products are equal for " + patches.name());
}

void fold_is_gradient(const Handle& handle, Generator& random) {
  const Patches patches{{{2, 3}, {1, 2}, {1}}, {1, 2, 3, 4}};
  HostTensor image = sample(patches.image, random);
  check_gradient_by(
      image, [&] { return run(handle, patches.param, {image}).dst; },
      [&](const HostTensor& grad) { return run(handle, patches.converse(), {grad}).dst; }, random);
}

const HostTensor kImage = f32({1, 1, 2, 3}, {1, 2, 3, 4, 5, 6});
const HostTensor kMatrix = f32({1, 4, 2}, {1, 2, 2, 3, 4, 5, 5, 6});

const bool kRegistered = register_spec<Unfold>({
    .cases = cases<Unfold>(),
    .generate = random_patches,
    .answers = {{"squares", {{2}}, {kImage}, {kMatrix}},
                {"strided, padded and dilated",
                 {{2}, {2}, {1, 2}, {3}},
                 {f32({1, 2, 3}, {1, 2, 3, 4, 5, 6})},
                 {f32({1, 4, 2}, {0, 2, 3, 0, 0, 5, 6, 0})}}},
    .layout_errors =
        {{{}, {zeros({2, 3})}, "src f32[2,3] must be [N, C] and 1 to 3 spatial axes"},
         {{{3}},
          {kImage},
          "a window that spans 3 does not fit axis 2 of src f32[1,1,2,3] and its padding"},
         {{{1}, {0}}, {kImage}, "stride = [0] must lie from 1 up to 2^30"}},
    .gradients = {{"Fold is the gradient", fold_is_gradient}},
});

const bool kFoldRegistered = register_spec<Fold>({
    .dtypes = kFloats,
    .tolerance = relative(0.5),
    .cases = cases<Fold>(),
    .generate = random_patches,
    .answers = {{"squares", {{2, 3}, {2}}, {kMatrix}, {f32({1, 1, 2, 3}, {1, 4, 3, 4, 10, 6})}},
                {"gaps",
                 {{6}, {2}, {3}},
                 {f32({1, 2, 2}, {1, 2, 3, 4})},
                 {f32({1, 1, 6}, {1, 3, 0, 2, 4, 0})}}},
    .layout_errors = {{{}, {kMatrix}, "output_size = [] must have 1 to 3 extents"},
                      {{{4}, {3}},
                       {kMatrix},
                       "axis 1 of src f32[1,4,2] does not hold whole windows of [3]"},
                      {{{3, 3}, {2}},
                       {kMatrix},
                       "axis 2 of src f32[1,4,2] must count the 4 windows of dst f32[1,1,3,3]"}},
    .laws = {{"it is the adjoint of Unfold", are_adjoint}},
});

}  // namespace
}  // namespace tenon::test::unfold
