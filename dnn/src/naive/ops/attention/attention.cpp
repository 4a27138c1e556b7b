#include "common/ops/attention/attention.h"

#include "naive/subspace.h"

namespace tenon::detail {
namespace naive {
namespace {

/// One row of the scores.
class Query {
 public:
  template <class Inputs>
  Query(const Attending& problem, const Inputs& in, const Dims& at)
      : q(problem.q.of(at[0], at[1])),
        k(problem.k.of(at[0], at[1] / problem.group)),
        v(problem.v.of(at[0], at[1] / problem.group)),
        row(at[2]),
        problem_(problem),
        mask_(problem.mask.of(at[0], at[1])) {
    const auto length = [&](const std::optional<ConstTensorND>& given, const Lengths& axis) {
      return given ? axis.clamp(load_index(*given, {at[0]})) : axis.extent;
    };
    const bool is_padding = row >= length(in.q_lengths, problem.queries);
    keys = is_padding ? 0 : problem.keys_seen(length(in.kv_lengths, problem.keys), row + 1);
  }

  static double dot(const ConstMatrix& a, int64_t i, const ConstMatrix& b, int64_t j,
                    int64_t width) {
    double sum = 0;
    for (int64_t d = 0; d < width; ++d) sum += a.get<double>(i, d) * b.get<double>(j, d);
    return sum;
  }

  double score(int64_t key) const {
    return problem_.scale * dot(q, row, k, key, problem_.width) + mask_.get<double>(row, key);
  }

  ConstMatrix q, k, v;
  int64_t row, keys;

 private:
  const Attending& problem_;
  ConstMatrix mask_;
};

constexpr double kNoScore = -std::numeric_limits<double>::infinity();

void attention(const Call<Attention>& call) {
  const Attending& problem = call.problem;
  for_each_index(call.out.lse.layout.shape(), [&](const Dims& at) {
    const Query query(problem, call.in, at);
    Scratch<double> weights;
    double largest = std::numeric_limits<double>::lowest();
    for (int64_t key = 0; key < query.keys; ++key)
      largest = std::max(largest, weights.emplace_back(query.score(key)));
    double total = 0;
    for (double& weight : weights) total += weight = std::exp(weight - largest);
    store_as(call.out.lse, at, largest + std::log(total));
    for (int64_t d = 0; d < problem.value_width; ++d) {
      double sum = 0;
      for (int64_t key = 0; key < query.keys; ++key)
        sum += weights[key] * query.v.get<double>(key, d);
      store_as(call.out.dst, {at[0], at[1], at[2], d}, total == 0 ? 0 : sum / total);
    }
  });
  problem.for_each_lengths<Attention>(call.in, check_all);
}

void attention_backward(const Call<AttentionBackward>& call) {
  const Attending& problem = call.problem;
  for (const TensorND& gradient : {call.out.grad_q, call.out.grad_k, call.out.grad_v})
    fill_with_zeros(gradient);
  Totals<double> grad_q(call.out.grad_q, Reduction::add);
  Totals<double> grad_k(call.out.grad_k, Reduction::add);
  Totals<double> grad_v(call.out.grad_v, Reduction::add);
  for_each_index(call.in.lse.layout.shape(), [&](const Dims& at) {
    const Query query(problem, call.in, at);
    const double lse = load_number(call.in.lse, at);
    if (query.keys == 0 || lse == kNoScore) return;
    const ConstMatrix grad = ConstHeads(call.in.grad_dst).of(at[0], at[1]);
    const ConstMatrix dst = ConstHeads(call.in.dst).of(at[0], at[1]);
    const double expected = Query::dot(grad, query.row, dst, query.row, problem.value_width);
    for (int64_t key = 0; key < query.keys; ++key) {
      const double weight = std::exp(query.score(key) - lse);
      const double of_score =
          weight * (Query::dot(grad, query.row, query.v, key, problem.value_width) - expected);
      const Dims of_key = {at[0], at[1] / problem.group, key, 0};
      for (int64_t d = 0; d < problem.value_width; ++d) {
        grad_v.fold(of_key.with(3, d), weight * grad.get<double>(query.row, d));
      }
      for (int64_t d = 0; d < problem.width; ++d) {
        grad_q.fold({at[0], at[1], at[2], d},
                    problem.scale * of_score * query.k.get<double>(key, d));
        grad_k.fold(of_key.with(3, d),
                    problem.scale * of_score * query.q.get<double>(query.row, d));
      }
    }
  });
  for (const auto* totals : {&grad_q, &grad_k, &grad_v}) totals->store();
  problem.for_each_lengths<AttentionBackward>(call.in, check_all);
}

}  // namespace
}  // namespace naive

template <>
KernelTable<Attention> kernel_table<Attention, Backend::naive>() {
  return naive::only_kernel<Attention, naive::attention>;
}

template <>
KernelTable<AttentionBackward> kernel_table<AttentionBackward, Backend::naive>() {
  return naive::only_kernel<AttentionBackward, naive::attention_backward>;
}

}  // namespace tenon::detail
