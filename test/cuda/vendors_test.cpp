#include <cstdlib>

#include "common/ops/matmul/matrix_mul.h"
#include "cuda/deviceless/h100.h"
#include "cuda/vendor/cublaslt.h"
#include "cuda/vendor/cudnn.h"
#include "cuda/vendor/padded_product.h"
#include "support/backends.h"

// What the real cuBLASLt and cuDNN make of our descriptors. Most of it needs no GPU. The tests in
// deviceless/ take cuDNN through all its graphs.

namespace tenon::test {
namespace {

using namespace detail;
using namespace detail::cuda;

TensorLayout bf16_of(const Shape& shape) { return {shape, DType::bf16}; }

/// Skips the test, or with TENON_REQUIRE_GPU fails it. Call it last in `SetUp`.
void require_library(const char* failure) {
  if (failure == nullptr) return;
  if (std::getenv("TENON_REQUIRE_GPU") == nullptr) GTEST_SKIP() << failure;
  FAIL() << failure;
}

ProductForm form_of(const TensorLayout& a, const TensorLayout& b, bool with_bias = false) {
  InputsOf<MatrixMul> in{{nullptr, a}, {nullptr, b}};
  if (with_bias) in.bias = {nullptr, {{b.shape().back()}, a.dtype()}};
  const TensorND dst(nullptr, Problem<MatrixMul>::deduce({}, in, {}).dst);
  return {Problem<MatrixMul>({}, in, {dst}), a.dtype()};
}

class CudaProductDescriptors : public testing::Test {
 protected:
  void SetUp() override { require_library(CublasLt::get().library.failure()); }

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

TEST_F(CudaProductDescriptors, TheBiasStaysFusedBeforeAGelu) {
  const InputsOf<MatrixMul> in{{nullptr, bf16_of({32, 16})},
                               {nullptr, bf16_of({16, 48})},
                               ConstTensorND(nullptr, bf16_of({48}))};
  const Problem<MatrixMul> product({MatrixMul::Activation::gelu}, in,
                                   {{nullptr, bf16_of({32, 48})}});
  const ProductForm form(product, DType::bf16);
  EXPECT_EQ(form.result.dtype(), DType::f32);
  EXPECT_TRUE(form.whole.copies_bias);
  EXPECT_EQ(setting({form, {}}, CUBLASLT_MATMUL_DESC_EPILOGUE), CUBLASLT_EPILOGUE_BIAS);
}

TEST_F(CudaProductDescriptors, PaddingAlignsEveryMatrix) {
  for (int choices = 0; choices < 128; ++choices) {
    const auto has = [&](int bit) { return (choices >> bit & 1) != 0; };
    const int64_t rows = has(0) ? 25 : 24, depth = has(1) ? 19 : 16, columns = has(2) ? 44 : 40;
    const auto matrices = [&](int64_t height, int64_t width, bool transposed) {
      // The last choice gives each tensor an odd pitch.
      const int64_t along = transposed ? height : width, across = transposed ? width : height;
      const int64_t pitch = has(6) ? (along + 1) | 1 : along;
      const TensorLayout layout({3, across, along}, {across * pitch, pitch, 1}, DType::bf16);
      return TensorND(nullptr, transposed ? layout.permute({0, 2, 1}) : layout);
    };
    const Product product(Contraction{.left = matrices(rows, depth, has(3)),
                                      .right = matrices(depth, columns, has(4)),
                                      .bias = {},
                                      .addend = {},
                                      .output = matrices(rows, columns, has(5))});
    Arena arena;
    const ProductDescriptors padded({Product(aligned_tensors(product, 8, arena)), DType::bf16}, {});
    for (const cublasLtMatrixLayoutOpaque_t& layout : {padded.a, padded.b, padded.d}) {
      const Dims sizes = geometry(layout);
      EXPECT_EQ((sizes[0] | sizes[2] | sizes[3]) % 8, 0) << "choices " << choices;
    }
  }
}

TEST_F(CudaProductDescriptors, Tf32NeedsTheHandlesLeave) {
  const ProductForm form = form_of({{8, 8}, DType::f32}, {{8, 8}, DType::f32});
  EXPECT_EQ(setting({form, {}}, CUBLASLT_MATMUL_DESC_COMPUTE_TYPE), CUBLAS_COMPUTE_32F);
  EXPECT_EQ(setting({form, {true, false}}, CUBLASLT_MATMUL_DESC_COMPUTE_TYPE),
            CUBLAS_COMPUTE_32F_FAST_TF32);
}

class CudaRunTimeEngines : public testing::Test {
 protected:
  void SetUp() override {
    if (dlopen("libcuda.so.1", RTLD_NOW) != nullptr) GTEST_SKIP() << "this machine has a driver";
    plan_for({{kH100}});
    require_library(load_cudnn());
  }
  void TearDown() override { plan_for(std::nullopt); }
};

TEST_F(CudaRunTimeEngines, SayWhatTheyCouldNotLoad) {
  const TensorLayout x = bf16_of({2, 12, 128, 64});
  const auto plans = make_plans(AttentionForm{{x, x, x, x}, 0.125F, true}, {}, {0, 90});
  EXPECT_THAT(plans->offer(0).declined, testing::HasSubstr("could not load NVRTC or the driver"));
}

class CudaVendors : public WithHandle {
 protected:
  void SetUp() override {
    open(Backend::cuda);
    const char* const of_cublas = CublasLt::get().library.failure();
    if (!IsSkipped()) require_library(of_cublas != nullptr ? of_cublas : load_cudnn());
  }

  template <class Op>
  void expect_taken(const Op& param, const InputsOf<Op, TensorLayout>& in) const {
    const auto op = handle().create_operator(param);
    EXPECT_EQ(op.pinned(op.kernels().at(0)).explain(in).candidates.at(0).declined, "")
        << Op::signature.name;
  }
};

TEST_F(CudaVendors, TakeTheUsualLayers) {
  expect_taken<MatrixMul>({}, {bf16_of({256, 768}), bf16_of({768, 768}), bf16_of({768})});
  for (const DType dtype : {DType::bf16, DType::f32}) {
    const TensorLayout image({8, 64, 28, 28}, dtype);
    const TensorLayout weight({64, 64, 3, 3}, dtype);
    expect_taken<Convolution>({{1}, {1}}, {image, weight});
    expect_taken<Convolution>({{1}, {1}}, {image, weight, TensorLayout({64}, dtype)});
    expect_taken<ConvolutionBackwardData>({{1}, {1}}, {image, weight});
    expect_taken<ConvolutionBackwardFilter>(
        {{1}, {1}}, {image, image, TensorLayout(weight.shape(), DType::f32)});
  }
  const TensorLayout heads = bf16_of({2, 12, 128, 64});
  expect_taken<Attention>({{}, true}, {heads, heads, heads});
  expect_taken<AttentionBackward>({{}, true},
                                  {heads, heads, heads, heads, heads, {{2, 12, 128}, DType::f32}});
}

}  // namespace
}  // namespace tenon::test
