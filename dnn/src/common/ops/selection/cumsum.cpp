#include "common/ops/selection/cumsum.h"

#include "common/dispatch/define.h"
#include "common/dispatch/rules.h"

namespace tenon::detail {

auto Problem<Cumsum>::deduce(const Cumsum& op, const InputsOf<Cumsum>& in,
                             const HintsOf<Cumsum>& hints) -> OutputsOf<Cumsum, TensorLayout> {
  const TensorLayout& src = in.src.layout;
  resolve_axis(op.axis, "src", src);
  const DType own = src.dtype() == DType::boolean ? DType::i64 : src.dtype();
  const DType dtype = hints.dst.dtype.value_or(own);
  const bool widens = is_float(dtype) == is_float(own) && size_of(dtype) >= 4 &&
                      size_of(dtype) > src.element_size();
  require(dtype == own || widens, "dst cannot be {} for src {}: it must be {}, or a wider {}",
          dtype, src, own, is_float(own) ? "f32 or f64" : "i32 or i64");
  return {src.dense_like(src.shape(), dtype)};
}

Problem<Cumsum>::Problem(const Cumsum& op, const InputsOf<Cumsum>& in, const OutputsOf<Cumsum>& out)
    : axis(resolve_axis(op.axis, "src", in.src.layout)),
      lines(Lines::in_memory(in.src.layout, axis)),
      src_dtype(in.src.layout.dtype()),
      dst_dtype(out.dst.layout.dtype()) {}

}  // namespace tenon::detail

template struct tenon::detail::Defined<tenon::Cumsum>;
