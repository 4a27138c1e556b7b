#include "common/ops/random/random.h"

#include <numbers>

#include "naive/numbers.h"

namespace tenon::detail {
namespace naive {
namespace {

uint32_t word_at(const Philox& philox, int64_t position) {
  return philox[position / 4].words[position % 4];
}

double draw(const Call<Random>& call, const Philox& philox, int64_t position) {
  const uint32_t word = word_at(philox, position);
  switch (call.param.distribution) {
    case Random::Distribution::bits: return static_cast<int32_t>(word);
    case Random::Distribution::uniform:
      if (call.problem.dtype == DType::f64) return call.problem.uniform<double>()(word);
      return call.problem.uniform<float>()(word);
    default:
      const double u = BoxMuller::u(word_at(philox, position & ~1));
      const double angle = BoxMuller::half_turns(word_at(philox, position | 1)) * std::numbers::pi;
      const double side = position % 2 == 0 ? std::cos(angle) : std::sin(angle);
      return call.param.mean + call.param.std * std::sqrt(-2 * std::log(u)) * side;
  }
}

void random(const Call<Random>& call) {
  const Philox philox = philox_of(call).open();
  int64_t position = 0;
  for_each_index(call.out.dst.layout.shape(), [&](const Dims& at) {
    store_as(call.out.dst, at, draw(call, philox, position++));
  });
}

template <class Op>
void dropout(const Call<Op>& call) {
  const Philox philox = philox_of(call).open();
  const ConstTensorND& src = Problem<Op>::source(call.in);
  int64_t position = 0;
  for_each_index(src.layout.shape(), [&](const Dims& at) {
    const uint32_t half = word_at(philox, position / 2) >> (position % 2 * 16) & 0xffff;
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
