// Routes for random numbers. They give other numbers than PyTorch would from the same seed, so they
// are taken only if `only` names them. Each call draws its stream from PyTorch's generator, so
// `manual_seed`, `fork_rng` and checkpointing still repeat it.

#include "../routes.h"

namespace tenon::shim::random {
namespace {

using Distribution = Random::Distribution;
using Generator = std::optional<at::Generator>;

constexpr Rule kDraws{1 << 11, rules::kNever};
constexpr Rule kSlowDraws{1 << 8, rules::kNever};

/// Tenon's floats are made from 32-bit words, and a user of f64 expects more.
bool is_narrow_float(const Tensor& x) {
  return x.is_floating_point() && x.scalar_type() != at::kDouble;
}

/// PyTorch has its own errors and results for the parameters that Tenon turns into NaN or clamps.
bool lies_within(const Tensor& x, double least, double most) {
  const auto [smallest, largest] = x.aminmax();
  return least <= smallest.item<double>() && largest.item<double>() <= most;
}

Tensor draw(const Call& call, const Random& op, InputsOf<Random> from, const Tensor& result,
            const Generator& generator) {
  const Tensor offset = call.empty({}, at::kLong).random_(generator);
  from.offset = input(offset);
  // Without a tensor of parameters, the order of the elements does not matter.
  const bool is_flat =
      !from.probabilities && !from.rates && !from.alphas && result.is_non_overlapping_and_dense();
  call.run(op, from, {output(is_flat ? result.as_strided(result.numel(), 1) : result)});
  return result;
}

Result<Tensor> uniform(const Call& call, const Tensor& x, double low, double high,
                       const Generator& generator) {
  if (!is_narrow_float(x)) return Decline::dtype;
  return draw(call, {.low = low, .high = high}, {}, x, generator);
}

Result<Tensor> normal(const Call& call, const Tensor& x, double mean, double deviation,
                      const Generator& generator) {
  if (!is_narrow_float(x)) return Decline::dtype;
  return draw(call, {.distribution = Distribution::normal, .mean = mean, .std = deviation}, {}, x,
              generator);
}

Result<Tensor> integers(const Call& call, const Tensor& x, int64_t from, std::optional<int64_t> to,
                        const Generator& generator) {
  if (!at::isIntegralType(x.scalar_type(), /*includeBool=*/false)) return Decline::dtype;
  if (!to || *to <= from) return Decline::arguments;
  return draw(call, {.distribution = Distribution::integer, .lowest = from, .highest = *to - 1}, {},
              x, generator);
}

Result<Tensor> bernoulli(const Call& call, const Tensor& x, double probability,
                         const Generator& generator) {
  return draw(call, {.distribution = Distribution::bernoulli, .probability = probability}, {}, x,
              generator);
}

Result<Tensor> bernoulli_of_each(const Call& call, const Tensor& x, const Tensor& probabilities,
                                 const Generator& generator) {
  if (!lies_within(probabilities, 0, 1)) return Decline::arguments;
  return draw(call, {Distribution::bernoulli}, {.probabilities = input(probabilities)}, x,
              generator);
}

Result<Tensor> exponential(const Call& call, const Tensor& x, double rate,
                           const Generator& generator) {
  if (!is_narrow_float(x)) return Decline::dtype;
  return draw(call, {.distribution = Distribution::exponential, .rate = rate}, {}, x, generator);
}

Result<Tensor> gamma(const Call& call, const Tensor& alphas, const Generator& generator) {
  using Limits = std::numeric_limits<float>;
  if (alphas.scalar_type() != at::kFloat) return Decline::dtype;
  if (!lies_within(alphas, Limits::denorm_min(), Limits::max())) return Decline::arguments;
  return draw(call, {Distribution::gamma}, {.alphas = input(alphas)},
              call.empty(alphas.sizes(), at::kFloat), generator);
}

Result<Tensor> poisson(const Call& call, const Tensor& rates, const Generator& generator) {
  if (!is_narrow_float(rates)) return Decline::dtype;
  if (!lies_within(rates, 0, std::numeric_limits<float>::max())) return Decline::arguments;
  return draw(call, {Distribution::poisson}, {.rates = input(rates)},
              call.empty(rates.sizes(), rates.scalar_type()), generator);
}

}  // namespace

void add_routes(Table& table) {
  table.add<uniform, ops::uniform_>(kDraws);
  table.add<normal, ops::normal_>(kDraws);
  table.add<integers, ops::random__from>(kDraws);
  table.add<bernoulli, ops::bernoulli__float>(kDraws);
  table.add<bernoulli_of_each, ops::bernoulli__Tensor>(kDraws);
  table.add<exponential, ops::exponential_>(kDraws);
  table.add<gamma, ops::_standard_gamma>(kSlowDraws);
  table.add<poisson, ops::poisson>(kSlowDraws);
}

}  // namespace tenon::shim::random
