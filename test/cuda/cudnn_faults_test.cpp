#include "cuda/vendor/cudnn_faults.h"

#include "common/ops/convolution/convolution.h"
#include "common/plans/spatial.h"
#include "support/backends.h"

// Each known fault of cuDNN is kept out where it applies, and nowhere else.

namespace tenon::test {
namespace {

using namespace detail;
using namespace detail::cuda;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;

constexpr CudnnSetting kHopper{91900, 90};

template <class Form>
std::string fault_of(const Form& form, CudnnSetting setting = kHopper) {
  const char* const fault = known_fault(form, setting);
  return fault != nullptr ? fault : "";
}

AttentionForm forward_of(const Shape& q, int64_t keys, int64_t value_width = 64) {
  const auto bf16 = [](const Shape& shape) { return TensorLayout(shape, DType::bf16); };
  const Shape k = q.with(2, keys);
  return {{bf16(q), bf16(k), bf16(k.with(3, value_width)), bf16(q.with(3, value_width))}, 1, false};
}

AttentionForm backward_of(const Shape& q, int64_t keys, int64_t value_width = 64) {
  AttentionForm form = forward_of(q, keys, value_width);
  const std::vector<TensorLayout> gradients = form.layouts;
  form.layouts.insert(form.layouts.end(), gradients.begin(), gradients.end());
  return form;
}

/// With a weight of one tap, so that src and dst have one shape.
FusedConvolutionForm convolution_of(Direction direction, const Shape& shape, int64_t groups = 1) {
  const TensorND image(nullptr, channels_last(shape, DType::bf16));
  const Shape taps = Shape::filled(shape.size(), 1).with(0, shape[1]).with(1, shape[1] / groups);
  const TensorND weight(nullptr, channels_last(taps, DType::bf16));
  const bool filter = direction == Direction::filter;
  return FusedConvolutionForm(
      convolving(direction, {.groups = groups},
                 {image, filter ? image : weight, {}, {}, filter ? weight : image}));
}

TEST(CudaKnownFaults, OfAttentionInBothDirections) {
  for (const auto form_of : {forward_of, backward_of}) {
    EXPECT_EQ(fault_of(form_of({65535, 65535, 2, 64}, 2, 64)), "");
    EXPECT_THAT(fault_of(form_of({65536, 1, 2, 64}, 2, 64)), HasSubstr("65535"));
    EXPECT_THAT(fault_of(form_of({1, 65536, 2, 64}, 2, 64)), HasSubstr("65535"));
    EXPECT_THAT(fault_of(form_of({1, 1, 2, 64}, 1, 64)), HasSubstr("one key"));
  }
}

TEST(CudaKnownFaults, OfTheBackwardPassOnHopper) {
  for (int64_t keys = 2; keys < 400; ++keys) {
    const bool ends_in_half_a_tile = keys == 64 || keys == 192 || keys == 320;
    EXPECT_EQ(fault_of(backward_of({1, 1, 2, 64}, keys)).empty(), !ends_in_half_a_tile) << keys;
    EXPECT_THAT(fault_of(backward_of({1, 1, 1, 64}, keys)), HasSubstr("NaN"));
    EXPECT_EQ(fault_of(forward_of({1, 1, 1, 64}, keys)), "");
    EXPECT_EQ(fault_of(backward_of({1, 1, 1, 64}, keys), {91900, 80}), "");
  }
}

TEST(CudaKnownFaults, OfWideHeads) {
  EXPECT_EQ(fault_of(forward_of({1, 1, 2, 160}, 2, 160)), "");
  EXPECT_THAT(fault_of(backward_of({1, 1, 2, 160}, 2, 160), {92800, 90}), HasSubstr("above 128"));
  EXPECT_EQ(fault_of(backward_of({1, 1, 2, 192}, 2, 128)), "");
  EXPECT_THAT(fault_of(backward_of({1, 1, 2, 192}, 2, 128), {91002, 90}), HasSubstr("above 128"));
  EXPECT_THAT(fault_of(backward_of({1, 1, 2, 256}, 2, 256)), HasSubstr("above 128"));
  EXPECT_EQ(fault_of(backward_of({1, 1, 2, 256}, 2, 256), {92300, 90}), "");
}

TEST(CudaKnownFaults, OfHugeConvolutions) {
  const Shape huge = {8, 64, 2048, 2048};
  const FusedConvolutionForm depthwise = convolution_of(Direction::forward, huge, 64);
  EXPECT_THAT(fault_of(convolution_of(Direction::data, huge), {90200, 90}), HasSubstr("2^31"));
  EXPECT_EQ(fault_of(convolution_of(Direction::data, huge), {91400, 90}), "");
  EXPECT_THAT(fault_of(depthwise, {91400, 90}), HasSubstr("depthwise"));
  EXPECT_EQ(fault_of(depthwise, {91500, 90}), "");
  EXPECT_EQ(fault_of(convolution_of(Direction::forward, huge.with(0, 7), 64), {91400, 90}), "");
}

TEST(CudaKnownFaults, OfAFilterGradientWithAnEpilogue) {
  FusedConvolutionForm form = convolution_of(Direction::filter, {2, 8, 4, 4});
  EXPECT_EQ(fault_of(form, {91400, 90}), "");
  form.whole.adds_addend = true;
  EXPECT_THAT(fault_of(form, {91400, 90}), HasSubstr("can crash"));
  EXPECT_EQ(fault_of(form), "");
}

TEST(CudaKnownFaults, OfSingleEngines) {
  const Shape image = {2, 8, 4, 4};
  const Shape volume = {2, 8, 4, 4, 4};
  EXPECT_THAT(faulty_engines(convolution_of(Direction::data, image), kHopper), IsEmpty());
  EXPECT_THAT(faulty_engines(convolution_of(Direction::data, volume), kHopper), ElementsAre(23));
  FusedConvolutionForm forward = convolution_of(Direction::forward, volume);
  EXPECT_THAT(faulty_engines(forward, kHopper), IsEmpty());
  EXPECT_THAT(faulty_engines(forward, {91400, 90}), ElementsAre(23));
  EXPECT_THAT(faulty_engines(forward, {92301, 86}), ElementsAre(5));
  EXPECT_THAT(faulty_engines(forward, {92400, 120}), ElementsAre(58));
  EXPECT_THAT(faulty_engines(convolution_of(Direction::filter, image), {92400, 120}),
              ElementsAre(63));
  forward.whole.adds_addend = true;
  EXPECT_THAT(faulty_engines(forward, {91400, 90}), IsEmpty());
}

}  // namespace
}  // namespace tenon::test
