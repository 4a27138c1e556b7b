#include "common/ops/random/sample.h"
#include "common/math/float_array.h"
#include "naive/numbers.h"

namespace tenon::detail {
namespace naive {
namespace {

int64_t sample_row(const Sampling& sampling, const Scratch<double>& logits, const Philox& philox,
                   int64_t row) {
  double largest = neutral<double>(Reduction::max);
  for (const double logit : logits) largest = combine(Reduction::max, largest, logit);
  if (!(largest > neutral<double>(Reduction::max))) return -1;
  Scratch<float> gaps;
  gaps.reserve(logits.size());
  for (const double logit : logits) {
    gaps.push_back(visit_wide(sampling.dtype, [&]<class W>(W) {
      return Sampling::gap(static_cast<W>(logit), static_cast<W>(largest));
    }));
  }
  const auto weight_up_to = [&](float limit) {
    uint64_t total = 0;
    for (const float gap : gaps) total += gap <= limit ? sampling.weight(gap) : 0;
    return total;
  };

  Scratch<float> sorted = gaps;
  std::sort(sorted.begin(), sorted.end());
  float limit = sorted[sampling.top_k - 1];
  if (sampling.top_p < 1) {
    const uint64_t wanted = sampling.wanted_of(weight_up_to(limit));
    uint64_t reached = 0;
    for (size_t i = 0; reached < wanted; ++i) reached += sampling.weight(limit = sorted[i]);
  }
  limit = std::min(limit, same_bits<float>(sampling.last_limit));

  const uint64_t draw = sampling.draw(philox, row, weight_up_to(limit));
  int64_t position = -1;
  for (uint64_t reached = 0; reached <= draw;) {
    if (gaps[++position] <= limit) reached += sampling.weight(gaps[position]);
  }
  return position;
}

void sample(const Call<Sample>& call) {
  const Philox philox = PhiloxSource{call.param.seed, data_of<int64_t>(call.in.offset)}.open();
  int64_t row = 0;
  for_each_index(call.out.index.layout.shape(), [&](const Dims& to) {
    Scratch<double> logits(call.problem.length);
    Dims at = to;
    for (at.push_back(0); at.back() < call.problem.length; ++at.back())
      logits[at.back()] = load_number(call.in.logits, at);
    store_index(call.out.index, to, sample_row(call.problem, logits, philox, row++));
  });
}

}  // namespace
}  // namespace naive

template <>
KernelTable<Sample> kernel_table<Sample, Backend::naive>() {
  return naive::only_kernel<Sample, naive::sample>;
}

}  // namespace tenon::detail
