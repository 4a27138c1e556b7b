#include "common/ops/attention/attention.h"

#include "naive/subspace.h"

namespace tenon::detail {
namespace naive {
namespace {

constexpr double kNoScore = -std::numeric_limits<double>::infinity();

/// One row of the scores.
class Query {
 public:
  Query(const Attending& problem, const Dims& at)
      : q(problem.q.of(at[0], at[1])),
        k(problem.k.of(at[0], at[1] / problem.group)),
        v(problem.v.of(at[0], at[1] / problem.group)),
        row(at[2]),
        problem_(problem),
        head_(at[1]),
        sequence_(problem.sequence(problem.is_packed ? problem.queries.documents.holding(row) + 1
                                                     : at[0])) {
    if (is_padding()) return;
    sink = problem.sink_of<double>(head_);
    for (int64_t key = sequence_.keys.begin; key < sequence_.keys.end; ++key) {
      if (sequence_.sees(row, key)) keys.push_back(key);
    }
  }

  static double dot(const ConstMatrix& a, int64_t i, const ConstMatrix& b, int64_t j,
                    int64_t width) {
    double sum = 0;
    for (int64_t d = 0; d < width; ++d) sum += a.get<double>(i, d) * b.get<double>(j, d);
    return sum;
  }

  bool is_padding() const { return !sequence_.queries.contains(row); }

  double score(int64_t key) const {
    const double cap = problem_.softcap;
    const auto distance = static_cast<double>(std::abs(row + sequence_.diagonal - key));
    return (cap > 0 ? cap * std::tanh(product(key) / cap) : product(key)) -
           problem_.alibi_slopes.get<double>(sequence_.sample, head_) * distance +
           problem_.mask.of(sequence_.sample, head_).get<double>(row, key);
  }

  /// The derivative of a score by the dot product in it.
  double slope(int64_t key) const {
    const double cap = problem_.softcap;
    return problem_.scale * (cap > 0 ? 1 - std::pow(std::tanh(product(key) / cap), 2) : 1);
  }

  double kept(int64_t key) const {
    return problem_.kept<double>(sequence_.sample, head_, row, key);
  }

  /// The softmax of the scores is exp(score - largest) / total.
  struct Norm {
    double largest, total;
  };

  Norm norm(Scratch<double>& exponentials) const {
    Norm found{std::max(std::numeric_limits<double>::lowest(), sink), 0};
    for (const int64_t key : keys)
      found.largest = std::max(found.largest, exponentials.emplace_back(score(key)));
    found.total = std::exp(sink - found.largest);
    for (double& each : exponentials) found.total += each = std::exp(each - found.largest);
    return found;
  }

  ConstMatrix q, k, v;
  int64_t row;
  Scratch<int64_t> keys;  ///< Those that it sees.
  double sink = kNoScore;

 private:
  double product(int64_t key) const { return problem_.scale * dot(q, row, k, key, problem_.width); }

  const Attending& problem_;
  int64_t head_;
  Sequence sequence_;
};

/// Calls `f(coordinates, query)` for each query, and then throws if an offset or a length is bad.
template <class Op>
void for_each_query(const Call<Op>& call, FunctionRef<void(const Dims&, const Query&)> f,
                    FunctionRef<void()> finish) {
  Attending problem = static_cast<const Attending&>(call.problem);
  std::optional<IndexFault> fault;
  problem.for_each_offsets<Op>(call.in, [&](const IndexRule& rule, const Segments& documents) {
    if (!fault) fault = documents.first_fault(rule);
  });
  const unsigned failed = fault ? 1 : 0;
  problem.queries.documents.failed = problem.keys.documents.failed = &failed;
  for_each_index(call.in.q.layout.shape().without(3),
                 [&](const Dims& at) { f(at, Query(problem, at)); });
  finish();
  if (fault) throw_index_error(*fault);
  problem.for_each_lengths<Op>(call.in, check_all);
}

void attention(const Call<Attention>& call) {
  const auto attend = [&](const Dims& at, const Query& query) {
    Scratch<double> weights;
    const auto [largest, total] = query.norm(weights);
    store_as(call.out.lse, at, largest + std::log(total));
    for (size_t i = 0; i < weights.size(); ++i) weights[i] *= query.kept(query.keys[i]);
    for (int64_t d = 0; d < call.problem.value_width; ++d) {
      double sum = 0;
      for (size_t i = 0; i < weights.size(); ++i)
        sum += weights[i] * query.v.get<double>(query.keys[i], d);
      store_as(call.out.dst, {at[0], at[1], at[2], d}, total == 0 ? 0 : sum / total);
    }
  };
  for_each_query(call, attend, [] {});
}

/// Sums terms into a gradient that may be absent, and that may be broadcast to `shape`.
class Gradient {
 public:
  Gradient(const std::optional<TensorND>& tensor, const Shape& shape) {
    if (!tensor) return;
    fill_with_zeros(*tensor);
    whole_ = tensor->broadcast(shape);
    totals_.emplace(whole_, Reduction::add);
  }
  explicit Gradient(const TensorND& tensor) : Gradient(tensor, tensor.layout.shape()) {}

  void add(const Dims& at, double term) {
    if (totals_) totals_->fold(at, term);
  }
  void store() const {
    if (totals_) totals_->store();
  }

 private:
  TensorND whole_;
  std::optional<Totals<double>> totals_;
};

void attention_backward(const Call<AttentionBackward>& call) {
  const Problem<AttentionBackward>& problem = call.problem;
  Gradient grad_q(call.out.grad_q);
  Gradient grad_k(call.out.grad_k);
  Gradient grad_v(call.out.grad_v);
  Gradient grad_mask(problem.grad_mask, call.in.q.layout.shape().with(3, problem.keys.extent));
  Gradient grad_sinks(problem.grad_sinks, call.in.lse.layout.shape());
  const auto differentiate = [&](const Dims& at, const Query& query) {
    const double lse = load_number(call.in.lse, at);
    if (query.is_padding() || lse == kNoScore) return;
    Scratch<double> unused;
    const bool coarse =
        problem.dtype == DType::f64 ? is_coarse(lse) : is_coarse(static_cast<float>(lse));
    const Query::Norm norm = coarse ? query.norm(unused) : Query::Norm{lse, 1};
    if (norm.total == 0) return;
    const ConstMatrix grad = ConstHeads(call.in.grad_dst).of(at[0], at[1]);
    const ConstMatrix dst = ConstHeads(call.in.dst).of(at[0], at[1]);
    const double expected = Query::dot(grad, query.row, dst, query.row, problem.value_width);
    grad_sinks.add(at, -std::exp(query.sink - norm.largest) / norm.total * expected);
    for (const int64_t key : query.keys) {
      const double weight = std::exp(query.score(key) - norm.largest) / norm.total;
      const double kept = query.kept(key);
      const double of_weight = Query::dot(grad, query.row, query.v, key, problem.value_width);
      const double of_score = weight * (kept * of_weight - expected);
      const double of_product = of_score * query.slope(key);
      grad_mask.add({at[0], at[1], at[2], key}, of_score);
      const Dims of_key = {at[0], at[1] / problem.group, key, 0};
      for (int64_t d = 0; d < problem.value_width; ++d)
        grad_v.add(of_key.with(3, d), weight * kept * grad.get<double>(query.row, d));
      for (int64_t d = 0; d < problem.width; ++d) {
        grad_q.add({at[0], at[1], at[2], d}, of_product * query.k.get<double>(key, d));
        grad_k.add(of_key.with(3, d), of_product * query.q.get<double>(query.row, d));
      }
    }
  };
  for_each_query(call, differentiate, [&] {
    for (const Gradient* each : {&grad_q, &grad_k, &grad_v, &grad_mask, &grad_sinks}) each->store();
  });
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
