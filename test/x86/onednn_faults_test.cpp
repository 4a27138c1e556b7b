#include "x86/vendor/onednn_faults.h"

#include "common/ops/convolution/convolution.h"
#include "common/plans/spatial.h"
#include "support/backends.h"

// The rules that keep problems away from oneDNN's faulty kernels. The differential test shows that
// they suffice on the processor at hand. These tests hold them in place for the other processors.

namespace tenon::test::onednn_faults {
namespace {

using namespace detail;
using detail::x86::OneDnnKernel;
using enum Direction;
using testing::HasSubstr;

constexpr DType kF32 = DType::f32, kBf16 = DType::bf16;

struct Layer {
  Shape src, weight;
  Convolution param{};
};

/// The fault of the named kernel of oneDNN 3.13 on a channels-last layer, or "".
std::string fault_of(std::string_view kernel, Direction direction, DType dtype, const Layer& layer,
                     std::pair<int, int> version = {3, 13}) {
  const TensorND src(nullptr, channels_last(layer.src, dtype));
  const TensorND weight(nullptr, channels_last(layer.weight, dtype));
  const TensorND dst(
      nullptr,
      Handle::naive().create_operator(layer.param).deduce_layout({src.layout, weight.layout}).dst);
  const Contraction tensors = direction == forward ? Contraction{src, weight, {}, {}, dst}
                              : direction == data  ? Contraction{dst, weight, {}, {}, src}
                                                   : Contraction{dst, src, {}, {}, weight};
  const char* const fault =
      known_fault(OneDnnKernel{kernel, version, true},
                  ConvolutionForm(convolving(direction, layer.param, tensors)));
  return fault != nullptr ? fault : "";
}

TEST(OneDnnFaults, LeaveTheLayersOfCommonModelsAlone) {
  for (const Layer& layer : {Layer{{8, 3, 224, 224}, {64, 3, 7, 7}, {{2}, {3}}},
                             {{8, 512, 7, 7}, {512, 512, 3, 3}, {{1}, {1}}},
                             {{8, 256, 14, 14}, {512, 256, 3, 3}, {{2}, {1}}},
                             {{8, 3, 224, 224}, {768, 3, 16, 16}, {{16}}},
                             {{8, 768, 7, 7}, {768, 1, 7, 7}, {{1}, {3}, {}, 768}},
                             {{8, 80, 3000}, {384, 80, 3}, {{1}, {1}}},
                             {{2, 32, 16, 64, 64}, {32, 32, 3, 3, 3}, {{1}, {1}}}}) {
    const char* const batched =
        layer.param.groups > 1 ? "brdgmm_dw:avx512_core_bf16" : "brg_conv_fwd:avx512_core_bf16";
    for (const Direction direction : {forward, data, filter}) {
      for (const char* kernel : {"jit:avx2", "jit:avx512_core", batched}) {
        EXPECT_EQ(fault_of(kernel, direction, kF32, layer), "") << to_string(layer.weight);
        EXPECT_EQ(fault_of(kernel, direction, kBf16, layer), "") << to_string(layer.weight);
      }
    }
  }
}

TEST(OneDnnFaults, WidePaddingIsAFaultOfTheAvx512FilterGradientAlone) {
  const auto padded = [](int64_t padding) {
    return Layer{{8, 8, 82}, {16, 8, 9}, {{2}, {padding}, {6}}};
  };
  EXPECT_THAT(fault_of("jit:avx512_core", filter, kF32, padded(15)), HasSubstr("14 columns"));
  EXPECT_EQ(fault_of("jit:avx512_core", filter, kF32, padded(14)), "");
  EXPECT_EQ(fault_of("jit:avx512_core", forward, kF32, padded(15)), "");
  EXPECT_EQ(fault_of("jit:avx2", filter, kF32, padded(15)), "");
}

TEST(OneDnnFaults, AStrideMayStepOverEveryWindowThatIsInsideTheImage) {
  const auto of_depth = [](int64_t depth) {
    return Layer{{1, 16, depth, 20, 20}, {16, 16, 3, 3, 3}, {{6}, {1}}};
  };
  for (const auto& [kernel, direction] :
       {std::pair{"jit:avx512_core", filter}, {"brgconv_strided:avx512_core", data}}) {
    EXPECT_THAT(fault_of(kernel, direction, kF32, of_depth(7)), HasSubstr("touches the padding"));
    EXPECT_EQ(fault_of(kernel, direction, kF32, of_depth(8)), "");
  }
}

TEST(OneDnnFaults, TheAvx512GradientsFailOnAWideWindowThatSpansTheImage) {
  const auto takes = [](Direction direction, int64_t taps, int64_t side) {
    const Layer layer{{1, 64, side, side}, {32, 64, taps, taps}};
    return fault_of("jit:avx512_core", direction, kF32, layer).empty();
  };
  for (const Direction direction : {data, filter}) {
    EXPECT_FALSE(takes(direction, 14, 14) || takes(direction, 19, 19));
    EXPECT_TRUE(takes(direction, 13, 13) && takes(direction, 20, 20) && takes(direction, 14, 15));
  }
  EXPECT_TRUE(takes(forward, 14, 14));
}

TEST(OneDnnFaults, The16BitKernelsHaveSomeOfTheirOwn) {
  const char* const plain = "jit_bf16:avx512_core_bf16";
  EXPECT_THAT(fault_of(plain, filter, kBf16, {{1, 8, 10, 1}, {8, 8, 3, 4}, {{2}, {1, 3}}}),
              HasSubstr("the stride exceeds the width"));
  EXPECT_THAT(fault_of(plain, filter, kBf16, {{1, 8, 9, 75}, {8, 8, 4, 4}, {{}, {3}, {2}}}),
              HasSubstr("the rows are dilated"));
  EXPECT_THAT(
      fault_of("jit_bf16_1x1:avx512_core_bf16", data, kBf16, {{7, 4, 60, 6}, {15, 4, 1, 1}}),
      HasSubstr("an odd number of channels"));

  EXPECT_THAT(fault_of("brgconv_bwd_w:avx10_1_512_amx", filter, kBf16,
                       {{1, 2, 933}, {48, 2, 3}, {{}, {1}}}),
              HasSubstr("reads stale memory"));

  const Layer wide{{4, 3, 214}, {3, 1, 15}, {{}, {7}, {}, 3}};
  const char* const depthwise = "brdgmm_dw:avx512_core_bf16";
  EXPECT_THAT(fault_of(depthwise, forward, kBf16, wide), HasSubstr("hangs"));
  EXPECT_EQ(fault_of(depthwise, forward, kBf16, wide, {3, 4}), "");
  EXPECT_EQ(fault_of(depthwise, forward, kF32, wide), "");
}

TEST(OneDnnFaults, ALongDepthwiseWindowIsNotEvenPlanned) {
  const auto is_declined = [](int64_t taps, int major_version) {
    const TensorND src(nullptr, {{1, 64, 579}, kF32});
    const TensorND weight(nullptr, {{64, 1, taps}, kF32});
    const TensorND dst(nullptr, {{1, 64, 776 - taps}, kF32});
    const ConvolutionForm form(
        convolving(data, {.padding = {98}, .groups = 64}, {dst, weight, {}, {}, src}));
    return detail::x86::fault_of_choosing(form, major_version) != nullptr;
  };
  EXPECT_TRUE(is_declined(775, 3));
  EXPECT_FALSE(is_declined(775, 2) || is_declined(31, 3));
}

TEST(OneDnnFaults, AnOldKernelReadsChannelsInPairs) {
  const Layer stem{{1, 3, 32, 32}, {16, 3, 3, 3}};
  EXPECT_THAT(fault_of("brgconv:avx512_core_bf16", forward, kBf16, stem, {2, 6}),
              HasSubstr("reads past an odd number of channels"));
  EXPECT_EQ(fault_of("brgconv:avx512_core", forward, kF32, stem, {2, 6}), "");
}

TEST(OneDnnFaults, AmxGetsOnlyCentredWindows) {
  const auto takes = [](int64_t taps, const Convolution& param) {
    const Layer layer{{8, 64, 56, 56}, {64, 64, taps, taps}, param};
    return fault_of("jit:avx10_1_512_amx", filter, kBf16, layer).empty();
  };
  EXPECT_TRUE(takes(1, {}) && takes(3, {{1}, {1}}) && takes(7, {{2}, {3}}));
  EXPECT_FALSE(takes(2, {}) || takes(3, {}) || takes(3, {{3}, {1}}) || takes(3, {{1}, {1}, {2}}));
}

TEST(OneDnnFaults, AnOldAmxProductFailsOnSomeWidths) {
  const auto fails = [](int64_t columns, std::pair<int, int> version) {
    const auto matrix = [](const Shape& shape) { return TensorND(nullptr, {shape, kBf16}); };
    const Product product({matrix({8, 16}), matrix({16, columns}), {}, {}, matrix({8, columns})});
    return known_fault(OneDnnKernel{"brg:avx512_core_amx_bf16", version},
                       ProductForm(product, kBf16)) != nullptr;
  };
  EXPECT_TRUE(fails(49, {2, 6}) && fails(63, {2, 6}));
  EXPECT_FALSE(fails(48, {2, 6}) || fails(64, {2, 6}) || fails(49, {3, 13}));
}

class OneDnnDeclines : public WithHandle {
 protected:
  void SetUp() override { open(Backend::x86); }
};

TEST_F(OneDnnDeclines, AFaultyKernelWithItsReasonAndOursRuns) {
  if (handle().info().isa < Isa::avx2) GTEST_SKIP() << "oneDNN has no such kernel below AVX2";
  const auto last = [](const Shape& shape) { return channels_last(shape, kF32); };
  const Explanation explanation =
      handle().create_operator<ConvolutionBackwardFilter>({{2}}).explain(
          {last({4, 64, 32, 32}), last({4, 4, 64, 64})}, {last({64, 4, 1, 1})});
  EXPECT_EQ(explanation.kernel, "x86.tiles");
  EXPECT_THAT(to_string(explanation),
              HasSubstr("x86.onednn.channels_last: declines: oneDNN's filter gradient overruns"));
}

TEST_F(OneDnnDeclines, PaddingThatOverflowsItsOffsets) {
  const Convolution param{.padding = {1 << 28}, .dilation = {1 << 28}};
  const Explanation explanation =
      handle().create_operator(param).explain({{{1, 16, 8}, kF32}, {{16, 16, 3}, kF32}});
  EXPECT_EQ(explanation.kernel, "x86.tiles");
  EXPECT_THAT(
      to_string(explanation),
      testing::HasSubstr("x86.onednn: declines: an image with its padding has 2 GiB or more"));
}

}  // namespace
}  // namespace tenon::test::onednn_faults
