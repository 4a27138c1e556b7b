#include "common/plans/contraction.h"

namespace tenon::detail {
namespace {

TensorND take_tensor(Arena& arena, const TensorLayout& layout) {
  return {arena.take<std::byte>(layout.span_bytes()), layout};
}

/// `layout` made dense in the order of `model`, unless it has that order.
std::optional<TensorLayout> turned_like(const TensorLayout& layout, const TensorLayout& model) {
  const TensorLayout turned = model.dense_like(layout.shape(), layout.dtype());
  const bool same = turned.is_equivalent(layout.dense_like(layout.shape(), layout.dtype()));
  return same ? std::nullopt : std::optional(turned);
}

void convert(const Device& device, MapEngine map, const ConstTensorND& from, const TensorND& to) {
  if (from.layout.dtype() == to.layout.dtype()) return device.repack(from, to);
  map(device, {Elemwise::Mode::identity, DType::f32, {from}, to});
}

}  // namespace

DType output_dtype(DType operands, const std::optional<ConstTensorND>& addend,
                   std::optional<DType> hinted) {
  const std::optional<DType> wanted = addend ? addend->layout.dtype() : hinted;
  return wanted == wide_dtype(operands) ? *wanted : operands;
}

DType result_dtype(const Contraction& job, bool adds_bias, bool adds_addend) {
  const bool rounds_again = (job.bias && !adds_bias) || (job.addend && !adds_addend) ||
                            job.activation > Elemwise::Mode::relu;
  return rounds_again ? wide_dtype(job.dtype()) : job.output.layout.dtype();
}

Handover::Handover(const Contraction& job, const VendorLayouts& layouts, Arena& arena)
    : job_(job),
      adds_bias_(layouts.adds_bias),
      adds_addend_(layouts.adds_addend),
      applies_relu_(layouts.applies_relu) {
  if (job.is_empty()) {
    adds_bias_ = adds_addend_ = applies_relu_ = false;
  } else {
    left_ = passage_in(job.left.layout, layouts.left, arena);
    right_ = passage_in(job.right.layout, layouts.right, arena);
    if (job.bias && layouts.copies_bias)
      bias_.copy = take_tensor(arena, {job.bias->layout.shape(), layouts.result.dtype()});
  }
  // The output may be the addend, which must then outlive the contraction.
  const bool waits_for_addend = job.addend && !adds_addend_;
  if (layouts.result.is_equivalent(job.output.layout) && !waits_for_addend) return;
  result_.copy = take_tensor(arena, layouts.result);
  const bool only_moves = layouts.result.dtype() == job.output.layout.dtype() && !waits_for_addend;
  if (const auto turned = turned_like(layouts.result, job.output.layout)) {
    result_.between = only_moves ? job.output : take_tensor(arena, *turned);
  }
}

Handover::Passage Handover::passage_in(const TensorLayout& given, const TensorLayout& wanted,
                                       Arena& arena) {
  if (given.is_equivalent(wanted)) return {};
  Passage passage{take_tensor(arena, wanted), {}};
  const auto turned = turned_like(given, wanted);
  if (turned && given.dtype() != wanted.dtype()) passage.between = take_tensor(arena, *turned);
  return passage;
}

VendorPointers Handover::pointers() const {
  const auto seen = [](const ConstTensorND& given, const Passage& passage) -> const void* {
    return passage.copy ? passage.copy->data : given.data;
  };
  return {seen(job_.left, left_), seen(job_.right, right_),
          adds_bias_ ? seen(*job_.bias, bias_) : nullptr,
          adds_addend_ ? job_.addend->data : nullptr, result_.copy.value_or(job_.output).data};
}

void Handover::run(const Device& device, MapEngine map, FunctionRef<void()> contract) const {
  if (job_.output.layout.empty()) return;
  if (job_.is_empty()) {
    map(device,
        {Elemwise::Mode::identity, DType::f32, {Scalar(0)}, result_.copy.value_or(job_.output)});
  } else {
    bring_in(device, map, job_.left, left_);
    bring_in(device, map, job_.right, right_);
    if (job_.bias) bring_in(device, map, *job_.bias, bias_);
    contract();
  }
  finish(device, map);
}

void Handover::bring_in(const Device& device, MapEngine map, const ConstTensorND& given,
                        const Passage& passage) {
  if (passage.between) device.repack(given, *passage.between);
  if (passage.copy) convert(device, map, passage.between ? *passage.between : given, *passage.copy);
}

void Handover::finish(const Device& device, MapEngine map) const {
  if (result_.between) device.repack(*result_.copy, *result_.between);
  const TensorND result = result_.between.value_or(result_.copy.value_or(job_.output));
  const DType compute = wide_dtype(job_.dtype());
  const bool has_bias = job_.bias && !adds_bias_;
  const bool has_addend = job_.addend && !adds_addend_;
  const bool activates = job_.activation != Elemwise::Mode::identity && !applies_relu_;
  // The last step writes the output.
  if (has_bias) {
    map(device, {Elemwise::Mode::add,
                 compute,
                 {result, *job_.bias},
                 has_addend || activates ? result : job_.output});
  }
  if (has_addend) {
    map(device,
        {Elemwise::Mode::add, compute, {result, *job_.addend}, activates ? result : job_.output});
  }
  if (activates) {
    map(device, {job_.activation, compute, {result}, job_.output});
  } else if (!has_bias && !has_addend && result.data != job_.output.data) {
    convert(device, map, result, job_.output);
  }
}

}  // namespace tenon::detail
