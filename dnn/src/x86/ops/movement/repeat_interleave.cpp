#include "common/ops/movement/repeat_interleave.h"
#include "x86/engines/repeats/repeats.h"
#include "x86/simd/index_range.h"

// It takes the running sums of the repeats, from which engines/repeats/repeats.h writes dst.

HWY_BEFORE_NAMESPACE();
namespace tenon::detail::x86::HWY_NAMESPACE {
namespace {

/// Where the copies of each slice end in dst.
class RepeatEnds {
 public:
  RepeatEnds(const Problem<RepeatInterleave>& problem, const Device& /*device*/, Arena& arena)
      : ends_(arena.take<int64_t>(problem.length * problem.step)) {}

  /// From valid repeats. It returns their sum.
  int64_t sum_up(const Problem<RepeatInterleave>& problem, IndexArray repeats) {
    if (problem.step == 0) return (each_ = repeats[0]) * problem.length;
    return repeats.visit([ends = ends_, length = problem.length](const auto* values) {
      int64_t total = 0;
      for (int64_t i = 0; i < length; ++i) ends[i] = total += values[i];
      return total;
    });
  }

  int64_t operator()(int64_t slice) const { return each_ > 0 ? (slice + 1) * each_ : ends_[slice]; }

 private:
  int64_t* ends_;
  int64_t each_ = 0;
};

void repeat_interleave(const Call<RepeatInterleave>& call) {
  const Problem<RepeatInterleave>& problem = call.problem;
  const IndexArray repeats(call.in.repeats);
  const int64_t entries = call.in.repeats.layout.numel();
  const bool is_valid = repeats.visit([&](const auto* values) {
    return all_between(call.device, values, entries, 0, problem.rule.limit);
  });
  auto ends = call.scratch<RepeatEnds>();
  const int64_t count = is_valid ? ends.sum_up(problem, repeats) : 0;
  call.size_outputs([&] { return count; });
  *call.out.count.as<int64_t>() = count;

  const TensorND& dst = call.out.dst;
  const int64_t bytes = problem.bytes;
  const int64_t capacity = dst.layout.shape()[problem.axis];
  const int64_t slices = dst.layout.empty() ? 0 : problem.outer * capacity;
  parallel_for(
      call.device, slices, even_chunk(call.device, slices, bytes + 4),
      [&](int64_t begin, int64_t end) {
        Writer writer(dst.as<uint8_t>() + begin * bytes, should_stream(dst.layout.span_bytes()));
        for (int64_t line = begin / capacity; line * capacity < end; ++line) {
          const int64_t first = std::max<int64_t>(begin - line * capacity, 0);
          const int64_t last = std::min(end - line * capacity, capacity);
          const int64_t padding = std::clamp(count, first, last);
          const uint8_t* const src = call.in.src.as<uint8_t>() + line * problem.length * bytes;
          Repeater(src, problem.length, bytes, ends).write({first, padding}, writer);
          if (padding < last) writer.fill<uint8_t>(0, (last - padding) * bytes);
        }
      });
  if (!is_valid) check_indices(problem.rule, repeats, 0, entries);
}

}  // namespace
}  // namespace tenon::detail::x86::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

namespace tenon::detail {

template <>
KernelTable<RepeatInterleave> kernel_table<RepeatInterleave, Backend::x86, x86::simd::kIsa>() {
  static constexpr Kernel<RepeatInterleave> kTable[] = {{"x86.runs", kRepeatPacking, nullptr,
                                                         reserve<x86::simd::RepeatEnds>,
                                                         x86::simd::repeat_interleave}};
  return kTable;
}

}  // namespace tenon::detail
