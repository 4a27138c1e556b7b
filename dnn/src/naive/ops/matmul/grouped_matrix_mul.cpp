#include "common/ops/matmul/grouped_matrix_mul.h"
#include "naive/subspace.h"

namespace tenon::detail {
namespace naive {
namespace {

void grouped_product(const Call<GroupedMatrixMul>& call) {
  const InputsOf<GroupedMatrixMul>& in = call.in;
  call.problem.groups.run_checked(call.problem.rule, [&](const Segments& groups) {
    for_each_index(call.out.dst.layout.shape(), [&](const Dims& at) {
      const int64_t group = groups.holding(at[0]);
      if (groups.is_margin(group)) return store_as(call.out.dst, at, 0.0);
      double sum = load_or(in.bias, {group, at[1]}, 0);
      for (int64_t k = 0; k < call.problem.depth; ++k)
        sum += load_number(in.a, {at[0], k}) * load_number(in.b, {group, k, at[1]});
      store_as(call.out.dst, at, sum);
    });
  });
}

void grouped_gradient(const Call<GroupedMatrixMulBackwardWeight>& call) {
  call.problem.groups.run_checked(call.problem.rule, [&](const Segments& groups) {
    const auto fill = [&](const TensorND& gradient, bool of_bias) {
      for_each_index(gradient.layout.shape(), [&](const Dims& at) {
        double sum = 0;
        for (int64_t row = groups[at[0]].begin; row < groups[at[0]].end; ++row) {
          sum += (of_bias ? 1 : load_number(call.in.a, {row, at[1]})) *
                 load_number(call.in.grad_dst, {row, at.back()});
        }
        store_as(gradient, at, sum);
      });
    };
    fill(call.out.grad_b, /*of_bias=*/false);
    if (call.out.grad_bias) fill(*call.out.grad_bias, /*of_bias=*/true);
  });
}

}  // namespace
}  // namespace naive

template <>
KernelTable<GroupedMatrixMul> kernel_table<GroupedMatrixMul, Backend::naive>() {
  return naive::only_kernel<GroupedMatrixMul, naive::grouped_product>;
}

template <>
KernelTable<GroupedMatrixMulBackwardWeight>
kernel_table<GroupedMatrixMulBackwardWeight, Backend::naive>() {
  return naive::only_kernel<GroupedMatrixMulBackwardWeight, naive::grouped_gradient>;
}

}  // namespace tenon::detail
