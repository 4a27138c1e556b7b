#include <cmath>

#include "drivers/floats.h"

namespace tenon::test::recurrent {
namespace {

template <class Op>
constexpr bool kIsLstm = std::is_same_v<Op, Lstm> || std::is_same_v<Op, LstmBackward>;
template <class Op>
using BackwardOf = std::conditional_t<kIsLstm<Op>, LstmBackward, GruBackward>;

enum Option : unsigned {
  kReverse = 1,
  kLengths = 2,
  kBias = 4,
  kInitial = 8,
  kMore = 16,  ///< `saved`, or in the gradient `grad_src` and those of the final state.
  kAll = kLengths | kBias | kInitial | kMore,
};

struct Sizes {
  int64_t time, batch, inputs, hidden, directions;
  unsigned options = 0;
  DTypes dtypes{};

  bool has(Option option) const { return (options & option) != 0; }
  Shape of_sequence(int64_t width) const { return {time, batch, width}; }
  Shape state() const { return {directions, batch, hidden}; }
  template <class Op>
  Shape bias() const {
    return {directions, (kIsLstm<Op> ? 4 : 3) * hidden};
  }
  template <class Op>
  Shape weight(int64_t columns) const {
    return {directions, bias<Op>()[1], columns};
  }
  std::string name() const {
    return to_string(Dims{time, batch, inputs, hidden, directions}) + ", options " +
           std::to_string(options);
  }
  /// 16-bit data is rounded at each step, but the weights are small enough for that to fade.
  Tolerance tolerance() const { return {2, 16 + inputs + 4 * hidden + time * batch}; }
};

/// Positive, and summing to under 1 along `count`.
Input shares(const Shape& shape, int64_t count) {
  const double most = 1 / static_cast<double>(count + 1);
  return data(shape, uniform(most / 8, most));
}

/// All is positive, so that nothing cancels. The laws have signs.
template <class Op>
Case<Op> forward(const Sizes& s) {
  Case<Op> made{
      s.name(),
      {s.has(kReverse)},
      {data(s.of_sequence(s.inputs), uniform(0.25, 2)), shares(s.weight<Op>(s.inputs), s.inputs),
       shares(s.weight<Op>(s.hidden), s.hidden)},
      s.dtypes,
      s.tolerance()};
  if (s.has(kLengths)) made.inputs.lengths = indices({s.batch}, 0, s.time);
  if (s.has(kBias)) made.inputs.bias_ih = made.inputs.bias_hh = data(s.bias<Op>(), uniform(0, 0.5));
  if (s.has(kInitial)) made.inputs.initial_h = data(s.state(), uniform(0.25, 1));
  if constexpr (kIsLstm<Op>) {
    if (s.has(kInitial)) made.inputs.initial_c = data(s.state(), uniform(0.25, 1));
  }
  if (s.has(kMore)) {
    // Beside 16-bit data, `saved` is f32 with 16-bit errors. The laws check it by its gradients.
    made.hints.saved = LayoutHint{};
    if (s.dtypes.empty()) made.dtypes = {DType::f32, DType::f64};
  }
  return made;
}

/// Gates inside their range, and a carry above them, so that all the gradients are positive.
Input saved(const Sizes& s) {
  return widened(Input([=](DType dtype, Generator& random) {
    HostTensor tensor =
        uniform(0.25, 0.5).make({s.directions, s.time, s.batch, 5 * s.hidden}, dtype, random);
    for (int64_t i = 0; i < tensor.numel(); ++i) {
      if (i / s.hidden % 5 == 4) tensor.set(i, tensor.get(i) + 0.5);
    }
    return tensor;
  }));
}

template <class Op>
Case<Op> backward(const Sizes& s) {
  const int64_t terms = s.bias<Op>()[1];
  Case<Op> made{
      s.name(),
      {s.has(kReverse)},
      {data(s.of_sequence(s.directions * s.hidden), uniform(1, 4)),
       data(s.of_sequence(s.inputs), uniform(0.25, 2)), shares(s.weight<Op>(s.inputs), terms),
       shares(s.weight<Op>(s.hidden), terms), saved(s)},
      s.dtypes,
      s.tolerance()};
  if (s.has(kLengths)) made.inputs.lengths = indices({s.batch}, 0, s.time);
  if (s.has(kBias)) made.hints.grad_bias_hh = LayoutHint{};
  if (s.has(kBias) && s.has(kMore)) made.hints.grad_bias_ih = LayoutHint{};
  if (s.has(kInitial)) {
    made.inputs.initial_h = data(s.state(), uniform(0.25, 1));
    made.hints.grad_initial_h = LayoutHint{};
  }
  if (s.has(kMore)) {
    made.inputs.grad_final_h = data(s.state(), uniform(1, 4));
    made.hints.grad_src = LayoutHint{};
  }
  if constexpr (kIsLstm<Op>) {
    made.inputs.grad_final_c = made.inputs.grad_final_h;
    made.hints.grad_initial_c = made.hints.grad_initial_h;
  }
  return made;
}

Sizes draw(Generator& random) {
  const auto extent = [&](int64_t most) {
    return random.chance(0.05) ? 0 : random.between(1, most);
  };
  return {extent(3),
          extent(3),
          extent(5),
          random.chance(0.15) ? random.between(7, 20) : random.between(1, 4),
          random.between(1, 2),
          static_cast<unsigned>(random.between(0, 31))};
}

const DTypes kF32 = {DType::f32}, kBf16 = {DType::bf16};

template <class Op>
std::vector<Case<Op>> cases_by(Case<Op> (*make)(const Sizes&)) {
  return {make({0, 2, 3, 2, 2, kAll}), make({2, 0, 3, 2, 2, kAll}), make({2, 2, 0, 2, 1, kBias}),
          // Up to 8 positions leave the weights unpacked.
          make({2, 4, 16, 17, 1, kLengths | kInitial}),
          make({9, 1, 16, 17, 1, kReverse | kInitial}),
          // Two parts, of which the last is narrow, and more rows than a tile has.
          make({2, 15, 1, 33, 1, kAll, {DType::f64}}),
          make({2, 7, 1, 67, 1, kLengths | kInitial, kBf16}),
          // More rows than a patch has.
          make({2, 200, 1, 1, 2, kLengths | kBias | kInitial, {DType::bf16, DType::f32}})};
}

/// The arguments of a layer with weights of either sign, as a model would start with.
template <class Op>
InputsOf<Op, HostTensor> layer_of(const Sizes& s, DType dtype, Generator& random) {
  const auto make = [&](const Shape& shape, int64_t fan) {
    const double most = 1 / std::sqrt(static_cast<double>(fan));
    return uniform(-most, most).make(shape, dtype, random);
  };
  InputsOf<Op, HostTensor> in{make(s.of_sequence(s.inputs), 1),
                              make(s.weight<Op>(s.inputs), s.inputs),
                              make(s.weight<Op>(s.hidden), s.hidden),
                              make(s.bias<Op>(), 1),
                              make(s.bias<Op>(), 1),
                              make(s.state(), 1)};
  if constexpr (kIsLstm<Op>) in.initial_c = make(s.state(), 1);
  if (s.has(kLengths)) in.lengths = indices({s.batch}, 1, s.time)(dtype, random);
  return in;
}

/// `seeds` are the gradients of the results.
template <class Op>
OutputsOf<BackwardOf<Op>, HostTensor> gradients_of(const Handle& handle, const Op& op,
                                                   const InputsOf<Op, HostTensor>& in,
                                                   const OutputsOf<Op, HostTensor>& seeds) {
  const HostTensor kept = run(handle, op, in, {.saved = LayoutHint{}}).saved.value();
  InputsOf<BackwardOf<Op>, HostTensor> given{seeds.dst, in.src,       in.weight_ih, in.weight_hh,
                                             kept,      in.initial_h, in.lengths,   seeds.final_h};
  const LayoutHint wanted;
  HintsOf<BackwardOf<Op>> hints{wanted, wanted, wanted, wanted, wanted, wanted};
  if constexpr (kIsLstm<Op>) {
    given.grad_final_c = seeds.final_c;
    hints.grad_initial_c = wanted;
  }
  return run(handle, BackwardOf<Op>{op.reverse}, given, hints);
}

/// How many of the results of `training_step` have an axis for the batch.
constexpr size_t kResultsBySequence = 4;

/// The results and the gradients of a layer, with the results as their own gradients.
template <class Op>
std::vector<HostTensor> training_step(const Handle& handle, const InputsOf<Op, HostTensor>& in) {
  const OutputsOf<Op, HostTensor> out = run(handle, Op{}, in);
  const auto of = gradients_of(handle, Op{}, in, out);
  return {out.dst,           out.final_h,       of.grad_src.value(),     of.grad_initial_h.value(),
          of.grad_weight_ih, of.grad_weight_hh, of.grad_bias_ih.value(), of.grad_bias_hh.value()};
}

void expect_all_same(const std::vector<HostTensor>& got, const std::vector<HostTensor>& want,
                     const std::optional<Tolerance>& tolerance = {}) {
  for (size_t i = 0; i < want.size(); ++i)
    expect_same("result " + std::to_string(i), got[i], want[i], tolerance);
}

template <class Op>
void padding_has_no_effect(const Handle& handle, Generator& random) {
  const Sizes s{3, 2, 2, 2, 2, kLengths};
  InputsOf<Op, HostTensor> in = layer_of<Op>(s, one_of(random, kFloats), random);
  OutputsOf<Op, HostTensor> seeds = run(handle, Op{}, in);
  const auto results = [&] {
    const auto of = gradients_of(handle, Op{}, in, seeds);
    return std::vector{run(handle, Op{}, in).dst, of.grad_src.value(), of.grad_weight_ih,
                       of.grad_weight_hh};
  };
  const std::vector<HostTensor> clean = results();
  for (HostTensor* tensor : {&in.src, &seeds.dst}) {
    for (int64_t i = 0; i < tensor->numel(); ++i) {
      const int64_t position = i / tensor->shape()[2];
      if (position / s.batch >= std::llround(in.lengths.value().get(position % s.batch)))
        tensor->set(i, kNaN);
    }
  }
  expect_all_same(results(), clean);
}

/// On x86 these reach what is too slow for the emulator: several slices of the depth, and
/// threads that divide the rows or the units.
template <class Op>
void large_layers_agree_and_repeat(const Handle& handle, Generator& random) {
  if (handle.info().backend != Backend::x86) return;
  const Sizes s = one_of<Sizes>(random, {{2, 1, 16, 270, 1},
                                         {9, 1, 2, 270, 1},
                                         {2, 5, 32, 136, 1, kLengths},
                                         {7, 40, 3, 12, 2, kLengths},
                                         {12, 9, 5, 9, 2, kLengths}});
  const DType dtype = one_of<DType>(random, {DType::f32, DType::bf16});
  const InputsOf<Op, HostTensor> in = layer_of<Op>(s, dtype, random);
  const std::vector<HostTensor> alone = training_step<Op>(Handle::x86({.threads = 1}), in);
  expect_all_same(alone, training_step<Op>(Handle::naive(), in),
                  rounded_once(dtype == DType::f32 ? 64 : 1 << 17));
  const int threads = one_of<int>(random, {2, 3, 5});
  expect_all_same(training_step<Op>(Handle::x86({.threads = threads}), in), alone);
}

/// Sequences are independent. So a batch that needs two stretches of time must give what its halves
/// give, each of which needs one.
template <class Op>
void stretches_join_up(const Handle& handle, Generator& random) {
  if (handle.info().backend != Backend::x86 || !random.chance(0.15)) return;
  const Sizes s{45, 256, 2, 16, 2, kLengths};
  const DType dtype = one_of<DType>(random, {DType::f32, DType::bf16});
  const Tolerance tolerance = rounded_once(dtype == DType::f32 ? 256 : 1 << 17);
  const InputsOf<Op, HostTensor> all = layer_of<Op>(s, dtype, random);
  const std::vector<HostTensor> whole = training_step<Op>(handle, all);
  std::array<std::vector<HostTensor>, 2> halves;
  for (const int half : {0, 1}) {
    const auto cut = [&](const HostTensor& x, int axis = 1) {
      return HostTensor(x.view().slice(axis, half * s.batch / 2, (half + 1) * s.batch / 2));
    };
    InputsOf<Op, HostTensor> in = all;
    in.src = cut(in.src);
    in.lengths = cut(in.lengths.value(), 0);
    in.initial_h = cut(in.initial_h.value());
    if constexpr (kIsLstm<Op>) in.initial_c = cut(in.initial_c.value());
    halves[half] = training_step<Op>(handle, in);
    for (size_t i = 0; i < kResultsBySequence; ++i)
      expect_same("result " + std::to_string(i), cut(whole[i]), halves[half][i], tolerance);
  }
  for (size_t i = kResultsBySequence; i < whole.size(); ++i) {
    HostTensor sum(whole[i].shape(), DType::f64);
    for (int64_t j = 0; j < sum.numel(); ++j) sum.set(j, halves[0][i].get(j) + halves[1][i].get(j));
    expect_same("result " + std::to_string(i), whole[i], sum, tolerance);
  }
}

void workspace_does_not_grow_with_time(const Handle& handle, Generator& /*random*/) {
  const TensorLayout weight({2, 1024, 256}, DType::f32);
  const TensorLayout src({100000, 16, 256}, DType::f32);
  const size_t bytes = handle.create_operator<Lstm>().get_workspace_in_bytes({src, weight, weight});
  expect_that(bytes < size_t{128} << 20, "the workspace of inference is under 128 MiB");
}

/// Of each input, through one of the results.
template <class Op>
void gradient(const Handle& handle, Generator& random) {
  const Op op{random.chance(0.5)};
  InputsOf<Op, HostTensor> in = layer_of<Op>({3, 2, 1, 2, 2, kLengths}, DType::f64, random);
  using Outputs = OutputsOf<Op, HostTensor>;
  std::vector<HostTensor Outputs::*> results = {&Outputs::dst, &Outputs::final_h};
  if constexpr (kIsLstm<Op>) results.push_back(&Outputs::final_c);
  const auto check = [&](HostTensor& x, auto gradient_member) {
    const auto result = one_of(random, results);
    const auto backward_of = [&](const HostTensor& grad) {
      Outputs seeds = run(handle, op, in);
      for (const auto each : results) seeds.*each = zeros((seeds.*each).shape(), DType::f64);
      seeds.*result = grad;
      return std::optional<HostTensor>(gradients_of(handle, op, in, seeds).*gradient_member)
          .value();
    };
    check_gradient_by(
        x, [&] { return run(Handle::naive(), op, in).*result; }, backward_of, random);
  };
  using Gradients = OutputsOf<BackwardOf<Op>, HostTensor>;
  check(in.src, &Gradients::grad_src);
  check(in.weight_ih, &Gradients::grad_weight_ih);
  check(in.weight_hh, &Gradients::grad_weight_hh);
  check(in.bias_ih.value(), &Gradients::grad_bias_ih);
  check(in.bias_hh.value(), &Gradients::grad_bias_hh);
  check(in.initial_h.value(), &Gradients::grad_initial_h);
  if constexpr (kIsLstm<Op>) check(in.initial_c.value(), &Gradients::grad_initial_c);
}

const HostTensor kOne = f32({1, 1, 1}, {1});
const HostTensor kFourGates = zeros({1, 4, 1}), kThreeGates = zeros({1, 3, 1});
const HostTensor kHalfOpen = filled({1, 1, 1, 5}, 0.5);

const bool kLstmRegistered = register_spec<Lstm>({
    .dtypes = kFloats,
    .tolerance = rounded_once(4),
    .cases = cases_by(forward<Lstm>),
    .generate = [](Generator& random) { return forward<Lstm>(draw(random)); },
    .answers = {{"PyTorch's, on a packed sequence",
                 {},
                 {wave({2, 2, 1}), wave({2, 4, 1}, 1), wave({2, 4, 1}, 2), wave({2, 4}, 3),
                  wave({2, 4}, 4), wave({2, 2, 1}, 5), wave({2, 2, 1}, 6), i64({2}, {2, 1})},
                 {precisely({2, 2, 2}, {0.414522399, -0.54562632, 0.074616352, 0.766863376,
                                        0.346594421, 0.298395931, 0, 0}),
                  precisely({2, 2, 1}, {0.346594421, 0.074616352, -0.54562632, 0.766863376}),
                  precisely({2, 2, 1}, {1.44212155, 0.23691441, -0.679278618, 1.05800282})}},
                {"saturated gates",
                 {},
                 {f32({1, 1, 1}, {kInf}),
                  f32({1, 4, 1}, {-1, 1, 1, -1}),
                  kFourGates,
                  {},
                  {},
                  {},
                  f32({1, 1, 1}, {1e30})},
                 {zeros({1, 1, 1}), zeros({1, 1, 1}), f32({1, 1, 1}, {1e30})}},
                {"a length of 0 keeps the state",
                 {},
                 {kOne, kFourGates, kFourGates, {}, {}, kOne, kOne, i32({1}, {0})},
                 {zeros({1, 1, 1}), kOne, kOne}}},
    .layout_errors =
        {{{}, {zeros({1, 1}), kFourGates, kFourGates}, "src f32[1,1] must have rank 3"},
         {{}, {kOne, kThreeGates, kThreeGates}, "weight_hh f32[1,3,1] must be f32[1,4,1]"},
         {{},
          {kOne, zeros({3, 4, 1}), zeros({3, 4, 1})},
          "weight_hh f32[3,4,1] must have 1 or 2 directions"},
         {{},
          {kOne, zeros({1, 0, 1}), zeros({1, 0, 0})},
          "weight_hh f32[1,0,0] must have a hidden size of at least 1"},
         {{},
          {kOne, kFourGates, kFourGates, {}, {}, {}, zeros({1, 1})},
          "initial_c f32[1,1] must be f32[1,1,1]"}},
    .index_errors = {{{},
                      {kOne, kFourGates, kFourGates, {}, {}, {}, {}, i32({1}, {2})},
                      "lengths[0] = 2 exceeds the 1 positions"}},
    .laws = {{"padding has no effect", padding_has_no_effect<Lstm>},
             {"large layers agree and repeat", large_layers_agree_and_repeat<Lstm>},
             {"stretches join up", stretches_join_up<Lstm>},
             {"the workspace does not grow with time", workspace_does_not_grow_with_time}},
    .gradients = {{"every input", gradient<Lstm>}},
});

const bool kGruRegistered = register_spec<Gru>({
    .dtypes = kFloats,
    .tolerance = rounded_once(4),
    .cases = cases_by(forward<Gru>),
    .generate = [](Generator& random) { return forward<Gru>(draw(random)); },
    .answers = {{"PyTorch's, on a packed sequence",
                 {},
                 {wave({2, 2, 1}), wave({2, 3, 1}, 1), wave({2, 3, 1}, 2), wave({2, 3}, 3),
                  wave({2, 3}, 4), wave({2, 2, 1}, 5), i64({2}, {2, 1})},
                 {precisely({2, 2, 2}, {0.61427881, 1.23672426, -0.249269114, 0.253654268,
                                        0.649833957, 1.2453323, 0, 0}),
                  precisely({2, 2, 1}, {0.649833957, -0.249269114, 1.23672426, 0.253654268})}},
                {"reversed from a sequence's own end",
                 {.reverse = true},
                 {zeros({3, 1, 1}), kThreeGates, kThreeGates, {}, {}, kOne, i64({1}, {2})},
                 {f32({3, 1, 1}, {0.25, 0.5, 0}), f32({1, 1, 1}, {0.25})}}},
    .layout_errors =
        {{{}, {kOne, kThreeGates, kThreeGates, zeros({3})}, "bias_ih f32[3] must be f32[1,3]"},
         {{}, {kOne, zeros({1, 3, 2}), kThreeGates}, "weight_ih f32[1,3,2] must be f32[1,3,1]"}},
    .index_errors = {{{},
                      {kOne, kThreeGates, kThreeGates, {}, {}, {}, i64({1}, {-1})},
                      "lengths[0] = -1 is negative"}},
    .laws = {{"padding has no effect", padding_has_no_effect<Gru>},
             {"large layers agree and repeat", large_layers_agree_and_repeat<Gru>},
             {"stretches join up", stretches_join_up<Gru>}},
    .gradients = {{"every input", gradient<Gru>}},
});

const bool kLstmBackwardRegistered = register_spec<LstmBackward>({
    .dtypes = kFloats,
    .tolerance = rounded_once(4),
    .cases = cases_by(backward<LstmBackward>),
    .generate = [](Generator& random) { return backward<LstmBackward>(draw(random)); },
    .answers = {{"through c alone",
                 {},
                 {zeros({1, 1, 1}), kOne, kFourGates, kFourGates, kHalfOpen, {}, {}, {}, kOne},
                 {{}, f32({1, 4, 1}, {0.125, 0.125, 0.375, 0}), kFourGates}}},
    .layout_errors = {{{},
                       {kOne, kOne, kFourGates, kFourGates, zeros({1, 1, 1, 4})},
                       "saved f32[1,1,1,4] must be f32[1,1,1,5]"}},
    .index_errors = {{{},
                      {kOne, kOne, kFourGates, kFourGates, kHalfOpen, {}, i64({1}, {2})},
                      "lengths[0] = 2 exceeds the 1 positions"}},
});

const bool kGruBackwardRegistered = register_spec<GruBackward>({
    .dtypes = kFloats,
    .tolerance = rounded_once(4),
    .cases = cases_by(backward<GruBackward>),
    .generate = [](Generator& random) { return backward<GruBackward>(draw(random)); },
    .answers =
        {{"the reset gate scales the last term of h",
          {},
          {kOne, kOne, kThreeGates, kThreeGates, kHalfOpen, kOne},
          {{}, f32({1, 3, 1}, {0.046875, 0, 0.375}), f32({1, 3, 1}, {0.046875, 0, 0.1875})}}},
    .layout_errors = {{{},
                       {zeros({1, 1, 2}), kOne, kThreeGates, kThreeGates, kHalfOpen},
                       "grad_dst f32[1,1,2] must be f32[1,1,1]"}},
    .index_errors = {{{},
                      {kOne, kOne, kThreeGates, kThreeGates, kHalfOpen, {}, i32({1}, {-1})},
                      "lengths[0] = -1 is negative"}},
});

}  // namespace
}  // namespace tenon::test::recurrent
