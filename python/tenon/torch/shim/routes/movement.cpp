// Routes for copies, fills and joins. PyTorch builds `contiguous`, `clone`, `to`, `zeros`, padding
// and many others from these.

#include "../routes.h"

namespace tenon::shim::movement {
namespace {

/// PyTorch has conversions of its own. It wraps floats that an integer cannot hold, and it rounds
/// twice on the way from a wide dtype to a 16-bit float.
bool converts_alike(ScalarType from, ScalarType to) {
  if (from == to || to == at::kBool) return true;
  if (c10::isFloatingType(from) && !c10::isFloatingType(to)) return false;
  return !c10::isReducedFloatingType(to) || from == at::kFloat || c10::elementSize(from) <= 2;
}

bool is_written_past_caches(const Tensor& dst) {
  return rules::bypasses_caches(dst.numel() * dst.element_size());
}

Result<Tensor> copy_into(const Call& call, const Tensor& dst, const Tensor& src,
                         bool /*non_blocking*/) {
  if (dst.device() != src.device() || src.dim() > dst.dim() || dst.is_alias_of(src))
    return Decline::tensor;
  if (!converts_alike(src.scalar_type(), dst.scalar_type())) return Decline::dtype;
  // PyTorch has vectors for conversions between floats too.
  const bool is_vectorized =
      have_one_dtype(dst, src) || (dst.is_floating_point() && src.is_floating_point() &&
                                   wide(dst.scalar_type()) == wide(src.scalar_type()));
  const bool is_plain = is_vectorized && rules::have_long_runs(std::array{dst, src});
  if (!call.always() && is_plain && !is_written_past_caches(dst)) return Decline::slower;
  prefer_huge_pages(dst);  // It is usually new.
  call.run(Relayout{}, {input(src).broadcast(dims(dst.sizes()))}, {output(dst)});
  return dst;
}

Result<Tensor> fill_with(const Call& call, const Tensor& dst, const at::Scalar& value) {
  if (!call.always() && !is_written_past_caches(dst)) return Decline::slower;
  const std::optional<Scalar> element = constant_in(dst.scalar_type(), value);
  if (!element) return Decline::arguments;
  if (dst.device() != call.device() || !dst.is_non_overlapping_and_dense()) return Decline::tensor;
  prefer_huge_pages(dst);
  call.run(Fill{*element}, {}, {output(dst)});
  return dst;
}

Result<Tensor> fill_with_zeros(const Call& call, const Tensor& dst) {
  return fill_with(call, dst, 0);
}

Result<Tensor> concatenate(const Call& call, const at::ITensorListRef& list, int64_t dim) {
  const Tensor& first = list.front();
  const std::optional<int> axis = axis_of(first, dim);
  if (!axis) return Decline::arguments;
  std::vector<ConstTensorND> parts;
  parts.reserve(list.size());
  int64_t extent = 0;
  at::MemoryFormat format = first.suggest_memory_format();
  for (const Tensor& x : list) {
    if (!have_one_dtype(first, x)) return Decline::dtype;
    if (x.dim() != first.dim()) return Decline::tensor;
    if (x.suggest_memory_format() != format) format = at::MemoryFormat::Contiguous;
    extent += x.size(*axis);
    parts.push_back(input(x));
  }
  Tensor result = call.result(resized(first, *axis, extent), first.scalar_type(), format);
  call.run(Concat{*axis}, {parts}, {output(result)});
  return result;
}

Result<Tensor> flip_axes(const Call& call, const Tensor& x, IntArrayRef axes) {
  ConstTensorND reversed = input(x);
  std::bitset<kMaxRank> seen;
  for (const int64_t dim : axes) {
    const std::optional<int> axis = axis_of(x, dim);
    if (!axis || seen[*axis]) return Decline::arguments;
    seen.set(*axis);
    reversed = reversed.slice(*axis, x.size(*axis) - 1, -1, -1);
  }
  Tensor result = at::empty_like(x);
  call.run(Relayout{}, {reversed}, {output(result)});
  return result;
}

/// Moves between channels and blocks of pixels. Both images are viewed as [N, C, H, r, W, r], where
/// C counts the channels of the larger image, and H and W the pixels of the smaller.
template <bool kEnlarges>
Result<Tensor> shuffle_pixels(const Call& call, const Tensor& x, int64_t r) {
  if (x.dim() != 4 || r < 1 || r > x.numel() || !x.is_cpu()) return Decline::arguments;
  if (kEnlarges ? x.size(1) % r != 0 || x.size(1) / r % r != 0
                : x.size(2) % r != 0 || x.size(3) % r != 0)
    return Decline::arguments;
  const int64_t n = x.size(0), c = kEnlarges ? x.size(1) / r / r : x.size(1);
  const int64_t h = kEnlarges ? x.size(2) : x.size(2) / r;
  const int64_t w = kEnlarges ? x.size(3) : x.size(3) / r;
  const auto small = [&](auto image) {
    return image.reshape({n, c, r, r, h, w}).permute({0, 1, 4, 2, 5, 3});
  };
  const auto large = [&](auto image) { return image.reshape({n, c, h, r, w, r}); };
  const auto shape = kEnlarges ? std::array{n, c, h * r, w * r} : std::array{n, c * r * r, h, w};
  Tensor result = call.result(shape, x.scalar_type(), x.suggest_memory_format());
  call.run(Relayout{}, {kEnlarges ? small(input(x)) : large(input(x))},
           {kEnlarges ? large(output(result)) : small(output(result))});
  return result;
}

}  // namespace

void add_routes(Table& table) {
  table.add<copy_into, ops::copy_>(rules::kCopy);
  table.add<fill_with, ops::fill__Scalar>(rules::kCopy);
  table.add<fill_with_zeros, ops::zero_>(rules::kCopy);
  table.add<concatenate, ops::cat, ops::cat_out>(rules::kCopy);
  table.add<flip_axes, ops::flip>(rules::kCopy);
  table.add<shuffle_pixels<true>, ops::pixel_shuffle>(rules::kCopy);
  table.add<shuffle_pixels<false>, ops::pixel_unshuffle>(rules::kCopy);
}

}  // namespace tenon::shim::movement
