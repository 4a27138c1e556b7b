#include <cmath>

#include "drivers/floats.h"
#include "support/backends.h"

// Winograd's kernels need an option on the handle, and round where the specs expect exact sums. So
// they meet the checker here.

namespace tenon::test::winograd {
namespace {

using Data = ConvolutionBackwardData;
using Filter = ConvolutionBackwardFilter;

Handle allowing() { return Handle::x86({.allow_winograd = true}); }

struct Layer {
  int64_t samples, channels, filters, height, width;
  Dims padding;

  Shape src() const { return {samples, channels, height, width}; }
  Shape weight() const { return {filters, channels, 3, 3}; }
  Shape dst() const {
    return {samples, filters, height + padding[0] + padding[2] - 2,
            width + padding[1] + padding[3] - 2};
  }
};

template <class Op>
void check(const Op& param, const HintsOf<Op>& hints, const std::vector<Shape>& shapes, DType dtype,
           int64_t terms, bool contract) {
  Checker<Op> checker(allowing());
  checker.set_param(param).set_hints(hints).set_tolerance({2, 64 + terms}).set_contract(contract);
  for (size_t i = 0; i < shapes.size(); ++i) checker.set_dtype(i, dtype);
  checker.execs(shapes);
  EXPECT_THAT(checker.reached(), testing::Contains(testing::StartsWith("x86.winograd.4x4")));
  EXPECT_THAT(checker.reached(), testing::Contains(testing::StartsWith("x86.winograd.2x2")));
}

void check_directions(const Layer& l, DType dtype, bool contract) {
  SCOPED_TRACE(to_string(l.src()) + " by " + to_string(l.weight()) + ", padded " +
               to_string(l.padding));
  check(Convolution{.padding = l.padding}, {}, {l.src(), l.weight()}, dtype, 9 * l.channels,
        contract);
  check(Convolution{.padding = l.padding, .relu = true}, {},
        {l.src(), l.weight(), {l.filters}, l.dst()}, dtype, 9 * l.channels, false);
  check(Data{.padding = l.padding}, {}, {l.dst(), l.weight(), {l.channels}, l.src()}, dtype,
        9 * l.filters, contract);
  check(Filter{.padding = l.padding}, {}, {l.dst(), l.src(), l.weight()}, dtype,
        l.samples * l.height * l.width, contract);
}

TEST(Winograd, MeetsTheContract) {
  check_directions({2, 5, 3, 6, 7, {1, 1, 1, 1}}, DType::f32, true);
  check_directions({1, 3, 9, 5, 3, {0, 3, 2, 0}}, DType::bf16, true);
}

TEST(Winograd, TakesAnyChannelsSizeAndPadding) {
  Generator random(1);
  for (int i = 0; i < 12; ++i) {
    Layer layer{random.between(1, 2), random.between(2, 20), random.between(2, 20),
                random.between(3, 8), random.between(3, 8),  {}};
    for (int side = 0; side < 4; ++side) layer.padding.push_back(random.between(0, 3));
    check_directions(layer, i % 4 == 0 ? DType::f16 : DType::f32, false);
  }
}

TEST(Winograd, CutsLargeProblemsIntoBlocks) {
  const Dims same = {1, 1, 1, 1};
  check_directions({2, 3, 2, 42, 41, same}, DType::f32, false);  // Blocks and parts of the patches.
  check_directions({1, 70, 67, 3, 3, same}, DType::f32,
                   false);  // Slices and blocks of the channels.
}

TEST(Winograd, GivesTheGradientsOfItsOwnResult) {
  Generator random(2);
  const Handle handle = allowing();
  const Dims padding = {1};
  HostTensor src = sample({2, 2, 4, 5}, random).cast(DType::f32);
  HostTensor weight = sample({3, 2, 3, 3}, random).cast(DType::f32);
  for (const std::string_view kernel : {"x86.winograd.4x4", "x86.winograd.2x2"}) {
    const auto apply = [&]<class Op>(const Op& param, const HostTensor& a, const HostTensor& b,
                                     const Shape& shape) {
      HostTensor result(shape, DType::f32);
      const auto op = handle.create_operator(param).pinned(kernel);
      const Buffer scratch(handle,
                           op.get_workspace_in_bytes({a.layout(), b.layout()}, {result.layout()}));
      op.exec({a.view(), b.view()}, {result.view()}, scratch.workspace());
      return result;
    };
    // A convolution is linear in each factor, so its gradients are its adjoints.
    const HostTensor grad = sample({2, 3, 4, 5}, random).cast(DType::f32);
    const double product =
        dot(grad, apply(Convolution{.padding = padding}, src, weight, grad.layout().shape()));
    EXPECT_NEAR(dot(src, apply(Data{.padding = padding}, grad, weight, src.layout().shape())),
                product, 1e-4);
    EXPECT_NEAR(dot(weight, apply(Filter{.padding = padding}, grad, src, weight.layout().shape())),
                product, 1e-4);
  }
}

TEST(Winograd, RunsOnlyWhereItIsAllowedAndFaster) {
  const auto kernel = [](const Handle& handle, int64_t channels, int64_t side) {
    const auto op = handle.create_operator(Convolution{.padding = {1}});
    return op
        .explain({{{128, channels, side, side}, DType::f32}, {{64, channels, 3, 3}, DType::f32}})
        .kernel;
  };
  EXPECT_EQ(kernel(allowing(), 64, 56), "x86.winograd.4x4");
  EXPECT_EQ(kernel(allowing(), 512, 2), "x86.winograd.2x2");
  EXPECT_FALSE(kernel(allowing(), 1, 56).starts_with("x86.winograd"));
  EXPECT_FALSE(kernel(Handle::x86(), 64, 56).starts_with("x86.winograd"));
}

TEST(Winograd, KeepsANaNWithinThePatchesThatReadIt) {
  const Handle handle = allowing();
  HostTensor src({1, 1, 12, 12}, DType::f32);
  src.set(5 * 12 + 5, kNaN);
  const HostTensor weight = iota({1, 1, 3, 3});
  HostTensor dst({1, 1, 12, 12}, DType::f32);
  const auto op =
      handle.create_operator(Convolution{.padding = {1}, .relu = true}).pinned("x86.winograd.4x4");
  const Buffer scratch(handle,
                       op.get_workspace_in_bytes({src.layout(), weight.layout()}, {dst.layout()}));
  op.exec({src.view(), weight.view()}, {dst.view()}, scratch.workspace());
  for (int64_t i = 0; i < dst.numel(); ++i) {
    const auto lies_in = [&](int64_t first, int64_t last) {
      return std::min(i / 12, i % 12) >= first && std::max(i / 12, i % 12) <= last;
    };
    EXPECT_TRUE(!lies_in(4, 6) || std::isnan(dst.get(i))) << i;
    EXPECT_TRUE(lies_in(4, 7) || dst.get(i) == 0) << i;
  }
}

}  // namespace
}  // namespace tenon::test::winograd
