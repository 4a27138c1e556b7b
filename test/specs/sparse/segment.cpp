#include "specs/terms.h"

namespace tenon::test::segment {
namespace {

using Mode = SegmentReduce::Mode;

struct Sizes {
  int64_t segments;
  Shape rows;
  DTypes dtypes{};
  int64_t margin = 0;  ///< Rows at each end that are in no segment.

  std::string name() const { return std::to_string(segments) + " of " + to_string(rows); }
  Input offsets() const { return indptr(segments, margin, rows[0] - margin); }
};

bool picks(Mode mode) { return mode == Mode::max || mode == Mode::min; }

Case<SegmentReduce> reduce(const Sizes& s, Mode mode) {
  Case<SegmentReduce> made{to_string(mode) + ", " + s.name(),
                           {mode},
                           {picks(mode) ? tied(s.rows, 9) : terms(s.rows), s.offsets()},
                           s.dtypes};
  if (picks(mode) && s.segments % 4 != 3) made.hints.index = LayoutHint{};
  return made;
}

Case<SegmentReduceBackward> reduce_backward(const Sizes& s, Mode mode) {
  const Shape shape = s.rows.with(0, s.segments);
  Case<SegmentReduceBackward> made{
      to_string(mode) + ", " + s.name(), {mode, s.rows[0]}, {terms(shape), s.offsets()}, s.dtypes};
  if (picks(mode))
    made.inputs.index = in_dtype(DType::i64, data(shape, uniform_int(-1, s.rows[0])));
  return made;
}

Case<SegmentSoftmax> softmax(const Sizes& s, Mode /*unused*/) {
  return {s.name(),
          {},
          {data(s.rows, uniform(-3, 3)), s.offsets()},
          s.dtypes,
          rounded_once(2, 16 + s.rows[0])};
}

/// With a negative dst, nothing cancels.
Case<SegmentSoftmaxBackward> softmax_backward(const Sizes& s, Mode /*unused*/) {
  return {s.name(),
          {},
          {data(s.rows, quarters(0.25, 1)), data(s.rows, quarters(-0.5, -0.25)), s.offsets()},
          s.dtypes,
          rounded_once(2)};
}

template <class Op>
std::vector<Case<Op>> cases(Case<Op> (*make)(const Sizes&, Mode)) {
  const DTypes one = {DType::f32};
  std::vector<Sizes> sizes = {{0, {3, 2}},
                              {2, {0, 2}},
                              {2, {3, 0}},
                              {5, {40}},
                              {5, {33, 2, 2}, {}, 3},
                              {4, {19, 37}},
                              {2, {2500, 3}, one, 100},
                              {1, {17001, 5}, one},
                              {1, {33001, 8}, one},
                              {9000, {20000}, one}};
  for (const int64_t width : {1, 2, 8, 16, 64})
    sizes.push_back({6, {300, width}, {DType::bf16, DType::f64}});
  std::vector<Case<Op>> all;
  for (size_t i = 0; i < sizes.size(); ++i) {
    all.push_back(make(sizes[i], i % 2 == 0 ? Mode::sum : Mode::mean));
    if (Op::signature.parameters.size() > 0)
      all.push_back(make(sizes[i], i % 2 == 0 ? Mode::max : Mode::min));
  }
  return all;
}

template <auto kMake>
auto generate(Generator& random) {
  const Shape rows = random_shape(random, 1, 3);
  return kMake({random.between(1, 7), rows, {}, random.between(0, rows[0] / 4)},
               static_cast<Mode>(random.between(0, 3)));
}

void reduce_gradient(const Handle& handle, Generator& random) {
  HostTensor src = sample({7, 2}, random);
  const HostTensor offsets = indptr(3, 1, 6)(DType::i64, random);
  for (const Mode mode : {Mode::sum, Mode::mean, Mode::max, Mode::min}) {
    const auto forward = [&] {
      return run(handle, SegmentReduce{mode}, {src, offsets},
                 {.index = picks(mode) ? std::optional(LayoutHint{}) : std::nullopt});
    };
    check_gradient_by(
        src, [&] { return forward().dst; },
        [&](const HostTensor& grad) {
          return run(handle, SegmentReduceBackward{mode}, {grad, offsets, forward().index},
                     {{.shape = src.shape()}})
              .grad_src;
        },
        random);
  }
}

void softmax_gradient(const Handle& handle, Generator& random) {
  HostTensor src = sample({7, 2}, random);
  const HostTensor offsets = indptr(2, 1, 6)(DType::i64, random);
  const auto dst = [&] { return run(handle, SegmentSoftmax{}, {src, offsets}).dst; };
  check_gradient_by(
      src, dst,
      [&](const HostTensor& grad) {
        return run(handle, SegmentSoftmaxBackward{}, {grad, dst(), offsets}).grad_src;
      },
      random);
}

const HostTensor kRows = f32({5}, {1, 4, 4, -2, kNaN});
const HostTensor kOffsets = i64({4}, {0, 3, 3, 4});
const HostTensor kDecreasing = i32({4}, {0, 3, 2, 4});
const std::string kDecreases = "indptr[2] = 2 is less than indptr[1] = 3";

const bool kReduceRegistered = register_spec<SegmentReduce>({
    .dtypes = kFloats,
    .tolerance = relative(0.51),
    .cases = cases(reduce),
    .generate = generate<reduce>,
    .answers =
        {{"a mean, and an empty segment", {Mode::mean}, {kRows, kOffsets}, {f32({3}, {3, 0, -2})}},
         {"the first of a tie",
          {Mode::max},
          {kRows, kOffsets},
          {f32({3}, {4, 0, -2}), i64({3}, {1, -1, 3})},
          {.index = LayoutHint{}}},
         {"NaN",
          {Mode::min},
          {kRows, i64({2}, {0, 5})},
          {f32({1}, {kNaN}), i64({1}, {4})},
          {.index = LayoutHint{}}},
         {"16-bit accumulation",
          {},
          {filled({4096}, 1, DType::bf16), i64({2}, {0, 4096})},
          {f32({1}, {4096})}}},
    .layout_errors = {{{}, {zeros({}), kOffsets}, "src f32[] needs an axis of rows"},
                      {{}, {kRows, zeros({2})}, "indptr f32[2] must be i32 or i64"}},
    .index_errors = {{{}, {kRows, kDecreasing}, kDecreases},
                     {{Mode::max},
                      {zeros({5, 0}), i64({2}, {0, 6})},
                      "indptr[1] = 6 points past the 5 entries of src"}},
});

const bool kReduceBackwardRegistered = register_spec<SegmentReduceBackward>({
    .dtypes = kFloats,
    .tolerance = relative(0.51),
    .cases = cases(reduce_backward),
    .generate = generate<reduce_backward>,
    .answers = {{"a mean",
                 {Mode::mean, 5},
                 {f32({3}, {6, kNaN, 5}), kOffsets},
                 {f32({5}, {2, 2, 2, 5, 0})}},
                {"a row of another segment",
                 {Mode::max, 5},
                 {f32({3}, {6, kNaN, 5}), kOffsets, i64({3}, {1, -1, 0})},
                 {f32({5}, {0, 6, 0, 0, 0})}}},
    .layout_errors = {{{Mode::max, 5}, {zeros({3}), kOffsets}, "mode max needs index"},
                      {{Mode::sum, 5},
                       {zeros({2}), kOffsets},
                       "grad_dst f32[2] must have a row for each of the 3 segments"},
                      {{Mode::sum, -1}, {zeros({3}), kOffsets}, "rows = -1 is negative"}},
    .index_errors = {{{Mode::sum, 5}, {wave({3}), kDecreasing}, kDecreases}},
    .gradients = {{"every mode", reduce_gradient}},
});

const bool kSoftmaxRegistered = register_spec<SegmentSoftmax>({
    .dtypes = kFloats,
    .tolerance = rounded_once(4),
    .cases = cases(softmax),
    .generate = generate<softmax>,
    .answers = {{"large and masked",
                 {},
                 {f32({5}, {-kInf, 1000, 1000, -1000, kNaN}), kOffsets},
                 {f32({5}, {0, 0.5, 0.5, 1, 0})}},
                {"infinities stay in their segment",
                 {},
                 {f32({5}, {1, kInf, -kInf, -kInf, 7}), i32({4}, {0, 2, 4, 5})},
                 {f32({5}, {kNaN, kNaN, kNaN, kNaN, 1})}}},
    .layout_errors = {{{}, {kOffsets, kOffsets}, "src i64[4] must be a float"}},
    .index_errors = {{{}, {kRows, kDecreasing}, kDecreases}},
});

const bool kSoftmaxBackwardRegistered = register_spec<SegmentSoftmaxBackward>({
    .dtypes = kFloats,
    .tolerance = rounded_once(2),
    .cases = cases(softmax_backward),
    .generate = generate<softmax_backward>,
    .answers = {{"by hand",
                 {},
                 {kRows, f32({5}, {0.5, 0.25, 0.25, 1, kNaN}), kOffsets},
                 {f32({5}, {-0.75, 0.375, 0.375, 0, 0})}}},
    .layout_errors = {{{}, {zeros({4}), kRows, kOffsets}, "grad_dst f32[4] must be f32[5]"}},
    .index_errors = {{{}, {kRows, kRows, kDecreasing}, kDecreases}},
    .gradients = {{"src", softmax_gradient}},
});

}  // namespace
}  // namespace tenon::test::segment
