// Turns uniform numbers into those of other distributions. It is included after strict-inl.h, whose
// Strict is the R here, so every backend computes the same bits and rejects the same attempts.
// distributions.h says what an attempt is. Attempts are computed in f64 for every dtype.

/// The words of a block, each as the middle of one of 2^32 equal parts of [0, 1].
template <class R>
using Uniforms = std::array<R, 4>;

template <class R>
struct Attempt {
  R value;
  typename R::Truth passes;
};

template <class R>
TENON_FORMULA R within_support(R value, const Support& support) {
  return value.at_least(support.least).at_most(support.most);
}

/// From the top 31 bits of a word, as a number. In f32 or f64, and with no rejection.
template <class R>
TENON_FORMULA R exponential(R top_bits, R rate, const Support& support) {
  using Limits = std::numeric_limits<typename R::Number>;
  const R u = ((top_bits + 0.5) * 0x1p-31).at_most(1 - Limits::epsilon() / 2);
  constexpr double kLeast = std::max<double>(Limits::denorm_min(), kSmallestParameter);
  constexpr double kMost =
      Limits::max() < kLargestParameter ? Limits::infinity() : kLargestParameter;
  return within_support((R(0) - log(u)) / rate, support)
      .where(rate >= kLeast && rate <= kMost, Limits::quiet_NaN());
}

/// One side of the Box-Muller transform, from the first two uniforms.
template <class R>
TENON_FORMULA R standard_normal(const Uniforms<R>& u) {
  return (log(u[0]) * -2).sqrt() * sin((u[1] - 0.5) * std::numbers::pi);
}

template <class R>
TENON_FORMULA Attempt<R> truncated_normal(const Truncation& plan, const Uniforms<R>& u) {
  if (plan.proposal == Truncation::Proposal::normal) {
    const R x = standard_normal(u);
    return {x * plan.step + plan.origin, x >= plan.start && x <= plan.end};
  }
  // The others pass with the probability exp(-excess / 2).
  const R most_excess = log(u[1]) * -2;
  if (plan.proposal == Truncation::Proposal::uniform) {
    const R past = u[0] * plan.width;
    const R to_peak = R(plan.start).at_most(0);
    const R excess = past * (past + 2 * plan.start) + to_peak * to_peak;
    return {u[0] * plan.step + plan.origin, excess <= most_excess};
  }
  const R past = log(u[0]) * (-1 / plan.rate);
  const R from_peak = past - 1 / plan.rate;
  return {past * plan.step + plan.origin,
          past <= plan.width && from_peak * from_peak <= most_excess};
}

/// A gamma variate of rate 1 is `core * exp(power)`. For a small alpha that product underflows, so
/// the parts are kept apart. The method is Marsaglia and Tsang's (2000).
template <class R>
struct GammaParts {
  R core, power = 0;
  typename R::Truth passes;
  bool has_power;  ///< False if it is 0 in every lane.

  TENON_FORMULA GammaParts(R alpha, const Uniforms<R>& u) {
    // An alpha below 1 is raised by 1, and the variate then multiplied by u^(1 / alpha).
    const auto is_small = alpha < 1;
    has_power = any(is_small);
    if (has_power) power = (log(u[3]) / alpha).where(is_small, 0);
    const R d = (alpha + 1).where(is_small, alpha) - 1. / 3;
    const R x = standard_normal(u);
    const R root = x / (d * 9).sqrt() + 1;
    const R v = (root * root * root).where(root > 0, 1);
    core = d * v;
    passes = root > 0 && log(u[2]) < x * x * 0.5 + d * (R(1) - v + log(v));
  }
};

template <class R>
TENON_FORMULA Attempt<R> gamma(R alpha, R rate, const Uniforms<R>& u) {
  const GammaParts<R> x(alpha, u);
  return {(x.has_power ? x.core * exp(x.power) : x.core) / rate, x.passes};
}

/// x / (x + y) for two gamma variates, which are drawn again together unless both pass.
template <class R>
TENON_FORMULA Attempt<R> beta(R first, R second, const Uniforms<R>& u, const Uniforms<R>& w) {
  const GammaParts<R> x(first, u);
  const GammaParts<R> y(second, w);
  R ratio = y.core / x.core;
  if (x.has_power || y.has_power) ratio = ratio * exp(y.power - x.power);
  return {R(1) / (ratio + 1), x.passes && y.passes};
}

/// Counts the terms of the cumulative distribution that lie below `u`, for a small rate.
template <class R>
TENON_FORMULA R poisson_by_search(R rate, R u) {
  R term = exp(R(0) - rate);
  R total = term;
  R count = 0;
  for (double k = 1; any(total < u); ++k) {
    count = R(k).where(total < u, count);
    term = term * (rate * (1 / k));
    total = total + term;
  }
  return count;
}

/// Hoermann's transformed rejection (1993), with his names and constants, for a rate of 10 or more.
template <class R>
TENON_FORMULA Attempt<R> poisson_by_rejection(R rate, const Uniforms<R>& u) {
  const R b = rate.sqrt() * 2.53 + 0.931;
  const R a = b * 0.02483 - 0.059;
  // A huge rate has more likely counts than a word has values, so this takes two.
  const R centered = (u[0] - 0.5) + (u[1] - 0.5) * 0x1p-32;
  const R us = (R(0.5) - centered.abs()).at_least(0x1p-60);
  const R a_over_us = a / us;
  const R k = ((a_over_us * 2 + b) * centered + 0.43 + rate).floor();
  const R hat = u[2] * (R(1.1328) / (b - 3.4) + 1.1239) / (a_over_us / us + b);

  // The probability of k times sqrt(2 pi n), by Stirling's series for (n - 1)!. Written so, its
  // terms are of the size of sqrt(rate), and not of rate log(rate), which would cancel.
  const R n = k.at_least(0) + 1;
  const R over_n = R(1) / n;
  const R stirling = over_n * series(over_n * over_n, 1. / 12, -1. / 360, 1. / 1260, -1. / 1680);
  const R log_of_mass = k * log_of_ratio(rate, n) + (n - rate) - stirling;
  return {k, k >= 0 && log(hat * (n * (2 * std::numbers::pi)).sqrt()) <= log_of_mass};
}

template <class R>
TENON_FORMULA Attempt<R> poisson(R rate, const Uniforms<R>& u) {
  // From here on, the counts for which Stirling's series is poor are rarer than a word can tell.
  constexpr double kLarge = 16;
  const auto is_small = rate < kLarge;
  Attempt<R> result{0, is_small};
  if (any(!is_small)) result = poisson_by_rejection(rate.at_least(kLarge), u);
  if (any(is_small)) {
    const R count = poisson_by_search(rate.where(is_small, 0), u[0]);
    result = {count.where(is_small, result.value), is_small || result.passes};
  }
  return result;
}

/// One attempt. `first` and `second` are alpha and the rate for gamma, alpha and beta for beta, and
/// the rate and 1 for Poisson. `block(k)` gives the Uniforms of the attempt's k-th block.
template <Random::Distribution kKind, class R, class Block>
TENON_FORMULA Attempt<R> attempt_of(R first, R second, const Support& support,
                                    const Truncation& truncation, const Block& block) {
  using Kind = Random::Distribution;
  if constexpr (kKind == Kind::truncated_normal) {
    const Attempt<R> result = truncated_normal(truncation, block(0));
    return {within_support(result.value, support), result.passes};
  } else {
    const auto is_valid = first >= (kKind == Kind::poisson ? 0 : kSmallestParameter) &&
                          second >= kSmallestParameter && first <= kLargestParameter &&
                          second <= kLargestParameter;
    first = first.where(is_valid, 1);
    second = second.where(is_valid, 1);
    Attempt<R> result;
    if constexpr (kKind == Kind::gamma) result = gamma(first, second, block(0));
    if constexpr (kKind == Kind::beta) result = beta(first, second, block(0), block(1));
    if constexpr (kKind == Kind::poisson) result = poisson(first, block(0));
    constexpr double kNone = std::numeric_limits<double>::quiet_NaN();
    return {within_support(result.value, support).where(is_valid, kNone), result.passes};
  }
}
