#include "common/ops/sparse/moe_route.h"
#include <numeric>
#include "common/math/formulas.h"
#include "naive/numbers.h"

namespace tenon::detail {
namespace naive {
namespace {

/// The gates of one token. A gate is its expert's score, divided by the sum of the scores of the
/// experts in `sharing`, or by 1 if there are none.
struct TokenGates {
  Scratch<double> scores;
  Scratch<int64_t> sharing;
  double sum;

  TokenGates(const Routing& routing, const ConstTensorND& logits, int64_t token,
             const Scratch<int64_t>& chosen)
      : scores(routing.experts),
        sum(routing.is_softmax    ? 0
            : routing.renormalize ? Routing::kLeastSum
                                  : 1) {
    if (routing.renormalize) {
      sharing = chosen;
    } else if (routing.is_softmax) {
      sharing.resize(routing.experts);
      std::iota(sharing.begin(), sharing.end(), 0);
    }
    const auto logit = [&](int64_t expert) { return load_number(logits, {token, expert}); };
    double largest = neutral<double>(Reduction::max);
    for (const int64_t expert : sharing) largest = combine(Reduction::max, largest, logit(expert));
    for (int64_t e = 0; e < routing.experts; ++e)
      scores[e] = routing.is_softmax ? std::exp(logit(e) - largest) : scalar::sigmoid(logit(e));
    for (const int64_t expert : sharing) sum += scores[expert];
  }
};

void moe_route(const Call<MoeRoute>& call) {
  const Routing& routing = call.problem;
  const OutputsOf<MoeRoute>& out = call.out;
  Scratch<std::array<int64_t, 3>> choices;  // Each is an expert, a token and its j.
  for (int64_t token = 0; token < routing.tokens; ++token) {
    const auto rank = [&](int64_t expert) {
      const double logit = load_number(call.in.logits, {token, expert});
      return std::pair(std::isnan(logit) ? -HUGE_VAL : -logit, expert);
    };
    Scratch<int64_t> chosen(routing.experts);
    std::iota(chosen.begin(), chosen.end(), 0);
    std::sort(chosen.begin(), chosen.end(),
              [&](int64_t a, int64_t b) { return rank(a) < rank(b); });
    chosen.resize(routing.k);
    const TokenGates gates(routing, call.in.logits, token, chosen);
    for (int64_t j = 0; j < routing.k; ++j) {
      store_as(out.gates, {token, j}, gates.scores[chosen[j]] / gates.sum);
      store_index(out.experts, {token, j}, chosen[j]);
      choices.push_back({chosen[j], token, j});
    }
  }
  std::sort(choices.begin(), choices.end());
  for (int64_t place = 0; place < std::ssize(choices); ++place) {
    store_index(out.tokens, {place}, choices[place][1]);
    store_index(out.places, {choices[place][1], choices[place][2]}, place);
  }
  for (int64_t e = 0; e <= routing.experts; ++e)
    store_index(out.offsets, {e}, count_while(std::ssize(choices), [&](int64_t place) {
                  return choices[place][0] < e;
                }));
}

void moe_route_backward(const Call<MoeRouteBackward>& call) {
  const Routing& routing = call.problem;
  fill_with_zeros(call.out.grad_logits);
  check_all(call.problem.rule, call.in.experts);
  for (int64_t token = 0; token < routing.tokens; ++token) {
    Scratch<int64_t> chosen(routing.k);
    for (int64_t j = 0; j < routing.k; ++j) chosen[j] = load_index(call.in.experts, {token, j});
    const TokenGates gates(routing, call.in.logits, token, chosen);
    Scratch<double> of_scores(routing.experts);
    double of_sum = 0;
    for (int64_t j = 0; j < routing.k; ++j) {
      const double grad = load_number(call.in.grad_gates, {token, j}) / gates.sum;
      of_scores[chosen[j]] += grad;
      of_sum -= grad * gates.scores[chosen[j]] / gates.sum;
    }
    for (const int64_t expert : gates.sharing) of_scores[expert] += of_sum;
    for (const int64_t expert : gates.sharing.empty() ? chosen : gates.sharing) {
      const double rest =
          routing.is_softmax ? 1 : scalar::sigmoid(-load_number(call.in.logits, {token, expert}));
      store_as(call.out.grad_logits, {token, expert},
               of_scores[expert] * gates.scores[expert] * rest);
    }
  }
}

}  // namespace
}  // namespace naive

template <>
KernelTable<MoeRoute> kernel_table<MoeRoute, Backend::naive>() {
  return naive::only_kernel<MoeRoute, naive::moe_route>;
}

template <>
KernelTable<MoeRouteBackward> kernel_table<MoeRouteBackward, Backend::naive>() {
  return naive::only_kernel<MoeRouteBackward, naive::moe_route_backward>;
}

}  // namespace tenon::detail
