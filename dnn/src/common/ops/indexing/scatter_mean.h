#pragma once

#include "common/dispatch/inner_calls.h"
#include "common/ops/indexing/scatter.h"
#include "common/plans/mapping.h"

// A scatter's mean, on any backend. One scatter adds the updates, a second adds a 1 for each into a
// table of counts, and the elementwise engine divides. All the elements of a slice have the same
// count, so that table has an extent of 1 on the axes of a slice.

namespace tenon::detail {

/// The scatter that counts: its parameters, its index and the shapes of its table and updates.
template <class Op>
struct Counting {
  Op op;
  ConstTensorND index;
  Shape table, ones;
};

inline Counting<ScatterND> counting_of(const Problem<ScatterND>& problem) {
  const ConstTensorND& index = problem.inputs.index;
  Counting<ScatterND> counting{problem.param, index, problem.rule.target_shape,
                               index.layout.shape().without(index.layout.rank() - 1)};
  for (int axis = problem.rule.first_axis + problem.rule.arity; axis < counting.table.size();
       ++axis) {
    counting.table[axis] = 1;
    counting.ones.push_back(1);
  }
  return counting;
}

inline Counting<Scatter> counting_of(const Problem<Scatter>& problem) {
  const Shape& data = problem.rule.target_shape;
  const int axis = problem.rule.first_axis;
  const ConstTensorND& index = problem.inputs.index;
  return {problem.param, index, Dims::filled(data.size(), 1).with(axis, data[axis]),
          Dims::filled(axis, 1)
              .append(index.layout.shape().from(0))
              .append(Dims::filled(data.size() - axis - 1, 1).from(0))};
}

inline Counting<ScatterElements> counting_of(const Problem<ScatterElements>& problem) {
  ConstTensorND index = problem.inputs.index;
  Shape table = problem.rule.target_shape;
  for (int axis = 0; axis < table.size(); ++axis) {
    const bool repeats =
        index.layout.strides()[axis] == 0 && index.layout.shape()[axis] == table[axis];
    if (!repeats || axis == problem.rule.first_axis || index.layout.empty()) continue;
    index = index.slice(axis, 0, 1);
    table[axis] = 1;
  }
  return {problem.param, index, table, index.layout.shape()};
}

/// A backend's way to report the first bad value of a contiguous index.
using IndexReporter = void (*)(const Device&, const Lookup&, IndexArray);

template <class Op, MapEngine kMap, IndexReporter kReport>
class MeanScatter {
 public:
  static const char* declines(const Scattering& problem) {
    return problem.reduction == Reduction::mean ? nullptr : "it is for a mean";
  }

  MeanScatter(const Problem<Op>& problem, const Device& device, Arena& arena)
      : problem_(problem),
        device_(device),
        calls_(device),
        data_(problem.inputs.data),
        dst_(problem.outputs.dst) {
    const DType dtype = dst_.layout.dtype();
    const bool sums_in_dst = dtype == DType::f32 || dtype == DType::f64;
    const TensorND sums =
        sums_in_dst ? dst_
                    : arena.take(dst_.layout.dense_like(dst_.layout.shape(), wide_dtype(dtype)));
    adding_ = {problem.param,
               {is_half(dtype) ? ConstTensorND(sums) : data_, problem.inputs.index,
                problem.inputs.updates},
               {sums}};

    // Empty slices need no counts, however many of them there are.
    const Counting<Op> counting =
        dst_.layout.empty() ? Counting<Op>{problem.param, problem.inputs.index, dst_.layout.shape(),
                                           problem.inputs.updates.layout.shape()}
                            : counting_of(problem);
    const DType of_counts = problem.count() < INT32_MAX ? DType::i32 : DType::i64;
    const TensorND counts = arena.take({counting.table, of_counts});
    one_ = arena.take({{}, of_counts});
    counting_ = {counting.op, {counts, counting.index, one_.broadcast(counting.ones)}, {counts}};
    for (InnerCalls::Call<Op>* const call : {&adding_, &counting_}) {
      call->op.reduction = Reduction::add;
      calls_.plan(*call);
    }
    calls_.take_workspace(arena);
  }

  void run() const {
    using enum Elemwise::Mode;
    const TensorND& sums = adding_.out.dst;
    const TensorND& counts = counting_.out.dst;
    const DType compute = sums.layout.dtype();
    if (is_half(dst_.layout.dtype())) kMap(device_, {identity, compute, {data_}, sums});
    try {
      // The scatter would report a bad index against the copy, with its dtype.
      if (is_half(dst_.layout.dtype())) kReport(device_, problem_, IndexArray(adding_.in.index));
      calls_.run(adding_);
    } catch (const IndexError&) {
      if (dst_.data != data_.data) device_.repack(data_, dst_);
      throw;
    }
    for (const TensorND& ones : {one_, counts})
      kMap(device_, {identity, ones.layout.dtype(), {Scalar(1)}, ones});
    calls_.run(counting_);
    kMap(device_, {div, compute, {sums, counts}, dst_});
    if (is_float(compute)) return;
    // Division rounds toward 0, so a negative remainder means that it has rounded up.
    kMap(device_, {neg, compute, {counts}, counts});
    kMap(device_, {fma, compute, {dst_, counts, sums}, sums});
    kMap(device_, {less, compute, {sums, Scalar(0)}, sums});
    kMap(device_, {sub, compute, {dst_, sums}, dst_});
  }

  static constexpr Kernel<Op> kernel(std::string_view name) {
    return {
        name, {.contiguous = {"index"}}, decline_if<Op, declines>, reserve<MeanScatter>, run_call};
  }

  /// The same, for an index whose last axes are broadcast.
  static constexpr Kernel<Op> kernel_for_rows(std::string_view name) {
    return {name,
            {},
            unless_index_is_broadcast<Problem<Op>, decline_if<Op, declines>>,
            reserve<MeanScatter>,
            run_call};
  }

 private:
  static void run_call(const Call<Op>& call) { call.template scratch<MeanScatter>().run(); }

  const Lookup& problem_;
  const Device& device_;
  InnerCalls calls_;
  ConstTensorND data_;
  TensorND dst_, one_;
  InnerCalls::Call<Op> adding_, counting_;
};

}  // namespace tenon::detail
