#include "common/ops/sparse/segment.h"
#include "common/dispatch/define.h"
#include "common/dispatch/rules.h"

namespace tenon::detail {

namespace {

/// Checks a tensor of rows and its offsets, and returns the number of segments.
int64_t check_ragged(const char* name, const TensorLayout& rows, const TensorLayout& indptr) {
  require_float(name, rows);
  require(rows.rank() > 0, "{} {} needs an axis of rows", name, rows);
  return Segments::count_of("indptr", indptr);
}

}  // namespace

Ragged::Ragged(const char* op, const char* name, const TensorLayout& rows,
               const ConstTensorND& indptr)
    : segments(indptr, rows.shape()[0]),
      rule(segments.rule(op, "indptr", name)),
      dtype(rows.dtype()) {
  for (const int64_t extent : rows.shape().from(1)) width *= extent;
}

auto Problem<SegmentReduce>::deduce(const Op& op, const InputsOf<Op>& in, const HintsOf<Op>& hints)
    -> OutputsOf<Op, TensorLayout> {
  const TensorLayout& src = in.src.layout;
  const int64_t count = check_ragged("src", src, in.indptr.layout);
  require(!hints.index || picks_a_row(op.mode), "mode {} gives no index", op.mode);
  const Shape shape = src.shape().with(0, count);
  return {{shape, src.dtype()},
          hints.index ? std::optional(TensorLayout(shape, DType::i64)) : std::nullopt};
}

Problem<SegmentReduce>::Problem(const Op& /*op*/, const InputsOf<Op>& in,
                                const OutputsOf<Op>& /*out*/)
    : Ragged(Op::signature.name, "src", in.src.layout, in.indptr) {}

auto Problem<SegmentReduceBackward>::deduce(const Op& op, const InputsOf<Op>& in,
                                            const HintsOf<Op>& hints)
    -> OutputsOf<Op, TensorLayout> {
  const TensorLayout& grad = in.grad_dst.layout;
  const int64_t count = check_ragged("grad_dst", grad, in.indptr.layout);
  require(grad.shape()[0] == count, "grad_dst {} must have a row for each of the {} segments", grad,
          count);
  require(in.index.has_value() == picks_a_row(op.mode), "mode {} {} index", op.mode,
          in.index ? "takes no" : "needs");
  require_like("index", in.index, grad.shape(), {DType::i64});
  const Shape hinted = hints.grad_src.shape.value_or(Shape{});
  require(op.rows || !hinted.empty(), "it needs the parameter rows");
  require(op.rows.value_or(0) >= 0, "rows = {} is negative", op.rows);
  return {{grad.shape().with(0, op.rows.value_or(hinted[0])), grad.dtype()}};
}

Problem<SegmentReduceBackward>::Problem(const Op& op, const InputsOf<Op>& in,
                                        const OutputsOf<Op>& out)
    : Ragged(Op::signature.name, "grad_src", out.grad_src.layout, in.indptr),
      is_mean(op.mode == SegmentReduce::Mode::mean) {}

auto Problem<SegmentSoftmax>::deduce(const Op& /*op*/, const InputsOf<Op>& in,
                                     const HintsOf<Op>& /*hints*/) -> OutputsOf<Op, TensorLayout> {
  check_ragged("src", in.src.layout, in.indptr.layout);
  return {{in.src.layout.shape(), in.src.layout.dtype()}};
}

Problem<SegmentSoftmax>::Problem(const Op& /*op*/, const InputsOf<Op>& in,
                                 const OutputsOf<Op>& /*out*/)
    : Ragged(Op::signature.name, "src", in.src.layout, in.indptr) {
  if (segments.rows == 0)
    width = 0;  // There is no work, however many segments and columns there are.
}

auto Problem<SegmentSoftmaxBackward>::deduce(const Op& /*op*/, const InputsOf<Op>& in,
                                             const HintsOf<Op>& /*hints*/)
    -> OutputsOf<Op, TensorLayout> {
  const TensorLayout& dst = in.dst.layout;
  check_ragged("dst", dst, in.indptr.layout);
  require_like("grad_dst", in.grad_dst, dst.shape(), {dst.dtype()});
  return {{dst.shape(), dst.dtype()}};
}

Problem<SegmentSoftmaxBackward>::Problem(const Op& /*op*/, const InputsOf<Op>& in,
                                         const OutputsOf<Op>& /*out*/)
    : Ragged(Op::signature.name, "dst", in.dst.layout, in.indptr) {
  if (segments.rows == 0) width = 0;
}

}  // namespace tenon::detail

template struct tenon::detail::Defined<tenon::SegmentReduce>;
template struct tenon::detail::Defined<tenon::SegmentReduceBackward>;
template struct tenon::detail::Defined<tenon::SegmentSoftmax>;
template struct tenon::detail::Defined<tenon::SegmentSoftmaxBackward>;
