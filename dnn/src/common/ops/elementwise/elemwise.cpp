#include "common/ops/elementwise/elemwise.h"

#include "common/dispatch/define.h"

namespace tenon::detail {
namespace {

/// The dtype that the operands must have. Constants alone, in `where`, give it as Fill's does.
DType operand_dtype(const Elemwise& op, const InputsOf<Elemwise>& in, std::optional<DType> hint) {
  if (op.mode != Elemwise::Mode::where) return in.a.layout.dtype();
  if (in.b || in.c) return (in.b ? in.b : in.c)->layout.dtype();
  return hint.value_or(op.b->is_integer() && op.c->is_integer() ? DType::i64 : DType::f32);
}

void check_arity(const Elemwise& op, const char* name, int position, bool tensor, bool constant) {
  require(!tensor || !constant, "{} is given as a tensor and as a constant", name);
  const bool wanted = position < arity_of(op.mode);
  if (traits_of(op.mode).has_default && position == arity_of(op.mode) - 1) return;
  require(wanted == (tensor || constant), "mode {} {} {}", op.mode, wanted ? "needs" : "takes no",
          name);
}

void check_dtype(Elemwise::Mode mode, DType dtype, const TensorLayout& a) {
  const char* const taken = !takes_integers(mode) ? "floats"
                            : takes_floats(mode)  ? "numbers"
                                                  : "integers";
  require(takes(mode, dtype), "mode {} takes {}, not a {}", mode, taken, a);
}

void check_constant(const char* name, const std::optional<Scalar>& constant, DType dtype) {
  if (!constant || is_float(dtype)) return;
  const bool fits = visit_element(dtype, [&]<class T>(T) {
    return cast<int64_t>(cast<T>(constant->integer())) == constant->integer();
  });
  require(constant->is_integer() && fits, "{} = {} must be an integer that fits {}", name, constant,
          dtype);
}

Shape broadcast_shape(const Shape& so_far, const char* name, const TensorLayout& layout) {
  const Shape& own = layout.shape();
  const bool own_is_longer = own.size() > so_far.size();
  Shape result = own_is_longer ? own : so_far;
  const Shape& shorter = own_is_longer ? so_far : own;
  for (int i = 0, axis = result.size() - shorter.size(); i < shorter.size(); ++i, ++axis) {
    if (result[axis] == 1) result[axis] = shorter[i];
    require(shorter[i] == 1 || shorter[i] == result[axis], "{} {} does not broadcast with {}", name,
            layout, so_far);
  }
  return result;
}

/// The mode that the engines run in place of `mode`, for operands of `dtype`.
Elemwise::Mode equivalent_mode(Elemwise::Mode mode, DType dtype) {
  using Mode = Elemwise::Mode;
  if (kind_of(mode) == ModeKind::rounding && !is_float(dtype)) return Mode::identity;
  if (dtype != DType::boolean) return mode;
  switch (mode) {
    case Mode::bitwise_not: return Mode::logical_not;
    case Mode::bitwise_and: return Mode::logical_and;
    case Mode::bitwise_or: return Mode::logical_or;
    case Mode::bitwise_xor: return Mode::logical_xor;
    default: return mode;
  }
}

}  // namespace

auto Problem<Elemwise>::deduce(const Op& op, const InputsOf<Op>& in, const HintsOf<Op>& hints)
    -> OutputsOf<Op, TensorLayout> {
  check_arity(op, "b", 1, in.b.has_value(), op.b.has_value());
  check_arity(op, "c", 2, in.c.has_value(), op.c.has_value());
  const TensorLayout& a = in.a.layout;
  const DType dtype = operand_dtype(op, in, hints.dst.dtype);
  if (op.mode == Op::Mode::where) require(a.dtype() == DType::boolean, "a {} must be boolean", a);
  check_dtype(op.mode, dtype, a);
  check_constant("b", op.b, dtype);
  check_constant("c", op.c, dtype);

  Shape shape = a.shape();
  const TensorLayout* main = &a;  // The first of the largest.
  DType other = dtype;            // The second dtype, in mixed precision.
  for (const auto& [name, tensor] : {std::pair{"b", &in.b}, std::pair{"c", &in.c}}) {
    if (!*tensor) continue;
    const TensorLayout& layout = (*tensor)->layout;
    const bool may_mix = wide_dtype(layout.dtype()) == dtype || layout.dtype() == wide_dtype(dtype);
    if (other == dtype && may_mix && hints.dst.dtype) other = layout.dtype();
    require(layout.dtype() == dtype || layout.dtype() == other,
            "{} {} must be {}, as the other operands are{}", name, layout, dtype,
            may_mix && other == dtype ? "; to mix precisions, name the dtype of dst" : "");
    shape = broadcast_shape(shape, name, layout);
    if (layout.numel() > main->numel()) main = &layout;
  }
  const DType result = gives_boolean(op.mode)     ? DType::boolean
                       : hints.dst.dtype == other ? other
                                                  : dtype;
  return {main->rank() == shape.size() ? main->dense_like(shape, result)
                                       : TensorLayout(shape, result)};
}

Problem<Elemwise>::Problem(const Op& op, const InputsOf<Op>& in, const OutputsOf<Op>& out)
    : dtype(operand_dtype(op, in, out.dst.layout.dtype())) {}

Mapping mapping_of(const Call<Elemwise>& call) {
  // An operand that was left out is 1, if the mode reads it at all.
  const auto operand = [](const auto& tensor, const std::optional<Scalar>& constant) {
    return tensor ? Operand(*tensor) : Operand(constant.value_or(Scalar(1)));
  };
  const DType compute = compute_dtype(call.problem.dtype);
  // These powers have a cheaper mode that gives the same, correctly rounded, result.
  if (call.param.mode == Elemwise::Mode::pow && call.param.b) {
    const double exponent = call.param.b->real();
    if (exponent == 2) return {Elemwise::Mode::mul, compute, {call.in.a, call.in.a}, call.out.dst};
    if (exponent == 1) return {Elemwise::Mode::identity, compute, {call.in.a}, call.out.dst};
    if (exponent == -1 && is_float(compute))
      return {Elemwise::Mode::reciprocal, compute, {call.in.a}, call.out.dst};
  }
  return {equivalent_mode(call.param.mode, call.problem.dtype),
          compute,
          {call.in.a, operand(call.in.b, call.param.b), operand(call.in.c, call.param.c)},
          call.out.dst};
}

}  // namespace tenon::detail

template struct tenon::detail::Defined<tenon::Elemwise>;
