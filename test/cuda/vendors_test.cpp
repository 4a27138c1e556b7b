#include "common/spatial.h"
#include "cuda/vendor/cublaslt.h"
#include "cuda/vendor/cudnn.h"
#include "support/backends.h"

// What the real cuBLASLt and cuDNN make of our descriptors. Most of it needs no GPU.

namespace tenon::test {
namespace {

using namespace detail;
using namespace detail::cuda;

TensorLayout bf16_of(const Shape& shape) { return {shape, DType::bf16}; }

ProductForm form_of(const TensorLayout& a, const TensorLayout& b, bool with_bias = false) {
  InputsOf<MatrixMul> in{{nullptr, a}, {nullptr, b}};
  if (with_bias) in.bias = {nullptr, {{b.shape().back()}, a.dtype()}};
  return {{{}, in, {{nullptr, Problem<MatrixMul>::deduce({}, in, {}).dst}}}, a.dtype()};
}

class CudaProductDescriptors : public testing::Test {
 protected:
  void SetUp() override {
    if (const char* failure = CublasLt::get().library.failure()) GTEST_SKIP() << failure;
  }

  template <class T, class Descriptor, class Attribute>
  static T read(const char* getter, Descriptor descriptor, Attribute attribute) {
    Library library = CublasLt::get().library;
    T value{};
    size_t written = 0;
    EXPECT_EQ(library.find<cublasStatus_t(Descriptor*, Attribute, void*, size_t, size_t*)>(getter)(
                  &descriptor, attribute, &value, sizeof(T), &written),
              CUBLAS_STATUS_SUCCESS);
    return value;
  }

  /// Rows, columns, leading dimension and the distance between matrices.
  static Dims geometry(const cublasLtMatrixLayoutOpaque_t& layout) {
    Dims values;
    for (const auto attribute :
         {CUBLASLT_MATRIX_LAYOUT_ROWS, CUBLASLT_MATRIX_LAYOUT_COLS, CUBLASLT_MATRIX_LAYOUT_LD,
          CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET}) {
      values.push_back(read<int64_t>("cublasLtMatrixLayoutGetAttribute", layout, attribute));
    }
    return values;
  }

  static int32_t setting(const ProductDescriptors& of, cublasLtMatmulDescAttributes_t attribute) {
    return read<int32_t>("cublasLtMatmulDescGetAttribute", of.operation, attribute);
  }
};

TEST_F(CudaProductDescriptors, ALinearLayerIsTheTransposedWeightTimesTheInput) {
  const ProductDescriptors linear(
      form_of(bf16_of({4, 8, 20}), bf16_of({48, 20}).permute({1, 0}), true), {});
  EXPECT_EQ(geometry(linear.a), (Dims{20, 48, 20, 0}));
  EXPECT_EQ(geometry(linear.b), (Dims{20, 32, 20, 0}));
  EXPECT_EQ(geometry(linear.d), (Dims{48, 32, 48, 0}));
  EXPECT_EQ(setting(linear, CUBLASLT_MATMUL_DESC_TRANSA), CUBLAS_OP_T);
  EXPECT_EQ(setting(linear, CUBLASLT_MATMUL_DESC_TRANSB), CUBLAS_OP_N);
  EXPECT_EQ(setting(linear, CUBLASLT_MATMUL_DESC_EPILOGUE), CUBLASLT_EPILOGUE_BIAS);
  EXPECT_EQ(read<uint32_t>("cublasLtMatmulPreferenceGetAttribute", linear.preference,
                           CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES),
            8U);
}

TEST_F(CudaProductDescriptors, ASharedFactorHasNoStrideBetweenBatches) {
  const ProductDescriptors batched(form_of(bf16_of({5, 6}), bf16_of({3, 6, 7})), {});
  EXPECT_EQ(geometry(batched.a), (Dims{7, 6, 7, 42}));
  EXPECT_EQ(geometry(batched.b), (Dims{6, 5, 6, 0}));
  EXPECT_EQ(geometry(batched.d), (Dims{7, 5, 7, 35}));
}

TEST_F(CudaProductDescriptors, Tf32NeedsTheHandlesLeave) {
  const ProductForm form = form_of({{8, 8}, DType::f32}, {{8, 8}, DType::f32});
  EXPECT_EQ(setting({form, {}}, CUBLASLT_MATMUL_DESC_COMPUTE_TYPE), CUBLAS_COMPUTE_32F);
  EXPECT_EQ(setting({form, {true, false}}, CUBLASLT_MATMUL_DESC_COMPUTE_TYPE),
            CUBLAS_COMPUTE_32F_FAST_TF32);
}

/// cuDNN checks each operation when its descriptor is finalised, which needs no GPU.
template <class Form>
void expect_objection(const Form& form, const testing::Matcher<std::string>& matcher) {
  const std::string objection = cudnn_objection(form, 90);
  if (objection.find("could not be loaded") != std::string::npos) GTEST_SKIP() << objection;
  EXPECT_THAT(objection, matcher);
}

TEST(CudaGraphDescriptors, HaveTheShapesThatCudnnComputes) {
  const auto image = [](const Shape& shape) {
    return TensorND(nullptr, channels_last(shape, DType::bf16));
  };
  const Convolution param{
      .stride = {2, 1}, .padding = {1, 0, 2, 3}, .dilation = {1, 2}, .groups = 2};
  const TensorND src = image({8, 64, 28, 28});
  const TensorND weight = image({32, 32, 3, 3});
  for (const int64_t width : {27, 28}) {
    const TensorND dst = image({8, 32, 15, width});
    for (const auto& [direction, tensors] :
         {std::pair{Direction::forward, Contraction{src, weight, {}, {}, dst}},
          {Direction::data, {dst, weight, {}, {}, src}},
          {Direction::filter, {dst, src, {}, {}, weight}}}) {
      const ConvolutionForm form({direction, param, tensors});
      width == 27 ? expect_objection(form, "")
                  : expect_objection(form, testing::HasSubstr("BAD_PARAM"));
    }
  }
}

TEST(CudaGraphDescriptors, OfAttentionTakeGroupedHeadsInAPackedTensor) {
  const TensorLayout packed = bf16_of({2, 128, 20, 64}).permute({0, 2, 1, 3});
  const TensorLayout q = packed.slice(1, 0, 12).layout;
  const TensorLayout k = packed.slice(1, 12, 16).layout;
  const TensorLayout dst = q.dense_like(q.shape(), DType::bf16);
  expect_objection(AttentionForm{{q, k, k, dst}, 0.125F, true}, "");
  expect_objection(AttentionForm{{q, k, k, dst, q, k, k, dst}, 0.125F, true}, "");
}

class CudaVendors : public WithHandle {
 protected:
  void SetUp() override { open(Backend::cuda); }

  template <class Op>
  void expect_taken(const Op& param, const InputsOf<Op, TensorLayout>& in) const {
    const Candidate first = handle().create_operator(param).explain(in).candidates.at(0);
    if (first.declined.find("could not be loaded") != std::string::npos)
      GTEST_SKIP() << first.declined;
    EXPECT_EQ(first.declined, "") << Op::signature.name;
  }
};

TEST_F(CudaVendors, TakeTheUsualLayers) {
  expect_taken<MatrixMul>({}, {bf16_of({256, 768}), bf16_of({768, 768}), bf16_of({768})});
  for (const DType dtype : {DType::bf16, DType::f32}) {
    const TensorLayout image({8, 64, 28, 28}, dtype);
    const TensorLayout weight({64, 64, 3, 3}, dtype);
    expect_taken<Convolution>({{1}, {1}}, {image, weight});
    expect_taken<ConvolutionBackwardData>({{1}, {1}}, {image, weight});
  }
  const TensorLayout heads = bf16_of({2, 12, 128, 64});
  expect_taken<Attention>({{}, true}, {heads, heads, heads});
  expect_taken<AttentionBackward>({{}, true},
                                  {heads, heads, heads, heads, heads, {{2, 12, 128}, DType::f32}});
}

}  // namespace
}  // namespace tenon::test
