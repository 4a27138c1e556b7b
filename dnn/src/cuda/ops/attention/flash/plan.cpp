#include "cuda/ops/attention/flash/plan.h"

#include <bit>

#include "cuda/device/matrix_instructions.h"
#include "cuda/ops/attention/frame.h"

namespace tenon::detail::cuda::flash {
namespace {

/// Below this, the sum or difference of a few positions fits an int.
constexpr int64_t kMostRows = int64_t{1} << 29;
/// No GPU has the shared memory for more, and it keeps the offsets small.
constexpr int64_t kMostColumns = 1024;

Offsets offsets_for(const Attending& problem, Pass pass, const Plan& plan) {
  const auto element_bytes = static_cast<int>(size_of(problem.dtype));
  const int own = own_rows(pass, element_bytes);
  const int pitch = pitch_bytes(plan.width, element_bytes);
  const bool of_keys = pass == Pass::of_keys;
  const auto mask_element_bytes = static_cast<int>(size_of(problem.mask.first.array.dtype));
  const int mask_bytes = of_keys ? kStep * pitch_bytes(own, mask_element_bytes)
                                 : own * pitch_bytes(kStep, mask_element_bytes);
  Offsets at{};
  at.own_scored = own * int{sizeof(Line)};
  at.own_weighted = at.own_scored + plan.key_panels * own * pitch;
  at.stages = at.own_weighted + (is_backward(pass) ? plan.value_panels * own * pitch : 0);
  at.weighted = plan.key_panels * kStep * pitch;
  at.mask = at.weighted + (is_backward(pass) ? plan.value_panels : 1) * kStep * pitch;
  at.terms = at.mask + (problem.has_mask ? mask_bytes : 0);
  at.stage_bytes = at.terms + (of_keys ? kStep * int{sizeof(QueryTerms<float>)} : 0);
  return at;
}

/// The rows that a block should have of each head. The host does not know the lengths of packed
/// documents, so it goes by their mean, but leaves no more room than the group can fill.
int64_t span_of_queries(const Attending& problem, int own) {
  const TimeAxis& queries = problem.queries;
  if (!problem.is_packed) return std::min<int64_t>(queries.extent, own);
  const int64_t mean = ceil_div(queries.extent, std::max<int64_t>(queries.documents.count, 1));
  return std::clamp<int64_t>(mean, ceil_div(own, problem.group), own);
}

/// Enough for two blocks on each multiprocessor. A part is long enough to be worth a block's start,
/// and for its results to take less memory than its keys and values do.
int parts_for(const Attending& problem, int64_t blocks, const Limits& limits) {
  const int64_t least_keys =
      std::max<int64_t>(8 * kStep, 2 * problem.group * problem.queries.extent);
  const int64_t most =
      std::min(2 * limits.multiprocessors / blocks, problem.keys.extent / least_keys);
  return static_cast<int>(std::max<int64_t>(most, 1));
}

}  // namespace

Plan::Plan(const Attending& problem, Pass pass, const Limits& limits)
    : width(std::max(problem.width, problem.value_width) <= 64 ? 64 : 128),
      key_panels(static_cast<int>(ceil_div(problem.width, width))),
      value_panels(static_cast<int>(ceil_div(problem.value_width, width))),
      heads(static_cast<int>(problem.kv_heads)),
      parts(1),
      offsets(offsets_for(problem, pass, *this)) {
  const bool of_keys = pass == Pass::of_keys;
  const int own = own_rows(pass, static_cast<int>(size_of(problem.dtype)));
  // Dropout draws for consecutive queries of one head at once.
  const int64_t span = of_keys || problem.dropout.is_on() ? own : span_of_queries(problem, own);
  span_bits = std::countr_zero(std::bit_ceil(static_cast<uint64_t>(span)));
  stacks = of_keys ? 1 : static_cast<int>(ceil_div(problem.group, own >> span_bits));
  down = static_cast<int>(problem.blocks(of_keys ? problem.keys : problem.queries, 1 << span_bits));
  across = pass == Pass::forward      ? value_panels
           : pass == Pass::of_queries ? key_panels
           : of_keys                  ? std::max(key_panels, value_panels)
                                      : 1;
  if (pass == Pass::forward) parts = parts_for(problem, blocks(), limits);
  stages = offsets.stages + 2 * offsets.stage_bytes <= limits.shared_bytes ? 2 : 1;
}

const char* unsuited(const Attending& problem, const CudaDevice& gpu, bool backward) {
  if (problem.dtype == DType::f64) return "it does not take f64";
  if (problem.dtype == DType::f32 && !gpu.info.allow_tf32) return "f32 needs allow_tf32";
  if (!has_matrix_instructions(gpu)) return "it needs compute capability 8.0";
  const auto [least, most] =
      std::minmax({problem.batch, problem.heads, problem.queries.extent, problem.keys.extent});
  if (least == 0 || problem.width == 0 || problem.value_width == 0) return "a tensor is empty";
  if (most >= kMostRows || problem.blocks(problem.queries, 1) >= kMostRows ||
      problem.blocks(problem.keys, kStep) >= kMostRows)
    return "it has 2^29 heads or rows, or more";
  constexpr const char* kTooWide = "heads of this size do not fit the GPU's shared memory";
  if (std::max(problem.width, problem.value_width) > kMostColumns) return kTooWide;
  for (const Pass pass : {Pass::forward, Pass::of_queries, Pass::of_keys}) {
    if (is_backward(pass) && !backward) continue;
    const Plan plan(problem, pass, gpu.limits());
    if (plan.shared_bytes() > gpu.limits().shared_bytes) return kTooWide;
    if (!fits_32_bits(plan.blocks())) return "it needs 2^31 blocks or more";
  }
  return nullptr;
}

}  // namespace tenon::detail::cuda::flash
