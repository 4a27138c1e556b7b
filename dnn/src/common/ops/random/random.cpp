#include "common/ops/random/random.h"

#include "common/dispatch/define.h"
#include "common/dispatch/rules.h"

namespace tenon::detail {
namespace {

/// The neighbour of a finite value of T, above or below it.
template <class T>
double next_to(T value, bool above) {
  return visit_size(sizeof(T), [&]<class Bits>(Bits bits) {
    std::memcpy(&bits, &value, std::min(sizeof(T), sizeof(Bits)));
    constexpr auto kSign = static_cast<Bits>(Bits{1} << (8 * sizeof(Bits) - 1));
    if (widen(value) == 0) bits = above ? 0 : kSign;
    bits += (bits < kSign) == above ? 1 : -1;
    std::memcpy(static_cast<void*>(&value), &bits, std::min(sizeof(T), sizeof(Bits)));
    return static_cast<double>(widen(value));
  });
}

Uniform<double> plan_uniform(const Random& op, DType dtype) {
  require(op.low < op.high, "low = {} must be less than high = {}", op.low, op.high);
  return visit_float(dtype, [&]<class T>(T) {
    const T low = cast<T>(op.low);
    const T high = cast<T>(op.high);
    const double range = op.high - op.low;
    require(std::isfinite(widen(low)) && std::isfinite(widen(high)) &&
                std::isfinite(static_cast<Wide<T>>(range)),
            "the range from {} to {} is too wide for {}", op.low, op.high, dtype);
    const Uniform<double> plan{op.low / range, range,
                               widen(low) < op.low ? next_to(low, true) : widen(low),
                               widen(high) < op.high ? widen(high) : next_to(high, false)};
    require(plan.lowest <= plan.highest, "no {} lies from {} up to {}", dtype, op.low, op.high);
    return plan;
  });
}

}  // namespace

auto Problem<Random>::deduce(const Op& op, const InputsOf<Op>& in, const HintsOf<Op>& hints)
    -> OutputsOf<Op, TensorLayout> {
  require_scalar("offset", in.offset, {DType::i64});
  const Shape shape = hints.dst.shape.value_or(Shape());
  if (op.distribution == Op::Distribution::bits) return {{shape, DType::i32}};
  const TensorLayout dst(shape, hints.dst.dtype.value_or(DType::f32));
  require_float("dst", dst);
  if (op.distribution == Op::Distribution::uniform) {
    plan_uniform(op, dst.dtype());
  } else {
    require(std::isfinite(op.mean), "mean = {} must be finite", op.mean);
    require_within("std", op.std, 0);
  }
  return {dst};
}

Problem<Random>::Problem(const Op& op, const InputsOf<Op>& /*in*/, const OutputsOf<Op>& out)
    : dtype(out.dst.layout.dtype()) {
  if (op.distribution == Op::Distribution::uniform) uniform_ = plan_uniform(op, dtype);
}

Dropping::Dropping(double probability, DType of_src)
    : threshold(static_cast<uint32_t>(std::lround(probability * 0x1p16))),
      scale(probability < 1 ? 1 / (1 - probability) : 0),
      dtype(of_src) {}

TensorLayout Dropping::deduce(double probability, const char* name, const TensorLayout& src,
                              const std::optional<ConstTensorND>& offset) {
  require_within("probability", probability, 0, 1);
  require_float(name, src);
  require_scalar("offset", offset, {DType::i64});
  return src.dense_like(src.shape(), src.dtype());
}

}  // namespace tenon::detail

template struct tenon::detail::Defined<tenon::Random>;
template struct tenon::detail::Defined<tenon::Dropout>;
template struct tenon::detail::Defined<tenon::DropoutBackward>;
