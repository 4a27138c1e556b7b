#include "common/ops/random/random.h"

#include <numbers>

#include "common/ops/random/variates.h"
#include "naive/numbers.h"

namespace tenon::detail {
namespace naive {
namespace {

double normal_at(const Random& op, const Philox& philox, int64_t position) {
  const double u = BoxMuller::u(philox.word(position & ~1));
  const double angle = BoxMuller::half_turns(philox.word(position | 1)) * std::numbers::pi;
  const double side = position % 2 == 0 ? std::cos(angle) : std::sin(angle);
  return op.mean + op.std * std::sqrt(-2 * std::log(u)) * side;
}

/// Any distribution but `integer`, whose values a double cannot hold.
double draw(const Call<Random>& call, const Philox& philox, int64_t position, double first,
            double second) {
  const Problem<Random>& problem = call.problem;
  const uint32_t word = philox.word(position);
  switch (call.param.distribution) {
    case Random::Distribution::bits: return static_cast<int32_t>(word);
    case Random::Distribution::normal: return normal_at(call.param, philox, position);
    case Random::Distribution::bernoulli: return Bernoulli::succeeds(word, first) ? 1 : 0;
    case Random::Distribution::uniform:
      return visit_wide(problem.dtype,
                        [&]<class W>(W) -> double { return problem.uniform<W>()(word); });
    case Random::Distribution::exponential:
      return visit_wide(problem.dtype, [&]<class W>(W) -> double {
        return variates::exponential_of(word, static_cast<W>(first), problem.support);
      });
    default:
      return visit_rejecting(call.param.distribution, [&](auto kind) {
        for (int attempt = 0;; ++attempt) {
          const auto [value, is_final] = variates::attempt_at<kind>(
              philox, position, attempt, first, second, problem.support, problem.truncation);
          if (is_final) return is_half(problem.dtype) ? static_cast<float>(value.v) : value.v;
        }
      });
  }
}

void random(const Call<Random>& call) {
  const Philox philox = philox_of(call).open();
  const std::array<DrawParameter, 2> parameters = parameters_of(call);
  int64_t position = 0;
  for_each_index(call.out.dst.layout.shape(), [&](const Dims& at) {
    if (call.param.distribution == Random::Distribution::integer) {
      store_as(call.out.dst, at, call.problem.integers.at(philox, position));
    } else {
      store_as(
          call.out.dst, at,
          draw(call, philox, position, parameters[0].at(position), parameters[1].at(position)));
    }
    ++position;
  });
}

template <class Op>
void dropout(const Call<Op>& call) {
  const Philox philox = philox_of(call).open();
  const ConstTensorND& src = Problem<Op>::source(call.in);
  int64_t position = 0;
  for_each_index(src.layout.shape(), [&](const Dims& at) {
    const uint32_t half = philox.word(position / 2) >> (position % 2 * 16) & 0xffff;
    const double factor = half < call.problem.threshold ? 0 : call.problem.scale;
    store_as(Problem<Op>::result(call.out), at, load_number(src, at) * factor);
    ++position;
  });
}

}  // namespace
}  // namespace naive

template <>
KernelTable<Random> kernel_table<Random, Backend::naive>() {
  return naive::only_kernel<Random, naive::random>;
}

template <>
KernelTable<Dropout> kernel_table<Dropout, Backend::naive>() {
  return naive::only_kernel<Dropout, naive::dropout>;
}

template <>
KernelTable<DropoutBackward> kernel_table<DropoutBackward, Backend::naive>() {
  return naive::only_kernel<DropoutBackward, naive::dropout>;
}

}  // namespace tenon::detail
