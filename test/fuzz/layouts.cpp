#include "fuzz/layouts.h"

#include <algorithm>
#include <numeric>
#include <set>

#include "common/dispatch/overlap.h"
#include "common/plans/strided.h"
#include "fuzz/reader.h"
#include "tenon/checker.h"

namespace tenon::test {
namespace {

/// Brute force visits every element, up to this many.
constexpr int64_t kFewElements = 256;

void insist(bool holds, const char* what, const TensorLayout& layout) {
  if (!holds) throw CheckFailure(std::string(what) + ": " + to_string(layout));
}

/// The offset of each element in row-major order. Nothing for a large layout.
std::vector<int64_t> offsets_of(const TensorLayout& layout) {
  std::vector<int64_t> offsets(layout.numel() <= kFewElements ? layout.numel() : 0);
  for (int64_t i = 0; i < std::ssize(offsets); ++i) {
    offsets[i] = layout.offset_of(detail::unravel(i, layout.shape()));
  }
  return offsets;
}

std::set<int64_t> as_set(const std::vector<int64_t>& values) {
  return {values.begin(), values.end()};
}

void check_properties(const TensorLayout& layout) {
  const std::vector<int64_t> offsets = offsets_of(layout);
  insist(offsets_of(layout.collapse()) == offsets, "collapse moves elements", layout);
  insist(layout.dense_like(layout.shape(), layout.dtype()).is_dense(), "it is not dense", layout);
  const detail::Overlap overlap = detail::find_self_overlap(layout);
  if (offsets.empty()) return;

  const auto [lowest, highest] = std::ranges::minmax(offsets);
  const int64_t size = layout.element_size();
  insist(layout.span_bytes() == (highest - lowest + 1) * size, "the span is wrong", layout);
  insist(layout.bytes_before_origin() == -lowest * size, "the origin is wrong", layout);
  std::vector<int64_t> in_order(offsets.size());
  std::iota(in_order.begin(), in_order.end(), 0);
  insist(layout.is_contiguous() == (offsets == in_order), "is_contiguous is wrong", layout);
  insist(layout.is_dense() == (as_set(offsets) == as_set(in_order)), "is_dense is wrong", layout);
  const bool repeats = as_set(offsets).size() < offsets.size();
  insist(overlap != (repeats ? detail::Overlap::no : detail::Overlap::yes),
         "the search for repeats is wrong", layout);
}

TensorLayout checked_slice(const TensorLayout& layout, Reader& reader) {
  const int axis = reader.axis();
  const Dims range = reader.dims(3);
  const LayoutSlice part = layout.slice(axis, range[0], range[1], range[2]);
  const int resolved = axis < 0 ? axis + layout.rank() : axis;
  const std::vector<int64_t> offsets = offsets_of(part.layout);
  for (int64_t i = 0; i < std::ssize(offsets); ++i) {
    Dims at = detail::unravel(i, part.layout.shape());
    at[resolved] = range[0] + at[resolved] * range[2];
    insist(part.offset + offsets[i] == layout.offset_of(at), "slice moves elements", layout);
  }
  return part.layout;
}

TensorLayout checked_view(const TensorLayout& layout, Reader& reader) {
  const int kind = reader.below(4);
  if (kind == 0) return checked_slice(layout, reader);
  const Dims dims = reader.dims(kind == 1 ? layout.rank() : reader.rank());
  const TensorLayout view = kind == 1   ? layout.permute(dims)
                            : kind == 2 ? layout.broadcast(dims)
                                        : layout.reshape(dims);
  const std::vector<int64_t> before = offsets_of(layout);
  const std::vector<int64_t> after = offsets_of(view);
  const bool same = kind == 3 ? after == before : after.empty() || as_set(after) == as_set(before);
  insist(same, "a view moves elements", layout);
  return view;
}

/// A copy between two places in one buffer is either refused or right.
void check_copy(const TensorLayout& from, Reader& reader) {
  constexpr int64_t kReach = 1024;
  const TensorLayout to(from.shape(), reader.dims(from.rank()), from.dtype());
  const auto copy = Handle::naive().create_operator<Relayout>();
  const bool fits = std::max(from.span_bytes(), to.span_bytes()) <= kReach;
  if (!fits || from.numel() > kFewElements) return copy.check_exec({from}, {to}, 0);

  std::vector<uint64_t> memory(kReach / 2);
  std::iota(memory.begin(), memory.end(), 0x0123456789abcdef);
  std::byte* const middle = reinterpret_cast<std::byte*>(memory.data()) + 2 * kReach;
  const ConstTensorND src(middle, from);
  const TensorND dst(middle + reader.below(256) - 128, to);
  const HostTensor values(src);
  const std::vector<uint64_t> before = memory;
  try {
    copy.exec({src}, {dst});
  } catch (const LayoutError&) {
    return insist(memory == before, "a refused copy wrote", to);
  }
  insist(HostTensor(src) == values, "an accepted copy changed its source", to);
  if (from.dtype() == DType::boolean || is_float(from.dtype())) return;
  insist(HostTensor(dst) == values, "an accepted copy is wrong", to);
}

/// What an operator deduces, it accepts.
template <class Op>
void check_deduction(const Op& param, const InputsOf<Op, TensorLayout>& inputs) {
  const auto op = Handle::naive().create_operator(param);
  const auto outputs = op.deduce_layout(inputs);
  try {
    op.check_exec(inputs, outputs, SIZE_MAX);
  } catch (const LayoutError& error) {
    if (std::string_view(error.what()).find("overflows") == std::string_view::npos) {
      throw CheckFailure(std::string("it refused its own deduction: ") + error.what());
    }
  }
}

void check_call(const TensorLayout& src, Reader& reader) {
  const auto spatial = [&] { return reader.dims(reader.below(3)); };
  switch (reader.below(9)) {
    case 0: return check_copy(src, reader);
    case 1: return check_deduction(GatherND{reader.axis()}, {src, reader.layout()});
    case 2: return check_deduction(Concat{reader.axis()}, {{src, reader.layout()}});
    case 3: return check_deduction(Elemwise{Elemwise::Mode::add}, {src, reader.layout()});
    case 4: return check_deduction(Reduce{.axes = Axes(spatial())}, {src});
    case 5: return check_deduction(MatrixMul{}, {src, reader.layout()});
    case 6: return check_deduction(NonZero{.capacity = reader.integer()}, {src});
    case 7: return check_deduction(Pooling{{}, spatial(), spatial(), spatial(), spatial()}, {src});
    default:
      return check_deduction(Convolution{spatial(), spatial(), spatial(), reader.integer()},
                             {src, reader.layout()});
  }
}

}  // namespace

void fuzz_layouts(std::span<const uint8_t> bytes) {
  Reader reader(bytes);
  TensorLayout layout;
  while (!reader.done()) {
    try {
      switch (reader.below(3)) {
        case 0: layout = reader.layout(); break;
        case 1: layout = checked_view(layout, reader); break;
        default: check_call(layout, reader); continue;
      }
    } catch (const LayoutError&) {
      continue;
    }
    check_properties(layout);
  }
}

}  // namespace tenon::test
