#include "common/ops/movement/unfold.h"

#include "common/dispatch/define.h"
#include "common/dispatch/rules.h"
#include "common/plans/spatial.h"

namespace tenon::detail {
namespace {

Unfold converse_of(const tenon::Fold& op) {
  return {op.window, op.stride, op.padding, op.dilation};
}

Windows sliding_windows(const Unfold& op, int axis, const char* name, const TensorLayout& image) {
  Windows windows{.extent = image.shape()[2 + axis],
                  .size = value_for(op.window, axis, 1),
                  .stride = value_for(op.stride, axis, 1),
                  .dilation = value_for(op.dilation, axis, 1),
                  .before = value_for(op.padding, axis, 0),
                  .after = padding_after(op.padding, axis, image.rank() - 2)};
  require(windows.extent < kWindowLimit * kWindowLimit,
          "axis {} of {} {} has 2^60 elements or more", 2 + axis, name, image);
  const int64_t reach = (windows.size - 1) * windows.dilation + 1;
  const int64_t room = windows.before + windows.extent + windows.after - reach;
  require(room >= 0, "a window that spans {} does not fit axis {} of {} {} and its padding", reach,
          2 + axis, name, image);
  windows.count = room / windows.stride + 1;
  return windows;
}

}  // namespace

Unfolding::Unfolding(const Unfold& op, const char* name, const TensorLayout& image)
    : dtype(image.dtype()) {
  require_image(name, image);
  const int spatial = image.rank() - 2;
  require(!op.window.empty(), "window is empty");
  require_per_axis("window", op.window, 1, spatial);
  require_per_axis("stride", op.stride, 1, spatial);
  require_per_axis("padding", op.padding, 0, spatial, 2);
  require_per_axis("dilation", op.dilation, 1, spatial);
  Shape matrix(image.shape().first(2));
  for (int axis = 0; axis < spatial; ++axis) {
    const Windows& windows = axes[3 - spatial + axis] = sliding_windows(op, axis, name, image);
    matrix.append(std::array{windows.size, windows.count});
  }
  require_countable(matrix);
  planes = matrix[0] * matrix[1];
}

auto Problem<Unfold>::deduce(const Op& op, const InputsOf<Op>& in, const HintsOf<Op>& /*hints*/)
    -> OutputsOf<Op, TensorLayout> {
  const TensorLayout& src = in.src.layout;
  const Unfolding unfolding(op, "src", src);
  return {{{src.shape()[0], src.shape()[1] * unfolding.taps(), unfolding.windows()}, src.dtype()}};
}

Problem<Unfold>::Problem(const Op& op, const InputsOf<Op>& in, const OutputsOf<Op>& /*out*/)
    : Unfolding(op, "src", in.src.layout) {}

auto Problem<tenon::Fold>::deduce(const Op& op, const InputsOf<Op>& in,
                                  const HintsOf<Op>& /*hints*/) -> OutputsOf<Op, TensorLayout> {
  const TensorLayout& src = in.src.layout;
  require_rank("src", src, 3);
  require_float("src", src);
  const int spatial = op.output_size.size();
  require(spatial >= 1 && spatial <= 3, "output_size = {} must have 1 to 3 extents",
          op.output_size);
  require_per_axis("window", op.window, 1, spatial);
  int64_t channels = src.shape()[1];
  for (int axis = 0; axis < spatial; ++axis) {
    const int64_t size = value_for(op.window, axis, 1);
    require(channels % size == 0, "axis 1 of src {} does not hold whole windows of {}", src,
            op.window);
    channels /= size;
  }
  const TensorLayout dst(Shape{src.shape()[0], channels}.append(op.output_size.from(0)),
                         src.dtype());
  const int64_t windows = Unfolding(converse_of(op), "dst", dst).windows();
  require(src.shape()[2] == windows, "axis 2 of src {} must count the {} windows of dst {}", src,
          windows, dst);
  return {dst};
}

Problem<tenon::Fold>::Problem(const Op& op, const InputsOf<Op>& /*in*/, const OutputsOf<Op>& out)
    : Unfolding(converse_of(op), "dst", out.dst.layout) {}

}  // namespace tenon::detail

template struct tenon::detail::Defined<tenon::Unfold>;
template struct tenon::detail::Defined<tenon::Fold>;
