#include "cuda/deviceless/planning.h"

namespace tenon::test::attentions {
namespace {

/// How q, k and v, or their gradients, lie in memory.
enum class Order : uint8_t { heads_first, time_first, packed, rows_apart };

struct Query {
  int64_t batch, heads, kv_heads, queries, keys, width, value_width;
  bool causal = false;
  Order order = Order::heads_first;
  DType dtype = DType::bf16;
  bool allow_nondeterministic = false;

  TensorLayout tensor(int64_t its_heads, int64_t time, int64_t dim) const {
    if (order == Order::heads_first) return {{batch, its_heads, time, dim}, dtype};
    if (order == Order::rows_apart)
      return TensorLayout({batch, its_heads, dim, time}, dtype).permute({0, 1, 3, 2});
    const int64_t all = order == Order::packed ? heads + 2 * kv_heads : its_heads;
    return TensorLayout({batch, time, all, dim}, dtype)
        .permute({0, 2, 1, 3})
        .slice(1, 0, its_heads)
        .layout;
  }

  /// Of the forward pass, or else of the backward one.
  Explanation explain(bool forward, bool pins_cudnn = true) const {
    const Handle handle = Handle::cuda({.allow_nondeterministic = allow_nondeterministic});
    const TensorLayout q = tensor(heads, queries, width);
    const TensorLayout k = tensor(kv_heads, keys, width);
    const TensorLayout v = tensor(kv_heads, keys, value_width);
    const auto attend = handle.create_operator(Attention{{}, causal});
    // Tensors that cuDNN can take as they are must not be copied.
    const char* const kernel = order == Order::rows_apart ? "cuda.cudnn.packed" : "cuda.cudnn";
    const auto chosen = [&](const auto& op) { return pins_cudnn ? op.pinned(kernel) : op; };
    if (forward) return chosen(attend).explain({q, k, v});
    const auto [dst, lse] = attend.deduce_layout({q, k, v});
    return chosen(handle.create_operator(AttentionBackward{{}, causal}))
        .explain({dst, q, k, v, dst, lse}, {q, k, v});
  }

  std::string name() const {
    return detail::text("{}, causal {}, order {}, {}, allow_nondeterministic {}",
                        Dims{batch, heads, kv_heads, queries, keys, width, value_width}, causal,
                        static_cast<int>(order), dtype, allow_nondeterministic);
  }
};

void expect_planned(const Query& query, bool forward) {
  const Explanation explanation = query.explain(forward);
  EXPECT_NE(explanation.kernel, "") << (forward ? "forward " : "backward ") << query.name() << '\n'
                                    << to_string(explanation);
}

void expect_planned(const Query& query) {
  expect_planned(query, true);
  expect_planned(query, false);
}

const Query kGpt2{8, 12, 12, 1024, 1024, 64, 64, true, Order::packed};

using CudnnAttention = WithAbsentH100;

TEST_F(CudnnAttention, PlansTheLayersOfRealModels) {
  // GPT-2, Llama, Falcon's single key head, a vision transformer, Whisper's cross-attention and
  // DeepSeek's wider keys.
  for (Query query : {kGpt2,
                      {1, 32, 8, 8192, 8192, 128, 128, true, Order::time_first},
                      {2, 71, 1, 2048, 2048, 64, 64, true, Order::packed},
                      {64, 12, 12, 197, 197, 64, 64, false, Order::packed, DType::f16},
                      {8, 6, 6, 448, 1500, 64, 64, false, Order::time_first, DType::f16},
                      {1, 16, 16, 4096, 4096, 192, 128, true}}) {
    expect_planned(query);
    query.allow_nondeterministic = true;
    expect_planned(query, false);
  }
  // One step of decoding, Gemma's heads, and the most batches and heads that cuDNN is given.
  expect_planned({16, 32, 8, 1, 4097, 128, 128}, true);
  expect_planned({2, 8, 1, 2048, 2048, 256, 256, true}, true);
  expect_planned({65535, 1, 1, 2, 2, 8, 8});
  expect_planned({1, 65535, 1, 2, 2, 8, 8});
}

TEST_F(CudnnAttention, PlansRandomLayers) {
  for (int seed = 0; seed < cases(100); ++seed) {
    Generator random(seed);
    const auto time = [&] { return random.between(2, one_of(random, {8, 300, 5000})); };
    const int64_t kv_heads = one_of(random, {1, 2, 8});
    Query query{one_of(random, {1, 3, 16}),
                kv_heads * one_of(random, {1, 1, 2, 5}),
                kv_heads,
                time(),
                time(),
                8 * random.between(1, 16),
                0};
    query.value_width = random.chance(0.7) ? query.width : 8 * random.between(1, 16);
    if (random.chance(0.5)) query.keys = query.queries;
    query.causal = random.chance(0.5);
    query.order = static_cast<Order>(random.between(0, 3));
    query.dtype = one_of(random, {DType::bf16, DType::f16});
    query.allow_nondeterministic = random.chance(0.5);
    expect_planned(query, true);
    if (query.keys % 128 != 64) expect_planned(query, false);
  }
}

TEST_F(CudnnAttention, CompilesTheKernelsOfATrainingStep) {
  compile_kernels();
  expect_planned(kGpt2);
}

TEST_F(CudnnAttention, LeavesTheBackwardPassToUsIfItsWorkspaceIsOutOfProportion) {
  compile_kernels();  // A plan knows its workspace only once it is built.
  EXPECT_EQ(kGpt2.explain(false, false).kernel, "cuda.cudnn");

  Query llama{1, 32, 8, 8192, 8192, 128, 128, true};
  const Explanation repeatable = llama.explain(false, false);
  EXPECT_EQ(repeatable.kernel, "cuda.flash");
  EXPECT_GT(repeatable.candidates.at(0).workspace_bytes, size_t{4} << 30);
  EXPECT_LT(repeatable.candidates.at(2).workspace_bytes, size_t{5} << 20);

  llama.allow_nondeterministic = true;
  EXPECT_EQ(llama.explain(false, false).kernel, "cuda.cudnn");
}

TEST_F(CudnnAttention, IsNotGivenWhatItIsKnownToGetWrong) {
  const auto reason = [](const Query& query, bool forward) {
    return query.explain(forward).candidates.at(0).declined;
  };
  EXPECT_THAT(reason({65536, 1, 1, 2, 2, 8, 8}, true), testing::HasSubstr("above 65535"));
  EXPECT_THAT(reason({2, 2, 2, 704, 704, 64, 64}, false), testing::HasSubstr("on Hopper"));
}

}  // namespace
}  // namespace tenon::test::attentions
