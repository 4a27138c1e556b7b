#include "common/ops/quantization/quantizer.h"
#include "naive/numbers.h"

// Unlike most of the reference, this computes f32 and 16-bit data in f32, since the rounding of a
// quotient decides its level.

namespace tenon::detail {
namespace naive {
namespace {

/// Calls `f(coordinates, quantizer, element of src)` for every element.
template <class Op, class F>
void for_each_quantizer(const Call<Op>& call, const F& f) {
  const Quantizing& problem = call.problem;
  visit_wide(problem.dtype, [&]<class W>(W) {
    using Quantizer = scalar::Quantizer<W>;
    for_each_index(call.in.src.layout.shape(), [&](const Dims& at) {
      const Dims place = problem.scale_of(at);
      const W zero_point = call.in.zero_point ? load_as<W>(*call.in.zero_point, place) : 0;
      const Quantizer quantizer{problem.levels, load_as<W>(call.in.scale, place),
                                Quantizer::settled_zero(problem.levels, zero_point)};
      f(at, quantizer, load_as<W>(call.in.src, at));
    });
  });
}

void quantize(const Call<Quantize>& call) {
  for_each_quantizer(call, [&](const Dims& at, const auto& quantizer, auto x) {
    store_as(call.out.dst, at, quantizer.quantize(x));
  });
}

void dequantize(const Call<Dequantize>& call) {
  for_each_quantizer(call, [&](const Dims& at, const auto& quantizer, auto level) {
    store_as(call.out.dst, at, quantizer.dequantize(level));
  });
}

void fake_quantize(const Call<FakeQuantize>& call) {
  for_each_quantizer(call, [&](const Dims& at, const auto& quantizer, auto x) {
    const auto level = quantizer.unclamped(x);
    store_as(call.out.dst, at, quantizer.dequantize(quantizer.clamped(level)));
    if (call.out.in_range)
      store_as(*call.out.in_range, at, quantizer.is_in_range(level) ? 1.0 : 0.0);
  });
}

void fake_quantize_backward(const Call<FakeQuantizeBackward>& call) {
  const TensorLayout groups(call.in.scale.layout.shape(), DType::u8);
  Scratch<double> of_scale(groups.numel());
  Scratch<double> of_zero_point(groups.numel());
  for_each_quantizer(call, [&]<class W>(const Dims& at, const auto& quantizer, W x) {
    const auto terms = quantizer.gradients(load_as<W>(call.in.grad_dst, at), x);
    store_as(call.out.grad_src, at, terms.src);
    const int64_t group = groups.offset_of(call.problem.scale_of(at));
    of_scale[group] += terms.scale;
    of_zero_point[group] += terms.zero_point;
  });
  for_each_index(groups.shape(), [&](const Dims& at) {
    const int64_t group = groups.offset_of(at);
    if (call.out.grad_scale) store_as(*call.out.grad_scale, at, of_scale[group]);
    if (call.out.grad_zero_point) store_as(*call.out.grad_zero_point, at, of_zero_point[group]);
  });
}

}  // namespace
}  // namespace naive

template <>
KernelTable<Quantize> kernel_table<Quantize, Backend::naive>() {
  return naive::only_kernel<Quantize, naive::quantize>;
}

template <>
KernelTable<Dequantize> kernel_table<Dequantize, Backend::naive>() {
  return naive::only_kernel<Dequantize, naive::dequantize>;
}

template <>
KernelTable<FakeQuantize> kernel_table<FakeQuantize, Backend::naive>() {
  return naive::only_kernel<FakeQuantize, naive::fake_quantize>;
}

template <>
KernelTable<FakeQuantizeBackward> kernel_table<FakeQuantizeBackward, Backend::naive>() {
  return naive::only_kernel<FakeQuantizeBackward, naive::fake_quantize_backward>;
}

}  // namespace tenon::detail
