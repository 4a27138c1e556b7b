#include "common/ops/movement/unfold.h"

#include "naive/numbers.h"

namespace tenon::detail {
namespace naive {
namespace {

/// The element of the image that an element of the matrix stands for, or nothing for padding.
std::optional<Dims> unfolded_from(const Unfolding& unfolding, int image_rank, const Dims& at) {
  Dims pixel = Dims::filled(image_rank, at[0]);
  int64_t row = at[1];
  int64_t column = at[2];
  for (int axis = image_rank - 1; axis >= 2; --axis) {
    const Windows& windows = unfolding.axes[3 - image_rank + axis];
    pixel[axis] = Unfolding::pixel_of(windows, column % windows.count, row % windows.size);
    if (!is_inside(pixel[axis], windows.extent)) return std::nullopt;
    row /= windows.size;
    column /= windows.count;
  }
  return pixel.with(1, row);
}

void unfold_windows(const Call<Unfold>& call) {
  fill_with_zeros(call.out.dst);
  for_each_index(call.out.dst.layout.shape(), [&](const Dims& to) {
    if (const std::optional<Dims> from = unfolded_from(call.problem, call.in.src.layout.rank(), to))
      copy_element(call.in.src, *from, call.out.dst, to);
  });
}

void fold_windows(const Call<tenon::Fold>& call) {
  const TensorND& dst = call.out.dst;
  fill_with_zeros(dst);
  Totals<double> totals(dst, Reduction::add);
  for_each_index(call.in.src.layout.shape(), [&](const Dims& from) {
    if (const std::optional<Dims> to = unfolded_from(call.problem, dst.layout.rank(), from))
      totals.fold(*to, load_number(call.in.src, from));
  });
  totals.store();
}

}  // namespace
}  // namespace naive

template <>
KernelTable<Unfold> kernel_table<Unfold, Backend::naive>() {
  return naive::only_kernel<Unfold, naive::unfold_windows>;
}

template <>
KernelTable<tenon::Fold> kernel_table<tenon::Fold, Backend::naive>() {
  return naive::only_kernel<tenon::Fold, naive::fold_windows>;
}

}  // namespace tenon::detail
