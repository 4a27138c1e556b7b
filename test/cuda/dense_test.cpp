#include <cmath>
#include <thread>

#include "common/plans/spatial.h"
#include "support/backends.h"
#include "support/literals.h"

// What the vendors' kernels owe the contract, at sizes that their tensor cores take.

namespace tenon::test {
namespace {

/// Whether the GPU can run `cuda.flash` at all.
bool has_flash(const Handle& handle) {
  const TensorLayout x({1, 1, 1, 8}, DType::bf16);
  const auto op = handle.create_operator<Attention>().pinned("cuda.flash");
  return !op.explain({x, x, x}).kernel.empty();
}

class CudaDense : public WithHandle {
 protected:
  void SetUp() override { open(Backend::cuda); }

  /// A tensor of one value, `offset` elements into its allocation.
  struct Constant {
    Constant(const Handle& handle, const TensorLayout& layout, double value, int64_t offset = 0)
        : memory(handle, HostTensor({layout.numel() + offset}, layout.dtype(),
                                    std::vector(layout.numel() + offset, value))),
          tensor(static_cast<char*>(memory.tensor().data) + offset * layout.element_size(),
                 layout) {}

    DeviceTensor memory;
    TensorND tensor;
  };

  /// Runs each kernel that takes the call, and expects every element of its result to be `want`.
  /// The result starts as -256, and `inputs` may name it as the addend.
  template <class Op, class Inputs>
  void expect_from_each_kernel(const TensorLayout& layout, double want, const Inputs& inputs) {
    const auto op = handle().create_operator<Op>();
    int ran = 0;
    for (const std::string_view kernel : op.kernels()) {
      SCOPED_TRACE(std::string(Op::signature.name) + " by " + std::string(kernel));
      const Constant result(handle(), layout, -256);
      const InputsOf<Op> in = inputs(result.tensor);
      const auto pinned = op.pinned(kernel);
      const auto layouts = input_layouts<Op>(in);
      if (pinned.explain(layouts, {layout}).kernel.empty()) continue;
      const Buffer scratch(handle(), pinned.get_workspace_in_bytes(layouts, {layout}));
      pinned.exec(in, {result.tensor}, scratch.workspace());
      EXPECT_EQ(result.memory.read(), Constant(handle(), layout, want).memory.read());
      ++ran;
    }
    EXPECT_GT(ran, 0);
  }
};

// Each sum here is 264 * 1.0078125 = 266.0625, which bf16 would round to 266. Less 256, it is
// exact.
TEST_F(CudaDense, AConvolutionRoundsOnlyAfterItsBiasAndAddend) {
  constexpr double kSum = 266.0625;
  const auto image = [](const Shape& shape, DType dtype = DType::bf16) {
    return detail::channels_last(shape, dtype);
  };
  const TensorLayout narrow = image({2, 8, 4, 4});
  const Constant deep(handle(), image({2, 264, 4, 4}), 1.0078125);
  const Constant weight(handle(), image({8, 264, 1, 1}), 1);
  const Constant transposed(handle(), image({264, 8, 1, 1}), 1);
  const auto both_ways = [&](const TensorLayout& layout, double want,
                             const std::optional<ConstTensorND>& bias, const auto& addend_for) {
    expect_from_each_kernel<Convolution>(layout, want, [&](const TensorND& result) {
      return InputsOf<Convolution>{deep.tensor, weight.tensor, bias, addend_for(result)};
    });
    expect_from_each_kernel<ConvolutionBackwardData>(layout, want, [&](const TensorND& result) {
      return InputsOf<ConvolutionBackwardData>{deep.tensor, transposed.tensor, bias,
                                               addend_for(result)};
    });
  };
  const auto none = [](const TensorND&) { return std::optional<ConstTensorND>(); };
  const auto in_place = [](const TensorND& result) { return ConstTensorND(result); };
  for (const int64_t offset : {0, 1}) {
    for (const DType dtype : {DType::bf16, DType::f32}) {
      const Constant bias(handle(), {{8}, dtype}, -256, offset);
      both_ways(narrow, kSum - 256, bias.tensor, none);
      const Constant small_bias(handle(), {{8}, dtype}, -4, offset);
      both_ways(narrow, kSum - 260, small_bias.tensor, in_place);
    }
    const Constant addend(handle(), narrow, -256, offset);
    both_ways(narrow, kSum - 256, {},
              [&](const TensorND&) { return ConstTensorND(addend.tensor); });
  }
  both_ways(image(narrow.shape(), DType::f32), kSum, {}, none);

  const Constant grad_dst(handle(), image({33, 8, 2, 4}), 1.0078125);
  const Constant src(handle(), image({33, 8, 2, 4}), 1);
  using Filter = ConvolutionBackwardFilter;
  expect_from_each_kernel<Filter>(image({8, 8, 1, 1}), kSum - 256, [&](const TensorND& result) {
    return InputsOf<Filter>{grad_dst.tensor, src.tensor, result};
  });
  expect_from_each_kernel<Filter>(image({8, 8, 1, 1}, DType::f32), kSum, [&](const TensorND&) {
    return InputsOf<Filter>{grad_dst.tensor, src.tensor};
  });
}

TEST_F(CudaDense, AnOddVocabularyIsPaddedWhereThatPays) {
  const auto is_padded = [&](const TensorLayout& a, const TensorLayout& b) {
    return handle().create_operator<MatrixMul>().explain({a, b}).kernel == "cuda.cublaslt.padded";
  };
  const auto matrix = [](int64_t rows, int64_t columns, DType dtype = DType::bf16) {
    return TensorLayout({rows, columns}, dtype);
  };
  const TensorLayout src = matrix(8192, 768), weight = matrix(50257, 768),
                     grad = matrix(8192, 50257);
  EXPECT_TRUE(is_padded(src, weight.permute({1, 0})));
  EXPECT_TRUE(is_padded(grad, weight));
  EXPECT_TRUE(is_padded(grad.permute({1, 0}), src));
  EXPECT_FALSE(is_padded(src, matrix(768, 50264))) << "it is aligned";
  EXPECT_FALSE(is_padded(matrix(8191, 768), matrix(768, 768)))
      << "the odd extent is not contiguous";
  EXPECT_FALSE(is_padded(matrix(64, 768), weight.permute({1, 0}))) << "the weight is read once";
  EXPECT_FALSE(is_padded(matrix(8192, 768, DType::f32), matrix(768, 50257, DType::f32)));
}

TEST_F(CudaDense, LinearCrossEntropyPadsItsWeightOnce) {
  const auto workspace = [&](int64_t classes) {
    return handle().create_operator<LinearCrossEntropy>().get_workspace_in_bytes(
        {{{8192, 768}, DType::bf16}, {{classes, 768}, DType::bf16}, {{8192}, DType::i64}},
        {.grad_src = LayoutHint{}, .grad_weight = LayoutHint{}});
  };
  EXPECT_EQ(workspace(50257), workspace(50264) + size_t{50264} * 768 * 2);
}

TEST_F(CudaDense, OurOwnAttentionTakesWhatCudnnFailsAt) {
  const std::string_view own = has_flash(handle()) ? "cuda.flash" : "cuda.tiles";
  for (const Shape& shape : {Shape{65536, 1, 2, 8}, Shape{1, 65536, 2, 8}, Shape{2, 2, 1, 8}}) {
    const TensorLayout x(shape, DType::bf16);
    const TensorLayout lse(shape.without(3), DType::f32);
    EXPECT_EQ(handle().create_operator<Attention>().explain({x, x, x}).kernel, own);
    EXPECT_EQ(handle().create_operator<AttentionBackward>().explain({x, x, x, x, x, lse}).kernel,
              own);
  }
}

TEST_F(CudaDense, OurOwnAttentionRoundsToTf32OnlyWithLeave) {
  const auto kernel = [](DType dtype, bool allow_tf32) {
    const TensorLayout x({1, 1, 64, 64}, dtype);
    return Handle::cuda({.allow_tf32 = allow_tf32})
        .create_operator<Attention>()
        .explain({x, x, x})
        .kernel;
  };
  EXPECT_EQ(kernel(DType::f32, false), "cuda.tiles");
  EXPECT_EQ(kernel(DType::f64, true), "cuda.tiles");
  EXPECT_EQ(kernel(DType::f32, true), has_flash(handle()) ? "cuda.flash" : "cuda.tiles");
}

// A reason belongs to its plans, of which the handle keeps 1024. Under ASan, this also shows that
// none is read after them, or outlives them.
TEST_F(CudaDense, ReasonsStayWholeWhileOtherThreadsDropTheirPlans) {
  const auto reason_for = [&](int64_t batch) {
    const TensorLayout x({batch, 1, 1, 8}, DType::bf16);
    return handle().create_operator<Attention>().explain({x, x, x}).candidates.at(0).declined;
  };
  const std::string first = reason_for(1);
  EXPECT_NE(first, "");
  const auto ask_many = [&](int64_t from) {
    for (int64_t batch = from; batch < from + 1100; ++batch) ASSERT_EQ(reason_for(batch), first);
  };
  const std::jthread other(ask_many, 2000);
  ask_many(1);
}

}  // namespace
}  // namespace tenon::test
