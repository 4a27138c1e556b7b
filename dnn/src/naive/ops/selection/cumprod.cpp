#include "common/ops/selection/cumprod.h"

#include "naive/ops/selection/scan.h"

namespace tenon::detail {
namespace naive {
namespace {

void cumprod(const Call<Cumprod>& call) {
  scan_each_line(call.problem, Reduction::mul, call.in.src, call.out.dst);
}

void cumprod_backward(const Call<CumprodBackward>& call) {
  const Scanning& problem = call.problem;
  for_each_line(call.in.src.layout, problem.axis, [&](const Dims& line) {
    Scratch<double> before(problem.lines.length, 1);
    for (int64_t i = 1; i < problem.lines.length; ++i)
      before[i] = before[i - 1] * load_number(call.in.src, scanned_at(problem, line, i - 1));

    double later = 0;  // What the results past element i add to after[i].
    for (int64_t i = problem.lines.length - 1; i >= 0; --i) {
      const Dims at = scanned_at(problem, line, i);
      const double grad = load_number(call.in.grad_dst, at);
      const double after = problem.exclusive ? later : later + grad;
      store_as(call.out.grad_src, at, times_unless_zero(before[i], after));
      later = times_unless_zero(load_number(call.in.src, at), after);
      if (problem.exclusive) later += grad;
    }
  });
}

}  // namespace
}  // namespace naive

template <>
KernelTable<Cumprod> kernel_table<Cumprod, Backend::naive>() {
  return naive::only_kernel<Cumprod, naive::cumprod>;
}

template <>
KernelTable<CumprodBackward> kernel_table<CumprodBackward, Backend::naive>() {
  return naive::only_kernel<CumprodBackward, naive::cumprod_backward>;
}

}  // namespace tenon::detail
