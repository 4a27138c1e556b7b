#include "common/ops/movement/repeat_interleave.h"
#include "naive/elements.h"

namespace tenon::detail {
namespace naive {
namespace {

void repeat_interleave(const Call<RepeatInterleave>& call) {
  const Problem<RepeatInterleave>& problem = call.problem;
  const ConstTensorND repeats = call.in.repeats.broadcast({problem.length});
  int64_t count = 0;
  bool is_valid = true;
  // Slices that share an entry are counted at once, since an empty tensor may have any number.
  for (int64_t i = 0;
       is_valid && i < (problem.step == 0 ? std::min<int64_t>(problem.length, 1) : problem.length);
       ++i) {
    const int64_t times = load_index(repeats, {i});
    is_valid = problem.rule.allows(i, times, 0);
    count = is_valid ? count + times * (problem.step == 0 ? problem.length : 1) : 0;
  }
  call.size_outputs([&] { return count; });

  const TensorND& dst = call.out.dst;
  fill_with_zeros(dst);
  store_index(call.out.count, {}, count);
  check_all(problem.rule, call.in.repeats);
  const int64_t written =
      dst.layout.empty() ? 0 : std::min(count, dst.layout.shape()[problem.axis]);
  for (int64_t from = 0, to = 0; to < written; ++from) {
    for (int64_t left = load_index(repeats, {from}); left > 0 && to < written; --left, ++to)
      copy(call.in.src.slice(problem.axis, from, from + 1), dst.slice(problem.axis, to, to + 1));
  }
}

}  // namespace
}  // namespace naive

template <>
KernelTable<RepeatInterleave> kernel_table<RepeatInterleave, Backend::naive>() {
  return naive::only_kernel<RepeatInterleave, naive::repeat_interleave>;
}

}  // namespace tenon::detail
