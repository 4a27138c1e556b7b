#pragma once

#include <algorithm>
#include <cmath>
#include <type_traits>

#include "common/math/philox.h"
#include "tenon/ops/random.h"

// How the distributions of Random use the stream of Philox, and what the host plans for them.
//
// Some distributions are drawn by rejection: they propose a value, test it, and try again if it
// fails. Each try is an attempt. If an element took its next attempt from the words that follow,
// all later elements would depend on it. So the stream is divided into pages of 2^56 blocks, and
// each attempt has its own page, in which an element's words lie at its own position. Any thread
// can then compute any attempt of any element, in any order.

namespace tenon::detail {

inline constexpr uint64_t kPageBlocks = uint64_t{1} << 56;

/// The last attempt is taken whatever its test says, so that every loop ends. Each passes about
/// half of the time or more, so no element will ever get that far.
inline constexpr int kMostAttempts = 100;

/// Of a rate or a concentration. They leave the formulas room below infinity.
inline constexpr double kSmallestParameter = 1e-300, kLargestParameter = 1e300;

/// The least and the greatest result, as values of dst's dtype, so that rounding cannot pass them.
struct Support {
  double least, most;
};

/// Integers by Lemire's method. A draw is read as a fraction, and multiplied by the number of
/// integers. The whole part is the result. Some results would have one draw more than the others,
/// and those surplus draws, whose fractional part is below a threshold, are rejected.
struct UniformIntegers {
  uint64_t lowest;
  uint64_t count;  ///< 0 stands for 2^64.
  uint64_t threshold;
  /// Whether a draw has 64 bits. Otherwise it is a word, held in the high half.
  bool is_long;

  static UniformIntegers between(int64_t first, int64_t last) {
    constexpr uint64_t kWords = uint64_t{1} << 32;
    const auto base = static_cast<uint64_t>(first);
    const uint64_t n = static_cast<uint64_t>(last) - base + 1;
    if (n == 0) return {base, n, 0, true};
    // A word is enough if it is seldom rejected.
    if (n < kWords && kWords % n < kWords / 64) return {base, n, kWords % n << 32, false};
    return {base, n, -n % n, true};
  }

  TENON_HOST_DEVICE uint64_t draw_at(const Philox& philox, uint64_t position, int attempt) const {
    const uint64_t page = attempt * kPageBlocks;
    return is_long ? philox.long_draw(2 * page + position)
                   : uint64_t{philox.word(4 * page + position)} << 32;
  }

  TENON_HOST_DEVICE bool rejects(uint64_t draw) const { return draw * count < threshold; }
  TENON_HOST_DEVICE int64_t value_of(uint64_t draw) const {
    return static_cast<int64_t>(lowest + (count == 0 ? draw : high_product(draw, count)));
  }

  /// The element at a position, given the draw of its first attempt.
  TENON_HOST_DEVICE int64_t settle(const Philox& philox, uint64_t position, uint64_t draw) const {
    for (int attempt = 1; rejects(draw) && attempt < kMostAttempts; ++attempt)
      draw = draw_at(philox, position, attempt);
    return value_of(draw);
  }

  TENON_HOST_DEVICE int64_t at(const Philox& philox, uint64_t position) const {
    return settle(philox, position, draw_at(philox, position, 0));
  }
};

/// An element is 1 if the top 31 bits of its word, as the middle of one of 2^31 equal parts of
/// [0, 1], are below its probability.
struct Bernoulli {
  TENON_HOST_DEVICE static bool succeeds(uint32_t word, double probability) {
    return static_cast<double>(word >> 1) + 0.5 < probability * 0x1p31;
  }
  /// The greatest value of those bits that succeeds, or -1, for a probability in [0, 1].
  static int32_t last_success(double probability) {
    return static_cast<int32_t>(std::ceil(probability * 0x1p31 - 0.5) - 1);
  }
};

/// How a truncated normal is proposed, after Robert (1995). The interval is measured in standard
/// deviations, and mirrored if need be, so that it starts at the end that is nearer to the mean.
struct Truncation {
  enum class Proposal : uint8_t {
    normal,       ///< For a wide interval around the mean.
    uniform,      ///< For one over which the density changes little.
    exponential,  ///< For a tail.
  };

  Proposal proposal;
  double start, width, end;
  double rate;  ///< Of the exponential proposal.
  /// The result is `origin + step * proposed`. Unless the proposal is normal, the origin is the
  /// bound itself, so that no digits cancel far out in a tail.
  double origin, step;

  static Truncation of(const Random& op) {
    const double below = (op.low - op.mean) / op.std;
    const double above = (op.high - op.mean) / op.std;
    const bool mirrors = -below > above;
    const double sign = mirrors ? -1 : 1;
    const double first = std::min(mirrors ? -above : below, 1e150);
    const double range = op.high - op.low;
    Truncation plan{Proposal::exponential,
                    first,
                    range / op.std,
                    mirrors ? -below : above,
                    (first + std::sqrt(std::fma(first, first, 4))) / 2,
                    mirrors ? op.high : op.low,
                    sign * op.std};
    // Each proposal passes at least 49% of the time on its side of these limits.
    if (first < 0 ? plan.width < 2.5 : plan.width * plan.rate < 1.2) {
      plan.proposal = Proposal::uniform;
      plan.step = sign * range;
    } else if (first < 0) {
      plan.proposal = Proposal::normal;
      plan.origin = op.mean;
    }
    return plan;
  }
};

/// The blocks that an attempt takes, each from a page of its own.
template <Random::Distribution kKind>
inline constexpr int kBlocksOfAttempt = kKind == Random::Distribution::beta ? 2 : 1;

/// Calls `f(kind)` with a constant for one of the distributions that variates-inl.h rejects in.
template <class F>
decltype(auto) visit_rejecting(Random::Distribution kind, F&& f) {
  using Kind = Random::Distribution;
  switch (kind) {
    case Kind::gamma: return f(std::integral_constant<Kind, Kind::gamma>());
    case Kind::beta: return f(std::integral_constant<Kind, Kind::beta>());
    case Kind::poisson: return f(std::integral_constant<Kind, Kind::poisson>());
    default: return f(std::integral_constant<Kind, Kind::truncated_normal>());
  }
}

}  // namespace tenon::detail
