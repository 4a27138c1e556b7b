#include "common/ops/movement/fill.h"

#include "common/dispatch/define.h"

namespace tenon::detail {
namespace {

int64_t length_of(const Arange& op, bool integers) {
  __extension__ using Distance = __int128;
  require(op.step.real() != 0 && std::isfinite(op.step.real()),
          "step = {} must be finite and not 0", op.step);
  Distance length = 0;
  if (integers) {
    const Distance step = op.step.integer();
    length = (Distance{op.stop.integer()} - op.start.integer() + step - (step > 0 ? 1 : -1)) / step;
  } else {
    require(std::isfinite(op.start.real()) && std::isfinite(op.stop.real()),
            "start = {} and stop = {} must be finite", op.start, op.stop);
    const double steps = std::ceil((op.stop.real() - op.start.real()) / op.step.real());
    length = static_cast<Distance>(std::clamp(steps, 0.0, 0x1p64));
  }
  require(length <= INT64_MAX, "the length from {} to {} by {} overflows 64 bits", op.start,
          op.stop, op.step);
  return static_cast<int64_t>(std::max<Distance>(length, 0));
}

}  // namespace

auto Problem<Fill>::deduce(const Op& op, const InputsOf<Op>& /*in*/, const HintsOf<Op>& hints)
    -> OutputsOf<Op, TensorLayout> {
  return {{hints.dst.shape.value_or(Shape()),
           hints.dst.dtype.value_or(op.value.is_integer() ? DType::i64 : DType::f32)}};
}

Problem<Fill>::Problem(const Op& op, const InputsOf<Op>& /*in*/, const OutputsOf<Op>& out) {
  visit_element(out.dst.layout.dtype(), [&]<class T>(T) {
    const T element = cast<T>(op.value);
    std::memcpy(&bits, &element, sizeof(T));
  });
}

void fill_by_repacking(const Call<Fill>& call) {
  const TensorLayout& dst = call.out.dst.layout;
  const ConstTensorND element(&call.problem.bits, {{}, dst.dtype()});
  call.device.repack(element.broadcast(dst.shape()), call.out.dst);
}

auto Problem<Arange>::deduce(const Op& op, const InputsOf<Op>& /*in*/, const HintsOf<Op>& hints)
    -> OutputsOf<Op, TensorLayout> {
  const bool integers = op.start.is_integer() && op.stop.is_integer() && op.step.is_integer();
  const int64_t length = length_of(op, integers);
  const DType dtype = hints.dst.dtype.value_or(integers ? DType::i64 : DType::f32);
  require(dtype != DType::boolean, "dst cannot be boolean");
  require(integers || is_float(dtype), "dst of {} needs start, stop and step to be integers",
          dtype);
  return {{{length}, dtype}};
}

}  // namespace tenon::detail

template struct tenon::detail::Defined<tenon::Fill>;
template struct tenon::detail::Defined<tenon::Arange>;
