#include <cmath>

#include "specs/terms.h"

namespace tenon::test::attention {
namespace {

enum Option : unsigned { kCausal = 1, kMask = 2, kQueryLengths = 4, kKeyLengths = 8 };

struct Sizes {
  int64_t batch, heads, kv_heads, queries, keys, width, value_width;
  unsigned options = 0;
  DTypes dtypes{};

  bool has(Option option) const { return (options & option) != 0; }
  Shape of_queries(int64_t columns) const { return {batch, heads, queries, columns}; }
  std::string name() const {
    return to_string(Dims{batch, heads, kv_heads, queries, keys, width, value_width}) +
           ", options " + std::to_string(options);
  }
  /// A kernel may round its probabilities. Then come the errors of a score, and of two sums.
  Tolerance tolerance() const { return {2, 64 + 4 * (width + keys + queries * heads)}; }
};

/// A fifth of it is -inf, and so is all of its first row.
Input mask(const Shape& shape) {
  return Input([=](DType dtype, Generator& random) {
    HostTensor tensor = wide_if(random.chance(0.5), data(shape, uniform(0, 1)))(dtype, random);
    for (int64_t i = 0; i < tensor.numel(); ++i) {
      if (i < shape.back() || random.chance(0.2)) tensor.set(i, -kInf);
    }
    return tensor;
  });
}

/// All is positive, so that nothing cancels.
Case<Attention> forward(const Sizes& s) {
  Case<Attention> made{s.name(),
                       {2.0 / static_cast<double>(s.width + 1), s.has(kCausal)},
                       {data(s.of_queries(s.width), uniform(0.5, 2)),
                        data({s.batch, s.kv_heads, s.keys, s.width}, uniform(0.25, 1.5)),
                        data({s.batch, s.kv_heads, s.keys, s.value_width}, uniform(0.25, 2))},
                       s.dtypes,
                       s.tolerance()};
  if (s.has(kMask))
    made.inputs.mask =
        mask(s.has(kCausal) ? Shape{s.queries, s.keys} : Shape{s.batch, 1, s.queries, s.keys});
  if (s.has(kQueryLengths)) made.inputs.q_lengths = indices({s.batch}, 0, s.queries);
  if (s.has(kKeyLengths)) made.inputs.kv_lengths = indices({s.batch}, 0, s.keys);
  return made;
}

/// With a negative dst, nothing cancels here either.
Case<AttentionBackward> backward(const Sizes& s) {
  const Case<Attention> given = forward(s);
  const auto& [q, k, v, its_mask, q_lengths, kv_lengths] = given.inputs;
  const Shape dst = s.of_queries(s.value_width);
  return {given.name,
          {given.param.scale, given.param.causal},
          {data(dst, uniform(0.25, 1)), q, k, v, data(dst, uniform(-1, -0.25)),
           widened(data(dst.without(3), uniform(4, 5))), its_mask, q_lengths, kv_lengths},
          given.dtypes,
          given.tolerance};
}

template <class Op>
std::vector<Case<Op>> cases(Case<Op> (*make)(const Sizes&)) {
  const DTypes one = {DType::f32};
  const std::vector<Sizes> sizes = {{1, 1, 1, 1, 1, 1, 1},
                                    {2, 2, 1, 5, 7, 8, 16, kCausal},
                                    {1, 4, 2, 7, 3, 8, 8},
                                    {2, 2, 2, 3, 1, 8, 8, 0, {DType::bf16}},
                                    {3, 2, 2, 6, 5, 3, 5, kMask | kQueryLengths | kKeyLengths},
                                    {0, 2, 2, 3, 3, 4, 4, kKeyLengths},
                                    {1, 0, 1, 3, 3, 4, 4},
                                    {1, 0, 0, 3, 3, 4, 4},
                                    {1, 1, 1, 0, 3, 4, 4},
                                    {1, 1, 1, 3, 0, 4, 4},
                                    {1, 1, 1, 3, 3, 0, 4},
                                    {1, 1, 1, 3, 3, 4, 0},
                                    {9, 2, 2, 2, 2, 2, 2, kKeyLengths, one},
                                    {1, 1, 1, 135, 133, 2, 3, kCausal, one},
                                    {1, 2, 1, 130, 50, 1, 2, kCausal | kMask, {DType::bf16}},
                                    {2, 1, 1, 18, 100, 2, 2, kMask | kKeyLengths, one},
                                    {2, 1, 1, 140, 4, 2, 2, kQueryLengths, one},
                                    {1, 1, 1, 3, 4, 70, 67, 0, {DType::f16, DType::f32}}};
  std::vector<Case<Op>> all;
  all.reserve(sizes.size());
  for (const Sizes& each : sizes) all.push_back(make(each));
  return all;
}

/// Every score is -128, so exp(0 - lse) overflows in a kernel that gives 0 to the keys beyond the
/// end of its last tile. cuDNN's has done that at these sizes.
std::vector<Case<AttentionBackward>> backward_cases() {
  std::vector<Case<AttentionBackward>> all = cases(backward);
  for (const auto& [queries, keys] : {std::pair{2, 64}, {1, 128}}) {
    const Sizes s{1, 1, 1, queries, keys, 8, 8, 0, {DType::bf16}};
    Case<AttentionBackward>& low = all.emplace_back(backward(s));
    low.name += ", with low scores";
    low.param.scale = 1;
    low.inputs.q = data(s.of_queries(8), uniform(4, 4));
    low.inputs.k = data({1, 1, keys, 8}, uniform(-4, -4));
    low.inputs.lse = widened(data({1, 1, queries}, uniform(-124, -123)));
  }
  return all;
}

Sizes random_sizes(Generator& random) {
  const int64_t kv_heads = random.between(1, 2);
  const auto width = [&] { return random.chance(0.5) ? 8 : random.between(1, 9); };
  return {random.between(1, 2),
          kv_heads * (kv_heads == 1 ? random.between(1, 2) : 1),
          kv_heads,
          random.between(1, 9),
          random.between(1, 9),
          width(),
          width(),
          static_cast<unsigned>(random.bits() % (random.chance(0.5) ? 2 : 16))};
}

void gradient(const Handle& handle, Generator& random) {
  HostTensor q = sample({1, 2, 3, 2}, random);
  HostTensor k = sample({1, 1, 4, 2}, random);
  HostTensor v = sample({1, 1, 4, 1}, random);
  const HostTensor bias = sample({3, 4}, random);
  const HostTensor q_lengths = i32({1}, {2});
  const bool causal = random.chance(0.5);
  const auto attend = [&] {
    return run(handle, Attention{{}, causal}, {q, k, v, bias, q_lengths});
  };
  const auto dst = [&] { return attend().dst; };
  const auto all = [&](const HostTensor& grad) {
    const auto saved = attend();
    return run(handle, AttentionBackward{{}, causal},
               {grad, q, k, v, saved.dst, saved.lse, bias, q_lengths});
  };
  check_gradient_by(
      q, dst, [&](const HostTensor& grad) { return all(grad).grad_q; }, random);
  check_gradient_by(
      k, dst, [&](const HostTensor& grad) { return all(grad).grad_k; }, random);
  check_gradient_by(
      v, dst, [&](const HostTensor& grad) { return all(grad).grad_v; }, random);
}

HostTensor column(const std::vector<double>& values) {
  return f32({1, 1, std::ssize(values), 1}, values);
}
HostTensor per_query(const std::vector<double>& values) {
  return precisely({1, 1, std::ssize(values)}, values);
}

const HostTensor kOnes = column({1, 1});
const HostTensor kValues = column({2, 4});
const HostTensor kSecondMasked = f32({2, 1}, {0, -kInf});
const double kTwoOnes = 1 + std::log(2.0);

const bool kRegistered = register_spec<Attention>({
    .dtypes = kFloats,
    .tolerance = rounded_once(2),
    .cases = cases(forward),
    .generate = [](Generator& random) { return forward(random_sizes(random)); },
    .answers = {{"a masked row",
                 {},
                 {kOnes, kOnes, kValues, kSecondMasked},
                 {column({3, 0}), per_query({kTwoOnes, -kInf})}},
                {"causal from the top left",
                 {1, true},
                 {kOnes, column({1, 1, 1}), column({2, 4, 9})},
                 {column({2, 3}), per_query({1, kTwoOnes})}},
                {"padding is not read",
                 {},
                 {column({1, kNaN}), column({1, kNaN}), column({2, kNaN}), std::nullopt,
                  i32({1}, {1}), i32({1}, {1})},
                 {column({2, 0}), per_query({1, -kInf})}},
                {"large scores",
                 {1},
                 {column({100, -100}), column({10, 20}), kValues},
                 {column({4, 2}), per_query({2000, -1000})}},
                {"NaN",
                 {},
                 {column({kNaN, 1}), kOnes, kValues},
                 {column({kNaN, 3}), per_query({kNaN, kTwoOnes})}},
                {"the default scale",
                 {},
                 {filled({1, 1, 1, 4}, 1), filled({1, 1, 1, 4}, 3), column({7})},
                 {column({7}), per_query({6})}}},
    .layout_errors =
        {{{}, {zeros({2, 1}), kOnes, kOnes}, "q f32[2,1] must have rank 4"},
         {{}, {kOnes, zeros({1, 1, 2, 3}), kOnes}, "k f32[1,1,2,3] must be f32[1,1,2,1]"},
         {{}, {kOnes, kOnes, zeros({1, 1, 3, 1})}, "v f32[1,1,3,1] must be f32[1,1,2,1]"},
         {{},
          {zeros({1, 1, 1, 0}), zeros({1, 1, 2, 0}), zeros({1, 1, 2, 0})},
          "k f32[1,1,2,0] and v f32[1,1,2,0] cannot both have a dim of 0"},
         {{},
          {zeros({1, 3, 1, 1}), zeros({1, 2, 1, 1}), zeros({1, 2, 1, 1})},
          "the 2 heads of k f32[1,2,1,1] do not divide the 3 of q f32[1,3,1,1]"},
         {{}, {kOnes, kOnes, kOnes, zeros({3})}, "mask f32[3] does not broadcast to [1,1,2,2]"},
         {{},
          {kOnes, kOnes, kOnes, zeros({2}, DType::boolean)},
          "mask boolean[2] must be a float like q or lse"},
         {{kInf}, {kOnes, kOnes, kOnes}, "scale = inf must be finite"}},
    .index_errors = {{{},
                      {kOnes, kOnes, kValues, std::nullopt, i32({1}, {-1})},
                      "q_lengths[0] = -1 is negative"},
                     {{},
                      {kOnes, kOnes, kValues, std::nullopt, std::nullopt, i32({1}, {3})},
                      "kv_lengths[0] = 3 exceeds the 2 positions"}},
    .tuned_f64 = false,
});

const HostTensor kMaskedLse = f32({1, 1, 2}, {kTwoOnes, -kInf});

const bool kBackwardRegistered = register_spec<AttentionBackward>({
    .dtypes = kFloats,
    .tolerance = rounded_once(4),
    .cases = backward_cases(),
    .generate = [](Generator& random) { return backward(random_sizes(random)); },
    .answers = {{"a masked row",
                 {},
                 {kOnes, kOnes, kOnes, kValues, column({3, 0}), kMaskedLse, kSecondMasked},
                 {column({0, 0}), column({-0.5, 0.5}), column({0.5, 0.5})}},
                {"padding is not read",
                 {},
                 {column({1, kNaN}), column({1, kNaN}), column({1, kNaN}), column({2, kNaN}),
                  column({2, kNaN}), f32({1, 1, 2}, {1, kNaN}), std::nullopt, i32({1}, {1}),
                  i32({1}, {1})},
                 {column({0, 0}), column({0, 0}), column({1, 0})}}},
    .layout_errors = {{{},
                       {kOnes, kOnes, kOnes, kOnes, kOnes, zeros({2})},
                       "lse f32[2] must be f32[1,1,2]"},
                      {{},
                       {column({1}), kOnes, kOnes, kOnes, kOnes, kMaskedLse},
                       "grad_dst f32[1,1,1,1] must be f32[1,1,2,1]"}},
    .index_errors = {{{},
                      {kOnes, kOnes, kOnes, kValues, column({1, 0}), kMaskedLse, std::nullopt,
                       i32({1}, {3})},
                      "q_lengths[0] = 3 exceeds the 2 positions"}},
    .gradients = {{"q, k and v", gradient}},
    .tuned_f64 = false,
});

}  // namespace
}  // namespace tenon::test::attention
