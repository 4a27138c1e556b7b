#include "specs/terms.h"

namespace tenon::test::affine_grid {
namespace {

struct Scene {
  int64_t images, rows, columns;
  bool align_corners = false;
  DTypes dtypes{};

  std::string name() const {
    return to_string(Shape{images, rows, columns}) + (align_corners ? " aligned" : "");
  }
};

const std::vector<Scene> kScenes = {{0, 2, 3},
                                    {2, 0, 3},
                                    {2, 3, 0},
                                    {2, 1, 1, true},
                                    {3, 5, 37},
                                    {2, 70, 3, true},
                                    {1, 35, 520, true, {DType::f32, DType::bf16}}};

Scene random_scene(Generator& random) {
  return {random.between(1, 3), random.between(1, 6), random.between(1, 20), random.chance(0.5)};
}

Case<AffineGrid> forward(const Scene& scene) {
  Case<AffineGrid> made{scene.name(),
                        {{scene.rows, scene.columns}, scene.align_corners},
                        {numbers({scene.images, 2, 3}, 0.5, 2)},
                        scene.dtypes};
  if (scene.columns % 4 == 3) {
    made.dtypes = kHalves;
    made.hints.grid.dtype = DType::f32;
  }
  return made;
}

Case<AffineGridBackward> backward(const Scene& scene) {
  return {scene.name(),
          {scene.align_corners},
          {numbers({scene.images, scene.rows, scene.columns, 2}, 0.5, 2)},
          scene.dtypes};
}

template <class Op>
std::vector<Case<Op>> cases(Case<Op> (*make)(const Scene&)) {
  std::vector<Case<Op>> all;
  all.reserve(kScenes.size());
  for (const Scene& scene : kScenes) all.push_back(make(scene));
  return all;
}

void gradient_for_theta(const Handle& handle, Generator& random) {
  const bool aligns = random.chance(0.5);
  HostTensor theta = sample({2, 2, 3}, random);
  check_gradient_by(
      theta,
      [&] {
        return run(handle, AffineGrid{{3, 5}, aligns}, {theta}).grid;
      },
      [&](const HostTensor& grad) {
        return run(handle, AffineGridBackward{aligns}, {grad}).grad_theta;
      },
      random);
}

const HostTensor kTheta = f32({1, 2, 3}, {2, 0, 1, 4, 8, 0});

const bool kForward = register_spec<AffineGrid>({
    .dtypes = kFloats,
    .tolerance = rounded_once(2),
    .cases = cases(forward),
    .generate = [](Generator& random) { return forward(random_scene(random)); },
    .answers = {{"centres", {{2, 2}}, {kTheta}, {f32({1, 2, 2, 2}, {0, -6, 2, -2, 0, 2, 2, 6})}},
                {"corners", {{1, 3}, true}, {kTheta}, {f32({1, 1, 3, 2}, {-1, -4, 1, 0, 3, 4})}}},
    .layout_errors = {{{{2}}, {kTheta}, "size = [2] must be the number of rows and of columns"},
                      {{{2, 2}}, {zeros({1, 3, 4})}, "theta f32[1,3,4] must be f32[1,2,3]"}},
});

const bool kBackward = register_spec<AffineGridBackward>({
    .dtypes = kFloats,
    .tolerance = rounded_once(2, 16),
    .cases = cases(backward),
    .generate = [](Generator& random) { return backward(random_scene(random)); },
    .answers = {{"centres",
                 {},
                 {f32({1, 2, 2, 2}, {1, 0, 2, 0, 4, 0, 8, 2})},
                 {f32({1, 2, 3}, {2.5, 4.5, 15, 1, 1, 2})}}},
    .layout_errors = {{{}, {zeros({1, 2, 2, 3})}, "grad_grid f32[1,2,2,3] must be f32[1,2,2,2]"}},
    .gradients = {{"for theta", gradient_for_theta}},
});

}  // namespace
}  // namespace tenon::test::affine_grid
