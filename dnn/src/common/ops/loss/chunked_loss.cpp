#include "common/ops/loss/chunked_loss.h"

namespace tenon::detail {

// Their own files define these, and this may share a unit with one that includes define.h.
extern template struct Defined<MatrixMul>;
extern template struct Defined<Reduce>;

ChunkedLoss::ChunkedLoss(const Problem<LinearCrossEntropy>& problem, const Device& device,
                         Arena& arena, const Setting& setting)
    : problem_(problem), device_(device), setting_(setting), calls_(device) {
  const OutputsOf<LinearCrossEntropy>& out = problem.outputs;
  const DType dtype = problem.inputs.src.layout.dtype();
  const DType wide = wide_dtype(dtype);
  const int64_t rows = problem.rows;
  const int64_t wanted = std::clamp(ceil_div(rows, 8), setting.fewest_rows, setting.most_rows);
  height_ = std::min(
      rows, ceil_div(ceil_div(rows, std::max<int64_t>(ceil_div(rows, wanted), 1)), 16) * 16);
  labels_ = arena.take({{rows}, DType::i64});
  flags_ = arena.take({{rows}, DType::i64});
  count_ = arena.take({{}, DType::i64});
  factors_ = arena.take({{rows}, wide});
  losses_ = problem.param.reduction == LossReduction::none ? out.loss : arena.take({{rows}, wide});
  const bool may_pad = rows >= setting.fewest_rows && problem.param.label_smoothing == 0;
  const int64_t multiple = may_pad ? setting.class_multiple : 1;
  const int64_t classes = ceil_div(problem.classes, multiple) * multiple;
  const Shape weight = problem.inputs.weight.layout.shape().with(0, classes);
  if (classes != problem.classes) padded_weight_ = arena.take({weight, dtype});
  grad_logits_ = logits_ = arena.take({{height_, classes}, wide});
  if (dtype != wide && (out.grad_src || out.grad_weight))
    grad_logits_ = arena.take({{height_, classes}, dtype});
  if (out.grad_weight)
    grad_weight_ = out.grad_weight->layout.dtype() == wide && !padded_weight_
                       ? *out.grad_weight
                       : arena.take({weight, wide});

  // The first chunk, the others, and the last, which may be shorter.
  const int64_t last = rows == 0 ? 0 : (rows - 1) % height_ + 1;
  for (const Chunk& chunk : {chunk_of(0, height_, false), chunk_of(0, height_, rows > height_),
                             chunk_of(0, last, rows > height_)}) {
    calls_.plan(chunk.logits);
    calls_.plan(chunk.loss);
    if (chunk.grad_src) calls_.plan(*chunk.grad_src);
    if (chunk.grad_weight) calls_.plan(*chunk.grad_weight);
  }
  calls_.plan(summing(flags_, count_));
  if (problem.param.reduction != LossReduction::none) calls_.plan(summing(losses_, out.loss));
  calls_.take_workspace(arena);
}

ChunkedLoss::Chunk ChunkedLoss::chunk_of(int64_t first, int64_t rows, bool adds) const {
  const InputsOf<LinearCrossEntropy>& in = problem_.inputs;
  const std::optional<TensorND>& grad_src = problem_.outputs.grad_src;
  const auto part = [&](const auto& tensor) { return tensor.slice(0, first, first + rows); };
  const TensorND logits = logits_.slice(0, 0, rows);
  const TensorND grad_logits = grad_logits_.slice(0, 0, rows);
  const ConstTensorND weight = padded_weight_ ? ConstTensorND(*padded_weight_) : in.weight;
  const std::string_view kernel = setting_.product_kernel;
  Chunk chunk{.logits = {{}, {part(in.src), weight.permute({1, 0})}, {logits}, kernel},
              .loss = {{.ignore_index = -1,
                        .label_smoothing = problem_.param.label_smoothing,
                        .reduction = LossReduction::none},
                       {logits, part(labels_), part(factors_)},
                       {part(losses_)}}};
  if (grad_src || grad_weight_) chunk.loss.out.grad_logits = logits;
  if (grad_src) chunk.grad_src = {{}, {grad_logits, weight}, {part(*grad_src)}, kernel};
  if (grad_weight_) {
    chunk.grad_weight = {{}, {grad_logits.permute({1, 0}), part(in.src)}, {*grad_weight_}, kernel};
    if (adds) chunk.grad_weight->in.addend = *grad_weight_;
  }
  return chunk;
}

void ChunkedLoss::map(Elemwise::Mode mode, const std::array<Operand, 3>& operands,
                      const TensorND& dst) const {
  if (!dst.layout.empty())
    setting_.map(device_, {mode, compute_dtype(dst.layout.dtype()), operands, dst});
}

void ChunkedLoss::prepare_labels() const {
  using enum Elemwise::Mode;
  const InputsOf<LinearCrossEntropy>& in = problem_.inputs;
  map(not_equal, {in.labels, Scalar(problem_.param.ignore_index)}, flags_);
  map(where, {flags_, in.labels, Scalar(-1)}, labels_);
  map(less, {labels_, Scalar(problem_.classes)}, flags_);
  map(where, {flags_, labels_, Scalar(-1)}, labels_);
  map(max, {labels_, Scalar(-1)}, labels_);
  const Operand grad_loss = in.grad_loss ? Operand(*in.grad_loss) : Operand(Scalar(1));
  if (problem_.param.reduction != LossReduction::mean) return map(identity, {grad_loss}, factors_);
  map(greater_equal, {labels_, Scalar(0)}, flags_);
  calls_.run(summing(flags_, count_));
  map(max, {count_, Scalar(1)}, count_);
  map(div, {grad_loss, count_}, factors_);
}

void ChunkedLoss::fill_padding(const TensorND& tensor, int axis, double value) const {
  map(Elemwise::Mode::identity, {Scalar(value)},
      tensor.slice(axis, problem_.classes, tensor.layout.shape()[axis]));
}

void ChunkedLoss::run() const {
  using enum Elemwise::Mode;
  const OutputsOf<LinearCrossEntropy>& out = problem_.outputs;
  prepare_labels();
  if (padded_weight_) {
    map(identity, {problem_.inputs.weight}, padded_weight_->slice(0, 0, problem_.classes));
    fill_padding(*padded_weight_, 0, 0);
  }
  int64_t first = 0;
  do {  // Even with no rows, one chunk writes grad_weight.
    const int64_t rows = std::min(height_, problem_.rows - first);
    const Chunk chunk = chunk_of(first, rows, first > 0);
    calls_.run(chunk.logits);
    if (padded_weight_)
      fill_padding(chunk.logits.out.dst, 1, -std::numeric_limits<double>::infinity());
    calls_.run(chunk.loss);
    if (grad_logits_.data != logits_.data)
      map(identity, {chunk.logits.out.dst}, grad_logits_.slice(0, 0, rows));
    if (chunk.grad_src) calls_.run(*chunk.grad_src);
    if (chunk.grad_weight) calls_.run(*chunk.grad_weight);
    first += rows;
  } while (first < problem_.rows);

  if (grad_weight_ && grad_weight_->data != out.grad_weight->data)
    map(identity, {grad_weight_->slice(0, 0, problem_.classes)}, *out.grad_weight);
  if (problem_.param.reduction != LossReduction::none) calls_.run(summing(losses_, out.loss));
  if (problem_.param.reduction == LossReduction::mean) map(div, {out.loss, count_}, out.loss);
}

}  // namespace tenon::detail
