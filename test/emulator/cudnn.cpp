#include "common/plans/spatial.h"
#include "cuda/vendor/cudnn_faults.h"
#include "stand_in.h"

namespace tenon::detail::cuda {
namespace {

constexpr int64_t kVersion = 91900;

}  // namespace

std::shared_ptr<const Plans> make_plans(const FusedConvolutionForm& form, Numerics /*numerics*/,
                                        Target target) {
  if (const char* fault = known_fault(form, {kVersion, target.capability}))
    return std::make_shared<NoPlans>(fault);
  const VendorLayouts& all = form.whole;
  for (const TensorLayout& layout : {all.left, all.right, all.result}) {
    expect(layout.rank() >= 4 && !layout.empty() && layout.is_dense(),
           "dense images of rank 4 or 5");
  }
  expect(!form.has_epilogue() || is_channels_last(all.result), "channels-last for an epilogue");
  return std::make_shared<StandIn>(all.result, [form](const Pointers& p) {
    const auto& [stride, dilation, before, after, groups] = form.sliding;
    const Dims padding = Dims(before).append(after.from(0));
    const ConstTensorND left{p[0], form.whole.left};
    const ConstTensorND right{p[1], form.whole.right};
    const TensorND result{p[2], form.whole.result};
    std::optional<ConstTensorND> bias, addend;
    if (form.whole.adds_bias) bias = {p[3], {{form.bias.numel()}, form.bias.dtype()}};
    if (form.whole.adds_addend) addend = {p[4], form.whole.result};
    expect(p[4] != p[2], "an addend apart from the result");
    if (form.direction == Direction::forward) {
      compute<Convolution>({stride, padding, dilation, groups}, {left, right, bias, addend},
                           {result});
    } else if (form.direction == Direction::data) {
      compute<ConvolutionBackwardData>({stride, padding, dilation, groups},
                                       {left, right, bias, addend}, {result});
    } else {
      compute<ConvolutionBackwardFilter>({stride, padding, dilation, groups}, {left, right, addend},
                                         {result});
    }
  });
}

std::shared_ptr<const Plans> make_plans(const AttentionForm& form, Numerics /*numerics*/,
                                        Target target) {
  if (const char* fault = known_fault(form, {kVersion, target.capability}))
    return std::make_shared<NoPlans>(fault);
  for (const TensorLayout& layout : form.layouts) {
    expect(layout.element_size() == 2 && !layout.empty(), "16-bit floats");
    expect(layout.shape()[3] % 8 == 0 && layout.strides()[3] == 1,
           "contiguous rows of whole vectors");
    for (const int64_t stride : layout.strides().first(3))
      expect(stride > 0 && stride % 8 == 0, "aligned rows");
  }
  return std::make_shared<StandIn>(form.layouts[3], [form](const Pointers& p) {
    const auto tensor = [&](size_t i) { return TensorND(p[i], form.layouts[i]); };
    const TensorND lse(p.back(), {form.layouts[0].shape().without(3), DType::f32});
    if (!form.is_backward()) {
      return compute<Attention>({form.scale, form.causal}, {tensor(0), tensor(1), tensor(2)},
                                {tensor(3), lse});
    }
    compute<AttentionBackward>({form.scale, form.causal},
                               {tensor(7), tensor(0), tensor(1), tensor(2), tensor(3), lse},
                               {tensor(4), tensor(5), tensor(6)});
  });
}

}  // namespace tenon::detail::cuda
