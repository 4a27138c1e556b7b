#include "common/ops/selection/cumsum.h"

#include "naive/ops/selection/scan.h"

namespace tenon::detail {
namespace naive {
namespace {

void cumsum(const Call<Cumsum>& call) {
  scan_each_line(call.problem, Reduction::add, call.in.src, call.out.dst);
}

}  // namespace
}  // namespace naive

template <>
KernelTable<Cumsum> kernel_table<Cumsum, Backend::naive>() {
  return naive::only_kernel<Cumsum, naive::cumsum>;
}

}  // namespace tenon::detail
