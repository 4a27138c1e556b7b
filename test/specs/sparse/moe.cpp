#include <cmath>
#include "specs/terms.h"

namespace tenon::test::moe {
namespace {

using Gate = MoeRoute::Gate;

/// The logits have many ties.
Case<MoeRoute> route(const MoeRoute& param, int64_t tokens, int64_t experts,
                     const DTypes& dtypes = {}) {
  const Shape shape{tokens, experts};
  return {to_string(param) + " of " + to_string(shape),
          param,
          {data(shape, quarters(-3, 3))},
          dtypes,
          rounded_once(2, 16 + experts)};
}

/// Renormalised gates do not change when all their gradients are equal, so there the result is all
/// cancellation whenever the contract driver broadcasts. The gradient's law tests those.
Case<MoeRouteBackward> route_backward(Gate gate, int64_t tokens, int64_t experts, int64_t k,
                                      const DTypes& dtypes = {}) {
  const Shape shape{tokens, experts};
  return {to_string(gate) + " of " + to_string(shape),
          {gate},
          {widened(data({tokens, k}, uniform(0.5, 1))), data(shape, uniform(-0.5, 0.5)),
           indices({tokens, k}, 0, experts - 1)},
          dtypes,
          rounded_once(8, 16 + experts)};
}

Gate random_gate(Generator& random) { return random.chance(0.5) ? Gate::softmax : Gate::sigmoid; }

Case<MoeRoute> generate_route(Generator& random) {
  const int64_t experts = random.between(1, 20);
  return route({static_cast<int>(random.between(1, std::min<int64_t>(experts, 4))),
                random_gate(random), random.chance(0.5)},
               random.between(0, 40), experts);
}

struct Sizes {
  int64_t tokens, k, rows, width;
  DTypes dtypes{};

  std::string name() const { return to_string(Dims{tokens, k, rows, width}); }
  Input places() const { return indices({tokens, k}, 0, rows - 1); }
  Input gates() const { return wide_if(width % 2 == 0, terms({tokens, k})); }
};

Case<MoeCombine> combine(const Sizes& s) {
  Case<MoeCombine> made{s.name(), {}, {terms({s.rows, s.width}), s.places()}, s.dtypes};
  if (s.width % 3 != 0) made.inputs.gates = s.gates();
  return made;
}

Case<MoeCombineBackward> combine_backward(const Sizes& s) {
  return {s.name(),
          {},
          {terms({s.tokens, s.width}), terms({s.rows, s.width}), s.places(),
           indices({s.rows}, 0, s.tokens - 1), s.gates()},
          s.dtypes};
}

template <class Op>
std::vector<Case<Op>> combine_cases(Case<Op> (*make)(const Sizes&)) {
  return {make({2, 0, 3, 4}), make({2, 2, 3, 0}), make({5, 2, 10, 67}), make({3, 19, 9, 16}),
          make({300, 2, 600, 130, {DType::bf16}})};
}

Sizes random_sizes(Generator& random) {
  return {random.between(1, 9), random.between(1, 5), random.between(1, 9), random.between(1, 40)};
}

void layer_gradient(const Handle& handle, Generator& random) {
  HostTensor logits = sample({3, 4}, random);
  HostTensor rows = sample({6, 2}, random);
  for (const Gate gate : {Gate::softmax, Gate::sigmoid}) {
    for (const bool renormalize : {false, true}) {
      const auto routed = [&] { return run(handle, MoeRoute{2, gate, renormalize}, {logits}); };
      const auto dst = [&] {
        const auto by = routed();
        return run(handle, MoeCombine{}, {rows, by.places, by.gates}).dst;
      };
      const auto backward = [&, by = routed()](const HostTensor& grad) {
        return run(handle, MoeCombineBackward{}, {grad, rows, by.places, by.tokens, by.gates});
      };
      check_gradient_by(
          rows, dst, [&](const HostTensor& grad) { return backward(grad).grad_src; }, random);
      check_gradient_by(
          logits, dst,
          [&](const HostTensor& grad) {
            return run(handle, MoeRouteBackward{gate, renormalize},
                       {backward(grad).grad_gates, logits, routed().experts})
                .grad_logits;
          },
          random);
    }
  }
}

const HostTensor kLogits = f32({2, 3}, {-kInf, 1000, 1000, 0, std::log(3), -50});
const HostTensor kChoices = i64({2, 2}, {1, 2, 1, 0});
const HostTensor kPlaces = i64({2, 2}, {1, 3, 2, 0});
const HostTensor kTokens = i64({4}, {1, 0, 1, 0});
const HostTensor kGates = f32({2, 2}, {0.5, 0.5, 0.75, 0.25});
const HostTensor kSrc = f32({4, 1}, {4, 8, 16, 32});

const bool kRouteRegistered = register_spec<MoeRoute>({
    .dtypes = kFloats,
    .tolerance = rounded_once(4),
    .cases = {route({}, 0, 3), route({}, 3, 1), route({4, Gate::softmax, true}, 37, 4),
              route({8, Gate::sigmoid, true}, 19, 130), route({2}, 3000, 8, {DType::bf16})},
    .generate = generate_route,
    .answers = {{"ties, and the order of places",
                 {2},
                 {kLogits},
                 {kGates, kChoices, kTokens, kPlaces, i64({4}, {0, 1, 3, 4})}},
                {"NaN is chosen, and no token is dropped",
                 {2, Gate::sigmoid},
                 {f32({2, 3}, {0, -1, kNaN, -kInf, -kInf, -kInf})},
                 {f32({2, 2}, {kNaN, 0.5, 0, 0}), i64({2, 2}, {2, 0, 0, 1}), i64({4}, {0, 1, 1, 0}),
                  i64({2, 2}, {3, 0, 1, 2}), i64({4}, {0, 2, 3, 4})}}},
    .layout_errors = {{{4}, {kLogits}, "k = 4 must be from 1 to the 3 experts of logits f32[2,3]"},
                      {{}, {zeros({3})}, "logits f32[3] must have rank 2"}},
});

const bool kRouteBackwardRegistered = register_spec<MoeRouteBackward>({
    .dtypes = kFloats,
    .tolerance = rounded_once(4),
    .cases = {route_backward(Gate::softmax, 0, 3, 1), route_backward(Gate::softmax, 37, 130, 8),
              route_backward(Gate::sigmoid, 3000, 8, 2, {DType::f32})},
    .generate =
        [](Generator& random) {
          return route_backward(random_gate(random), random.between(0, 40), random.between(6, 20),
                                random.between(1, 3));
        },
    .answers = {{"by hand",
                 {},
                 {f32({1, 1}, {4}), zeros({1, 2}), i32({1, 1}, {1})},
                 {f32({1, 2}, {-1, 1})}}},
    .layout_errors = {{{},
                       {zeros({2, 1}), kLogits, kChoices},
                       "grad_gates f32[2,1] must be f32[2,2]"}},
    .index_errors = {{{},
                      {kGates, wave({2, 3}), kPlaces},
                      "experts[0, 1] = 3 is out of range for axis 1 of logits f32[2,3]"}},
    .gradients = {{"a whole layer", layer_gradient}},
});

const bool kCombineRegistered = register_spec<MoeCombine>({
    .dtypes = kFloats,
    .tolerance = relative(0.5),
    .cases = combine_cases(combine),
    .generate = [](Generator& random) { return combine(random_sizes(random)); },
    .answers = {{"by hand", {}, {kSrc, kPlaces, kGates}, {f32({2, 1}, {20, 13})}}},
    .layout_errors = {{{}, {kSrc, kPlaces, zeros({2})}, "gates f32[2] must be f32[2,2]"}},
    .index_errors = {{{},
                      {kSrc, i32({1, 2}, {0, -1})},
                      "places[0, 1] = -1 is out of range for axis 0 of src f32[4,1]"}},
});

const bool kCombineBackwardRegistered = register_spec<MoeCombineBackward>({
    .dtypes = kFloats,
    .tolerance = relative(0.5),
    .cases = combine_cases(combine_backward),
    .generate = [](Generator& random) { return combine_backward(random_sizes(random)); },
    .answers = {{"by hand",
                 {},
                 {f32({2, 1}, {2, 4}), kSrc, kPlaces, kTokens, kGates},
                 {f32({4, 1}, {1, 1, 3, 1}), f32({2, 2}, {16, 64, 64, 16})}}},
    .layout_errors = {{{},
                       {zeros({2, 1}), kSrc, kPlaces, i64({1}, {0}), kGates},
                       "tokens i64[1] must be i32[4] or i64[4]"}},
    .index_errors = {{{},
                      {wave({2, 1}), kSrc, kPlaces, i64({4}, {1, 0, 2, 0}), kGates},
                      "tokens[2] = 2 is out of range for axis 0 of grad_dst f32[2,1]"}},
});

}  // namespace
}  // namespace tenon::test::moe
