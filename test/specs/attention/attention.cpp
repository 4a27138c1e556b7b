#include <cmath>

#include "specs/terms.h"

namespace tenon::test::attention {
namespace {

enum Option : unsigned {
  kCausal = 1,
  kMask = 2,
  kQueryLengths = 4,
  kKeyLengths = 8,
  kBottomRight = 16,
  kWindow = 32,
  kSoftcap = 64,
  kAlibi = 128,
  kSinks = 256,
  kDropout = 512,
  kPacked = 1024,  ///< It needs a batch of 1, and no lengths.
  kScoreOptions = kSoftcap | kAlibi | kSinks | kDropout,
};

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
  if (s.has(kBottomRight)) made.param.alignment = Attention::Alignment::bottom_right;
  if (s.has(kWindow)) {
    made.param.window_left = s.keys / 3;
    made.param.window_right = s.keys / 5;
  }
  if (s.has(kSoftcap)) made.param.softcap = 3;
  if (s.has(kAlibi)) made.inputs.alibi_slopes = widened(data({s.heads}, uniform(0, 0.02)));
  if (s.has(kSinks)) made.inputs.sinks = data({s.heads}, uniform(1, 3));
  if (s.has(kDropout)) {
    made.param.dropout = 0.25;
    made.param.seed = s.keys;
    made.inputs.offset = i64({}, {s.queries});
  }
  if (s.has(kPacked)) {
    made.inputs.q_offsets = indptr(3, s.queries / 9, s.queries - s.queries / 7);
    if (s.keys != s.queries) made.inputs.kv_offsets = indptr(3, s.keys / 9, s.keys);
  }
  return made;
}

AttentionBackward backward_of(const Attention& op) {
  return {op.scale,        op.causal,  op.alignment, op.window_left,
          op.window_right, op.softcap, op.dropout,   op.seed};
}

/// With a negative dst, nothing cancels here either.
Case<AttentionBackward> backward(const Sizes& s) {
  const Case<Attention> given = forward(s);
  const InputsOf<Attention, Input>& in = given.inputs;
  const Shape dst = s.of_queries(s.value_width);
  Case<AttentionBackward> made{
      given.name,
      backward_of(given.param),
      {data(dst, uniform(0.25, 1)), in.q, in.k, in.v, data(dst, uniform(-1, -0.25)),
       widened(data(dst.without(3), uniform(4, 5))), in.mask, in.q_lengths, in.kv_lengths,
       in.q_offsets, in.kv_offsets, in.alibi_slopes, in.sinks, in.offset},
      given.dtypes,
      given.tolerance};
  if (in.mask && s.keys % 2 == 0) made.hints.grad_mask = LayoutHint{};
  if (in.sinks) made.hints.grad_sinks = LayoutHint{};
  return made;
}

template <class Op>
std::vector<Case<Op>> cases(Case<Op> (*make)(const Sizes&)) {
  const DTypes one = {DType::f32};
  const std::vector<Sizes> sizes = {
      {1, 1, 1, 1, 1, 1, 1},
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
      {2, 4, 2, 1, 600, 4, 19, kKeyLengths, {DType::bf16, DType::f64}},
      {2, 3, 1, 2, 530, 9, 2, kMask | kQueryLengths, one},
      {1, 2, 1, 7, 6, 4, 3, kMask | kScoreOptions | kWindow | kBottomRight},
      {1, 1, 1, 70, 66, 2, 2, kMask | kDropout, one},
      {1, 2, 1, 200, 200, 2, 3, kPacked | kCausal | kScoreOptions, one},
      {1, 1, 1, 150, 330, 2, 2, kPacked | kWindow | kBottomRight, {DType::bf16}},
      {1, 1, 1, 300, 300, 1, 2, kCausal | kWindow, one},
      {2, 2, 1, 1, 600, 4, 3, kCausal | kBottomRight | kWindow | kKeyLengths | kScoreOptions, one},
      {1, 2, 1, 131, 72, 8, 8, kMask | kScoreOptions | kKeyLengths, {DType::f16}},
      {2, 4, 1, 3, 40, 16, 8, kMask | kAlibi | kQueryLengths, {DType::bf16}},
      {1, 2, 2, 3, 0, 4, 4, kSinks},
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
  auto options =
      static_cast<unsigned>(random.bits() % one_of<unsigned>(random, {2, 16, 2 * kPacked}));
  if ((options & kPacked) != 0) options &= ~(kQueryLengths | kKeyLengths);
  return {(options & kPacked) != 0 ? 1 : random.between(1, 2),
          kv_heads * (kv_heads == 1 ? random.between(1, 2) : 1),
          kv_heads,
          random.between(1, 9),
          random.between(1, 9),
          width(),
          width(),
          options};
}

Law gradient(const std::string& name, const Attention& op, bool is_packed) {
  const auto check = [=](const Handle& handle, Generator& random) {
    InputsOf<Attention, HostTensor> in{sample({1, 2, 3, 2}, random), sample({1, 1, 4, 2}, random),
                                       sample({1, 1, 4, 1}, random), sample({3, 4}, random)};
    if (is_packed) {
      in.q_offsets = i32({3}, {0, 1, 3});
      in.kv_offsets = i32({3}, {0, 1, 4});
      in.alibi_slopes = sample({2}, random);
      in.sinks = sample({2}, random);
    } else {
      in.q_lengths = i32({1}, {2});
    }
    const auto dst = [&] { return run(handle, op, in).dst; };
    const auto all = [&](const HostTensor& grad) {
      const auto saved = run(handle, op, in);
      return run(handle, backward_of(op),
                 {grad,
                  in.q,
                  in.k,
                  in.v,
                  saved.dst,
                  saved.lse,
                  in.mask,
                  in.q_lengths,
                  {},
                  in.q_offsets,
                  in.kv_offsets,
                  in.alibi_slopes,
                  in.sinks},
                 {.grad_mask = LayoutHint{},
                  .grad_sinks = in.sinks ? std::optional(LayoutHint{}) : std::nullopt});
    };
    using Grad = const HostTensor&;
    check_gradient_by(
        in.q, dst, [&](Grad grad) { return all(grad).grad_q; }, random);
    check_gradient_by(
        in.k, dst, [&](Grad grad) { return all(grad).grad_k; }, random);
    check_gradient_by(
        in.v, dst, [&](Grad grad) { return all(grad).grad_v; }, random);
    check_gradient_by(
        in.mask.value(), dst, [&](Grad grad) { return all(grad).grad_mask.value(); }, random);
    if (in.sinks)
      check_gradient_by(
          *in.sinks, dst, [&](Grad grad) { return all(grad).grad_sinks.value(); }, random);
  };
  return {name, check};
}

HostTensor column(const std::vector<double>& values) {
  return f32({1, 1, std::ssize(values), 1}, values);
}
HostTensor per_query(const std::vector<double>& values) {
  return precisely({1, 1, std::ssize(values)}, values);
}

const HostTensor kOnes = column({1, 1});
const HostTensor kValues = column({2, 4});
const HostTensor kFlat = column({0, 0, 0, 0, 0});
const HostTensor kPowers = column({1, 2, 4, 8, 16});
const HostTensor kSecondMasked = f32({2, 1}, {0, -kInf});
const double kTwoZeros = std::log(2.0);
const double kTwoOnes = 1 + kTwoZeros;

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
                {"a window includes its ends",
                 {.causal = true, .window_left = 1},
                 {kFlat, kFlat, kPowers},
                 {column({1, 1.5, 3, 6, 12}),
                  per_query({0, kTwoZeros, kTwoZeros, kTwoZeros, kTwoZeros})}},
                {"a cache",
                 {.causal = true, .alignment = Attention::Alignment::bottom_right},
                 {.q = column({0}), .k = kFlat, .v = kPowers, .kv_lengths = i32({1}, {4})},
                 {column({3.75}), per_query({std::log(4)})}},
                {"documents",
                 {.causal = true},
                 {.q = kFlat,
                  .k = kFlat,
                  .v = column({1, 2, 4, 8, kNaN}),
                  .q_offsets = i64({4}, {0, 2, 2, 4})},
                 {column({1, 1.5, 4, 6, 0}), per_query({0, kTwoZeros, 0, kTwoZeros, -kInf})}},
                {"a sink",
                 {},
                 {.q = column({1}), .k = column({1}), .v = column({6}), .sinks = f32({1}, {1})},
                 {column({3}), per_query({kTwoOnes})}},
                {"a cap comes before the mask and ALiBi",
                 {.softcap = 2},
                 {.q = column({1}),
                  .k = column({1000, 2000}),
                  .v = kValues,
                  .mask = f32({2}, {0, 5}),
                  .alibi_slopes = f32({}, {5})},
                 {column({3}), per_query({2 + kTwoZeros})}},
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
         {{}, {kOnes, kOnes, kOnes, zeros({2}, DType::boolean)}, "mask boolean[2] must be f32[2]"},
         {{.window_left = -1}, {kOnes, kOnes, kOnes}, "window_left = -1 is negative"},
         {{.softcap = 0}, {kOnes, kOnes, kOnes}, "softcap = 0 must be finite and more than 0"},
         {{},
          {.q = kOnes, .k = kFlat, .v = kFlat, .q_offsets = i32({2}, {0, 2})},
          "q f32[1,1,2,1] and k f32[1,1,5,1] differ in time, so kv_offsets is needed"},
         {{kInf}, {kOnes, kOnes, kOnes}, "scale = inf must be finite"}},
    .index_errors = {{{},
                      {kOnes, kOnes, kValues, std::nullopt, i32({1}, {-1})},
                      "q_lengths[0] = -1 is negative"},
                     {{},
                      {kOnes, kOnes, kValues, std::nullopt, std::nullopt, i32({1}, {3})},
                      "kv_lengths[0] = 3 exceeds the 2 positions"},
                     {{},
                      {.q = kOnes, .k = kOnes, .v = kValues, .q_offsets = i32({3}, {0, 2, 1})},
                      "q_offsets[2] = 1 is less than q_offsets[1] = 2"}},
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
    .gradients = {gradient("causal", {.causal = true}, false),
                  gradient("with every option",
                           {{}, false, Attention::Alignment::bottom_right, 1, 1, 0.5, 0.25, 7},
                           true)},
});

}  // namespace
}  // namespace tenon::test::attention
