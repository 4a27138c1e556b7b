#include "common/ops/sparse/moe_combine.h"
#include "naive/subspace.h"

namespace tenon::detail {
namespace naive {
namespace {

void moe_combine(const Call<MoeCombine>& call) {
  const InputsOf<MoeCombine>& in = call.in;
  fill_with_zeros(call.out.dst);
  check_all(call.problem.place_rule, in.places);
  for_each_index(call.out.dst.layout.shape(), [&](const Dims& at) {
    double sum = 0;
    for (int64_t j = 0; j < call.problem.k; ++j)
      sum += load_or(in.gates, {at[0], j}, 1) *
             load_number(in.src, {load_index(in.places, {at[0], j}), at[1]});
    store_as(call.out.dst, at, sum);
  });
}

void moe_combine_backward(const Call<MoeCombineBackward>& call) {
  const InputsOf<MoeCombineBackward>& in = call.in;
  fill_with_zeros(call.out.grad_src);
  fill_with_zeros(call.out.grad_gates);
  check_all(call.problem.place_rule, in.places);
  check_all(call.problem.token_rule, in.tokens);
  for_each_index(in.src.layout.shape(), [&](const Dims& at) {
    const int64_t token = load_index(in.tokens, {at[0]});
    double gate = 0;
    for (int64_t j = 0; j < call.problem.k; ++j) {
      if (load_index(in.places, {token, j}) == at[0]) gate += load_number(in.gates, {token, j});
    }
    store_as(call.out.grad_src, at, gate * load_number(in.grad_dst, {token, at[1]}));
  });
  for_each_index(in.places.layout.shape(), [&](const Dims& at) {
    double sum = 0;
    for (int64_t i = 0; i < call.problem.width; ++i)
      sum += load_number(in.grad_dst, {at[0], i}) *
             load_number(in.src, {load_index(in.places, at), i});
    store_as(call.out.grad_gates, at, sum);
  });
}

}  // namespace
}  // namespace naive

template <>
KernelTable<MoeCombine> kernel_table<MoeCombine, Backend::naive>() {
  return naive::only_kernel<MoeCombine, naive::moe_combine>;
}

template <>
KernelTable<MoeCombineBackward> kernel_table<MoeCombineBackward, Backend::naive>() {
  return naive::only_kernel<MoeCombineBackward, naive::moe_combine_backward>;
}

}  // namespace tenon::detail
