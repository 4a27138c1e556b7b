#include "common/ops/sparse/segment.h"
#include "naive/subspace.h"

namespace tenon::detail {
namespace naive {
namespace {

/// Calls `f(coordinates of the result, elements)` for each column of each segment. It clears the
/// rows of `margins_of` that are in no segment, unless that is null.
void for_each_column(const Ragged& problem, const Shape& shape, const TensorND* margins_of,
                     FunctionRef<void(const Dims&, const Subspace&)> f) {
  problem.segments.run_checked(problem.rule, [&](const Segments& segments) {
    if (problem.width == 0) return;
    for_each_index(shape.with(0, segments.count), [&](const Dims& at) {
      const RowRange rows = segments[at[0]];
      f(at, {at.with(0, rows.begin), Dims::filled(shape.size(), 1).with(0, rows.size())});
    });
    if (margins_of == nullptr) return;
    for_each_index(shape, [&](const Dims& at) {
      if (segments.is_margin(segments.holding(at[0]))) store_as(*margins_of, at, 0.0);
    });
  });
}

void segment_reduce(const Call<SegmentReduce>& call) {
  using enum SegmentReduce::Mode;
  const SegmentReduce::Mode mode = call.param.mode;
  const auto x = [&](const Dims& at) { return load_number(call.in.src, at); };
  for_each_column(call.problem, call.in.src.layout.shape(), nullptr,
                  [&](const Dims& to, const Subspace& column) {
                    if (!picks_a_row(mode))
                      return store_as(call.out.dst, to,
                                      mode == sum ? column.sum(x) : column.mean(x));
                    const double sign = mode == max ? 1 : -1;
                    double best = 0;
                    int64_t row = -1;
                    column.for_each([&](const Dims& at) {
                      if (row >= 0 && !is_less(sign * best, sign * x(at))) return;
                      best = x(at);
                      row = at[0];
                    });
                    store_as(call.out.dst, to, best);
                    if (call.out.index) store_index(*call.out.index, to, row);
                  });
}

void segment_reduce_backward(const Call<SegmentReduceBackward>& call) {
  const TensorND& grad_src = call.out.grad_src;
  for_each_column(
      call.problem, grad_src.layout.shape(), &grad_src,
      [&](const Dims& from, const Subspace& column) {
        const bool is_mean = call.param.mode == SegmentReduce::Mode::mean;
        const double grad =
            load_number(call.in.grad_dst, from) / static_cast<double>(is_mean ? column.size() : 1);
        column.for_each([&](const Dims& at) {
          store_as(grad_src, at,
                   !call.in.index || load_index(*call.in.index, from) == at[0] ? grad : 0);
        });
      });
}

void segment_softmax(const Call<SegmentSoftmax>& call) {
  for_each_column(call.problem, call.in.src.layout.shape(), &call.out.dst,
                  [&](const Dims& /*segment*/, const Subspace& column) {
                    const Exponentials all(column, call.in.src);
                    column.for_each([&](const Dims& at) {
                      store_as(call.out.dst, at,
                               std::exp(all.log_softmax(load_number(call.in.src, at))));
                    });
                  });
}

void segment_softmax_backward(const Call<SegmentSoftmaxBackward>& call) {
  const auto grad = [&](const Dims& at) { return load_number(call.in.grad_dst, at); };
  const auto y = [&](const Dims& at) { return load_number(call.in.dst, at); };
  for_each_column(call.problem, call.in.dst.layout.shape(), &call.out.grad_src,
                  [&](const Dims& /*segment*/, const Subspace& column) {
                    const double shift =
                        column.sum([&](const Dims& at) { return grad(at) * y(at); });
                    column.for_each([&](const Dims& at) {
                      store_as(call.out.grad_src, at, y(at) * (grad(at) - shift));
                    });
                  });
}

}  // namespace
}  // namespace naive

template <>
KernelTable<SegmentReduce> kernel_table<SegmentReduce, Backend::naive>() {
  return naive::only_kernel<SegmentReduce, naive::segment_reduce>;
}

template <>
KernelTable<SegmentReduceBackward> kernel_table<SegmentReduceBackward, Backend::naive>() {
  return naive::only_kernel<SegmentReduceBackward, naive::segment_reduce_backward>;
}

template <>
KernelTable<SegmentSoftmax> kernel_table<SegmentSoftmax, Backend::naive>() {
  return naive::only_kernel<SegmentSoftmax, naive::segment_softmax>;
}

template <>
KernelTable<SegmentSoftmaxBackward> kernel_table<SegmentSoftmaxBackward, Backend::naive>() {
  return naive::only_kernel<SegmentSoftmaxBackward, naive::segment_softmax_backward>;
}

}  // namespace tenon::detail
