#include <cuda_runtime_api.h>

#include <cmath>

#include "support/backends.h"
#include "support/literals.h"

// Attention on tensor cores, over several blocks and steps. The specs keep to positive data, under
// which a query weighs its keys much alike. Here the data has both signs and a few keys dominate
// each softmax, so one row or column in the wrong place is far outside the tolerance.

namespace tenon::test::flash {
namespace {

constexpr std::string_view kKernel = "cuda.flash";
constexpr auto kAtEnds = Attention::Alignment::bottom_right;

using HostInputs = InputsOf<Attention, HostTensor>;

struct Sizes {
  int64_t batch, heads, kv_heads, queries, keys, width, value_width;
};

class CudaFlash : public WithHandle, public testing::WithParamInterface<DType> {
 protected:
  void SetUp() override {
    open(Backend::cuda);
    if (IsSkipped() || HasFailure()) return;
    const TensorLayout x({1, 1, 1, 8}, DType::bf16);
    const auto op = handle().create_operator<Attention>().pinned(kKernel);
    if (!op.explain({x, x, x}).kernel.empty()) return;
    ASSERT_THAT(to_string(op.explain({x, x, x})), testing::HasSubstr("compute capability 8.0"));
    GTEST_SKIP() << "this GPU lacks the matrix instructions";
  }

  static DType dtype() { return GetParam(); }

  /// Multiples of 1/64, which every dtype holds exactly, so that only the kernel rounds.
  HostTensor draw(const Shape& shape, double reach, DType its_dtype = dtype()) {
    HostTensor tensor(shape, its_dtype);
    const auto most = static_cast<int64_t>(64 * reach);
    for (int64_t i = 0; i < tensor.numel(); ++i)
      tensor.set(i, static_cast<double>(random_.between(-most, most)) / 64);
    return tensor;
  }

  HostInputs inputs(const Sizes& s) {
    return {draw({s.batch, s.heads, s.queries, s.width}, 2),
            draw({s.batch, s.kv_heads, s.keys, s.width}, 3),
            draw({s.batch, s.kv_heads, s.keys, s.value_width}, 1)};
  }

  /// A fifth of it is -inf.
  HostTensor mask(const Shape& shape, DType its_dtype) {
    HostTensor tensor = draw(shape, 2, its_dtype);
    for (int64_t i = 0; i < tensor.numel(); ++i) {
      if (random_.chance(0.2)) tensor.set(i, -kInf);
    }
    return tensor;
  }

  /// An error may be a rounding of the element itself, and one of the largest element.
  template <class Op>
  static Checker<Op> checker(const Op& param) {
    const Handle relaxed = Handle::cuda({.allow_tf32 = true});
    const auto op = relaxed.create_operator(param).pinned(kKernel);
    const int64_t roundings_of_f32 = dtype() == DType::bf16 ? 1 << 16 : 1 << 13;
    return Checker<Op>(relaxed)
        .set_param(param)
        .set_contract(false)
        .set_tolerance({.ulps = 1, .terms = roundings_of_f32 * roundings_of_f32})
        .set_kernel(
            [=](const auto& in, const auto& out, Workspace scratch) { op.exec(in, out, scratch); },
            [=](const auto& in, const auto& out) { return op.get_workspace_in_bytes(in, out); });
  }

  static void check_forward(const Attention& op, const HostInputs& in) { checker(op).exec(in); }

  void check_backward(const Attention& op, const HostInputs& in) {
    const auto [dst, lse] = Checker<Attention>(Handle::naive()).set_param(op).run(in);
    const auto if_given = [](const auto& input) {
      return input ? std::optional(LayoutHint{}) : std::nullopt;
    };
    checker(AttentionBackward{op.scale, op.causal, op.alignment, op.window_left, op.window_right,
                              op.softcap, op.dropout, op.seed})
        .set_hints({.grad_mask = if_given(in.mask), .grad_sinks = if_given(in.sinks)})
        .exec({draw(dst.layout().shape(), 1), in.q, in.k, in.v, dst, lse, in.mask, in.q_lengths,
               in.kv_lengths, in.q_offsets, in.kv_offsets, in.alibi_slopes, in.sinks, in.offset});
  }

  void check(const Attention& op, const HostInputs& in) {
    check_forward(op, in);
    check_backward(op, in);
  }

  /// Whether a block may have this much shared memory, for heads of 16-bit floats.
  static bool has_room(int kib) {
    int bytes = 0;
    EXPECT_EQ(cudaDeviceGetAttribute(&bytes, cudaDevAttrMaxSharedMemoryPerBlockOptin, 0),
              cudaSuccess);
    return bytes >= (dtype() == DType::f32 ? 2 : 1) * kib * 1024;
  }

 private:
  Generator random_{1};
};

TEST_P(CudaFlash, FollowsTheBandAcrossBlocks) {
  check({.causal = true}, inputs({1, 2, 1, 140, 140, 64, 64}));
  check({.alignment = kAtEnds, .window_left = 75, .window_right = 11},
        inputs({1, 1, 1, 135, 210, 24, 40}));
  // The first 90 queries see no key.
  check({.causal = true, .alignment = kAtEnds}, inputs({1, 1, 1, 160, 70, 16, 16}));
}

TEST_P(CudaFlash, TakesHeadsOfEverySize) {
  check({.scale = -0.3}, inputs({1, 1, 1, 35, 67, 37, 21}));
  if (has_room(64)) check({}, inputs({1, 1, 1, 70, 70, 128, 80}));
  if (!has_room(110)) return;
  check({}, inputs({1, 1, 1, 20, 70, 256, 256}));
  check({}, inputs({1, 1, 1, 70, 40, 192, 128}));
  check({}, inputs({1, 1, 1, 20, 40, 8, 136}));
}

TEST_P(CudaFlash, AddsMasksOfEitherDtype) {
  HostInputs in = inputs({2, 2, 1, 70, 104, 16, 16});
  in.kv_lengths = i32({2}, {104, 45});
  for (const DType its_dtype : {dtype(), DType::f32}) {
    in.mask = mask({2, 2, 70, 104}, its_dtype);
    check({.window_left = 21}, in);
  }
  in.mask = mask({2, 1, 1, 104}, dtype());
  check({}, in);
  // Its rows are not aligned.
  in = inputs({1, 1, 1, 130, 67, 8, 8});
  in.mask = mask({130, 67}, dtype());
  check({.softcap = 4}, in);
}

TEST_P(CudaFlash, DropsTheSameWeightsAsTheReferenceInUnalignedDocuments) {
  HostInputs in = inputs({1, 2, 1, 200, 230, 16, 16});
  in.q_offsets = i32({5}, {3, 14, 14, 153, 197});
  in.kv_offsets = i64({5}, {5, 50, 61, 170, 229});
  in.alibi_slopes = f32({2}, {0.125, 0.03125});
  in.sinks = f32({2}, {2, 4});
  in.offset = i64({}, {9});
  check({.alignment = kAtEnds, .window_right = 40, .softcap = 6, .dropout = 0.3, .seed = 5}, in);
}

TEST_P(CudaFlash, NeverReadsPadding) {
  HostInputs in = inputs({1, 1, 1, 150, 100, 16, 16});
  in.q_lengths = i32({1}, {75});
  in.kv_lengths = i32({1}, {41});
  in.mask = draw({150, 100}, 1);
  const auto spoil = [](HostTensor& tensor, int64_t rows, int64_t columns) {
    const int64_t width = tensor.layout().shape().back();
    for (int64_t i = 0; i < tensor.numel(); ++i) {
      if (i / width >= rows || i % width >= columns) tensor.set(i, kNaN);
    }
  };
  spoil(in.q, 75, 16);
  spoil(in.k, 41, 16);
  spoil(in.v, 41, 16);
  spoil(*in.mask, 75, 41);
  check({}, in);
}

TEST_P(CudaFlash, StacksTheHeadsOfAGroupWhenQueriesAreFew) {
  // A block has room for 32 or 16 heads of three queries, so a group ends within a later one.
  HostInputs in = inputs({1, 74, 2, 3, 40, 8, 8});
  in.mask = mask({74, 3, 40}, dtype());
  in.alibi_slopes = draw({74}, 0.25);
  in.sinks = draw({74}, 3);
  check({.causal = true, .alignment = kAtEnds}, in);

  in = inputs({1, 4, 1, 50, 120, 8, 8});
  in.q_offsets = i32({6}, {0, 1, 2, 45, 47, 50});
  in.kv_offsets = i32({6}, {0, 40, 41, 90, 100, 120});
  check({.causal = true, .alignment = kAtEnds}, in);
}

TEST_P(CudaFlash, CutsALongCacheIntoParts) {
  const auto workspace_for = [](int64_t keys) {
    const TensorLayout cache({2, 1, keys, 16}, DType::bf16);
    const auto op = Handle::cuda().create_operator<Attention>().pinned(kKernel);
    return op.get_workspace_in_bytes({TensorLayout({2, 4, 2, 16}, DType::bf16), cache, cache});
  };
  ASSERT_GT(workspace_for(800), workspace_for(80));
  HostInputs in = inputs({2, 4, 1, 2, 800, 16, 16});
  // The second sample leaves parts with no key, and has a query that is padding.
  in.q_lengths = i32({2}, {2, 1});
  in.kv_lengths = i32({2}, {777, 20});
  in.sinks = f32({4}, {-kInf, 1, 5, 9});
  check_forward({.causal = true, .alignment = kAtEnds}, in);
  if (has_room(110)) check_forward({.dropout = 0.5}, inputs({1, 1, 1, 1, 520, 16, 200}));
}

// Each step's scores lie above those before, by less than makes a warp rescale and then by more.
TEST_P(CudaFlash, RescalesAsTheScoresRise) {
  HostInputs in = inputs({1, 2, 1, 4, 250, 8, 8});
  in.alibi_slopes = f32({2}, {0.125, 4});
  check({.alignment = kAtEnds}, in);
}

// The scores vanish in the sum with such a mask, so they are 0 here, to vanish in f64 too.
TEST_P(CudaFlash, AttendsEvenlyUnderALargeFiniteMask) {
  for (const double hidden : {-1e9, double{std::numeric_limits<float>::lowest()}}) {
    constexpr int64_t kQueries = 140, kKeys = 40, kFirstHidden = 130;
    HostInputs in = inputs({1, 1, 1, kQueries, kKeys, 8, 8});
    in.mask = zeros({kQueries, kKeys});
    for (int64_t i = kFirstHidden * kKeys; i < in.mask->numel(); ++i) in.mask->set(i, hidden);
    for (int64_t i = kFirstHidden * 8; i < in.q.numel(); ++i) in.q.set(i, 0);
    check({}, in);
  }
}

INSTANTIATE_TEST_SUITE_P(, CudaFlash, testing::Values(DType::f16, DType::bf16, DType::f32),
                         [](const auto& each) { return to_string(each.param); });

}  // namespace
}  // namespace tenon::test::flash
