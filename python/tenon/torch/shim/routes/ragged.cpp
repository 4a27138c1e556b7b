// Routes for the operators on runs of rows: grouped products, segments, repeats and searches.

#include "../routes.h"

namespace tenon::shim::ragged {
namespace {

/// Where each run starts, and then where the last one ends.
Tensor offsets_from(const Tensor& ends) { return at::constant_pad_nd(ends, {1, 0}); }

/// PyTorch refuses factors whose rows are not aligned to 16 bytes, and pads those of its result.
bool has_aligned_rows(const Tensor& x) {
  const int64_t pitch = x.stride(-1) == 1 ? x.stride(-2) : x.stride(-2) == 1 ? x.stride(-1) : 1;
  return pitch * x.element_size() % 16 == 0;
}

/// With a matrix for `b`, the groups lie along the summed axis, as in the weights' gradient.
Result<Tensor> grouped_product(const Call& call, const Tensor& a, const Tensor& b,
                               const Tensor& ends, const Tensor& bias,
                               std::optional<ScalarType> dtype) {
  if (a.dim() != 2 || b.dim() < 2 || b.dim() > 3 || !ends.defined() || ends.dim() != 1 ||
      bias.defined())
    return Decline::arguments;
  const ScalarType own = a.scalar_type();
  if (!have_one_dtype(a, b) || own == at::kDouble || dtype.value_or(own) != own ||
      ends.scalar_type() != at::kInt)
    return Decline::dtype;
  if (!has_aligned_rows(a) || !has_aligned_rows(b) || b.size(-1) * b.element_size() % 16 != 0)
    return Decline::tensor;
  // PyTorch makes one product for each group, which is as fast if the groups are large.
  const bool are_large = (b.dim() == 3 ? a.size(0) : a.size(1)) >= 256 * ends.numel();
  if (!call.always() && are_large && (rules::has_native_products(a) || rules::has_tuned_blas(a)))
    return Decline::slower;
  const Tensor offsets = offsets_from(ends);
  if (b.dim() == 3) {
    Tensor result = call.result({a.size(0), b.size(2)}, own);
    call.run(GroupedMatrixMul{}, {input(a), input(b), input(offsets)}, {output(result)});
    return result;
  }
  Tensor result = call.result({ends.numel(), a.size(0), b.size(1)}, own);
  call.run(GroupedMatrixMulBackwardWeight{}, {input(b), input(a).permute({1, 0}), input(offsets)},
           {output(result)});
  return result;
}

/// The offsets of segments along the first axis. Nothing unless they cover exactly its rows.
std::optional<Tensor> segments_of(const Tensor& x, const Tensor& lengths, const Tensor& offsets,
                                  int64_t axis) {
  const Tensor& given = offsets.defined() ? offsets : lengths;
  if (axis != 0 || x.dim() == 0 || !given.defined() || given.dim() != 1 || given.numel() == 0)
    return {};
  if (given.scalar_type() != at::kLong && given.scalar_type() != at::kInt) return {};
  Tensor all = offsets.defined() ? offsets : offsets_from(lengths.cumsum(0));
  if (all[0].item<int64_t>() != 0 || all[-1].item<int64_t>() != x.size(0)) return {};
  return all;
}

std::optional<SegmentReduce::Mode> mode_named(std::string_view name) {
  const auto names = enum_names(SegmentReduce::Mode{});
  const auto* const found = std::ranges::find(names, name);
  return found == names.end()
             ? std::nullopt
             : std::optional(static_cast<SegmentReduce::Mode>(found - names.begin()));
}

Result<Tensor> reduce_segments(const Call& call, const Tensor& x, std::string_view name,
                               const Tensor& lengths, const Tensor& indices, const Tensor& offsets,
                               int64_t axis, bool /*unsafe*/,
                               const std::optional<at::Scalar>& initial) {
  using enum SegmentReduce::Mode;
  const std::optional<SegmentReduce::Mode> mode = mode_named(name);
  const std::optional<Tensor> indptr = segments_of(x, lengths, offsets, axis);
  if (!mode || !indptr || indices.defined() || initial) return Decline::arguments;
  const at::DimVector shape = resized(x, 0, indptr->numel() - 1);
  Tensor result = call.result(shape, x.scalar_type());
  call.run(SegmentReduce{*mode}, {input(x), input(*indptr)}, {output(result)});
  if (mode == sum) return result;
  // For an empty segment, Tenon gives 0.
  const double of_nothing = mode == mean ? NAN : mode == max ? -INFINITY : INFINITY;
  return result.index_fill_(0, indptr->diff().eq(0).nonzero().flatten(), of_nothing);
}

/// PyTorch shares the gradient of a maximum among its ties, so those stay with it.
Result<Tensor> segment_gradient(const Call& call, const Tensor& grad, const Tensor& /*reduced*/,
                                const Tensor& x, std::string_view name, const Tensor& lengths,
                                const Tensor& offsets, int64_t axis,
                                const std::optional<at::Scalar>& /*initial*/) {
  const std::optional<Tensor> indptr = segments_of(x, lengths, offsets, axis);
  if ((name != "sum" && name != "mean") || !indptr) return Decline::arguments;
  Tensor result = call.result(x.sizes(), grad.scalar_type());
  const auto mode = name == "sum" ? SegmentReduce::Mode::sum : SegmentReduce::Mode::mean;
  call.run(SegmentReduceBackward{mode}, {input(grad), input(*indptr)}, {output(result)});
  return result;
}

/// Each position, as many times as it is to be repeated.
Result<Tensor> repeat_positions(const Call& call, const Tensor& repeats,
                                const std::optional<c10::SymInt>& size) {
  if (repeats.dim() != 1) return Decline::arguments;
  const auto total = repeats.sum().item<int64_t>();
  if (total < 0 || (size && size->expect_int() != total)) return Decline::arguments;
  const Tensor positions = at::arange(repeats.numel(), repeats.options());
  const Tensor count = call.empty({}, at::kLong);
  Tensor result = call.result(total, repeats.scalar_type());
  call.run(RepeatInterleave{0, total}, {input(positions), input(repeats)},
           {output(result), output(count)});
  return result;
}

Result<Tensor> search(const Call& call, const Tensor& sorted, const Tensor& values, bool in_32_bits,
                      bool right, std::optional<std::string_view> side, const Tensor& sorter) {
  if (sorter.defined() || sorted.numel() == 0 || sorted.dim() == 0 ||
      (side && side != "right" && (side != "left" || right)))
    return Decline::arguments;
  if (!have_one_dtype(sorted, values) || sorted.scalar_type() == at::kBool) return Decline::dtype;
  // Tenon would first widen a narrow sequence, however few values there are.
  const bool widens_much = sorted.element_size() < 4 && sorted.numel() > 16 * values.numel();
  if (!call.always() && (values.numel() < rules::kSelection.cpu || widens_much))
    return Decline::slower;
  // PyTorch's bisection takes a NaN in the sequence as less than any value.
  if (sorted.is_floating_point() && sorted.select(-1, -1).isnan().any().item<bool>())
    return Decline::arguments;
  Tensor result = call.result(values.sizes(), in_32_bits ? at::kInt : at::kLong);
  call.run(SearchSorted{right || side == "right"}, {input(sorted), input(values)},
           {output(result)});
  return result;
}

Result<Tensor> find_buckets(const Call& call, const Tensor& values, const Tensor& boundaries,
                            bool in_32_bits, bool right) {
  if (boundaries.dim() != 1) return Decline::arguments;
  return search(call, boundaries, values, in_32_bits, right, {}, {});
}

}  // namespace

void add_routes(Table& table) {
  constexpr Rule kSegments{rules::kReduction.cpu, rules::kNever};
  constexpr Rule kSearch{rules::kSelection.cpu, rules::kNever};
  table.add<grouped_product, ops::_grouped_mm>(rules::kProduct);
  table.add<reduce_segments, ops::segment_reduce>(kSegments);
  table.add<segment_gradient, ops::_segment_reduce_backward>(kSegments);
  table.add<repeat_positions, ops::repeat_interleave_Tensor>(kSegments);
  table.add<search, ops::searchsorted_Tensor, ops::searchsorted_Tensor_out>(kSearch);
  table.add<find_buckets, ops::bucketize_Tensor, ops::bucketize_Tensor_out>(kSearch);
}

}  // namespace tenon::shim::ragged
