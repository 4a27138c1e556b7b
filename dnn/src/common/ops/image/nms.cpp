#include "common/ops/image/nms.h"

#include "common/dispatch/define.h"

namespace tenon::detail {

auto Problem<Nms>::deduce(const Nms& op, const InputsOf<Nms>& in, const HintsOf<Nms>& /*hints*/)
    -> OutputsOf<Nms, TensorLayout> {
  const TensorLayout& boxes = in.boxes.layout;
  require(boxes.rank() == 2 && boxes.shape()[1] == 4, "boxes {} must be [N, 4]", boxes);
  require_float("boxes", boxes);
  const int64_t count = boxes.shape()[0];
  require_float("scores", in.scores.layout);
  require_like("scores", in.scores, {count}, {in.scores.layout.dtype()});
  require_like("classes", in.classes, {count}, {DType::i32, DType::i64});
  require_within("iou_threshold", op.iou_threshold, 0);
  return {{{resolve_capacity(op.capacity, count)}, DType::i64}, {{}, DType::i64}};
}

Problem<Nms>::Problem(const Nms& op, const InputsOf<Nms>& in, const OutputsOf<Nms>& /*out*/)
    : boxes(in.scores.layout.numel()),
      dtype(in.boxes.layout.dtype()),
      score_dtype(in.scores.layout.dtype()),
      has_classes(in.classes.has_value()),
      threshold(std::min<double>(op.iou_threshold, std::numeric_limits<float>::max())) {
  if (dtype == DType::f64) return;
  const auto nearest = static_cast<float>(threshold);
  threshold = nearest > threshold ? std::nextafter(nearest, 0.0F) : nearest;
}

}  // namespace tenon::detail

template struct tenon::detail::Defined<tenon::Nms>;
