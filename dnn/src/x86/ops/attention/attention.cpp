#include "common/ops/attention/attention.h"
#include "x86/ops/attention/scores.h"
#include "x86/runtime/tuned.h"

// Attention, forward: dst = softmax(scores) v. A task is one block of queries of one head, and sees
// its scores a tile of keys at a time (see scores.h).
//
// A softmax subtracts the largest score, which is not known until the last tile. So each query
// keeps m, its largest score so far, with the sums of exp(score - m) and of exp(score - m) v. When
// a tile raises m to m', multiplying both sums by exp(m - m') makes them what they would have been
// with m' from the start. At the end, dst is the second sum over the first, and lse, the logarithm
// of the sum of the exponentials, is m plus the logarithm of the first.

HWY_BEFORE_NAMESPACE();
namespace tenon::detail::x86::HWY_NAMESPACE {
namespace {

/// One worker's scratch memory, with which it computes the output of a block of queries.
class BlockOutput {
 public:
  BlockOutput(const Attending& problem, Arena& arena)
      : problem_(problem),
        scores_(problem, arena),
        sums_(take_rows(arena, problem.value_width, kQueryBlock)),
        turned_(take_rows(arena, kQueryBlock, problem.value_width)) {}

  HWY_FLATTEN void run(int64_t sample, int64_t head, int64_t query, const Matrix& dst, float* lse) {
    const int64_t width = problem_.value_width;
    scores_.open(sample, head, query);
    largest_.fill(std::numeric_limits<float>::lowest());
    totals_.fill(0);
    std::fill(sums_.data, sums_.row(width), 0);
    while (scores_.advance()) {
      const int64_t first = scores_.first;
      for_panel_lanes(first, scores_.count, [&](Whole at) { exponentiate(at); });
      multiply(scores_.values.transposed(), scores_.tile.from(0, first), sums_.from(0, first),
               {width, scores_.height, scores_.count - first}, Onto::sums);
    }

    const int64_t rows = std::min(kQueryBlock, problem_.queries.extent - query);
    for_lanes(rows, [&](auto at) {
      const Floats count = static_cast<float>(scores_.count);
      const Floats total =
          select(Floats(hn::Iota(Tag<float>(), at.i)) < count, load(totals_.data(), at), Floats(0));
      store(lse, at, load(largest_.data(), at) + log(total));
      const Floats share = Floats(1) / total;
      for (int64_t d = 0; d < width; ++d) {
        store(sums_.row(d), Whole{at.i},
              select(total == 0, Floats(0), load(sums_.row(d), Whole{at.i}) * share));
      }
    });
    transpose_words(sums_.data, sums_.pitch, width, rows, turned_.data, turned_.pitch);
    store_matrix(turned_, rows, width, dst);
  }

 private:
  /// For one vector of queries, replaces the tile's scores with exp(score - m), after raising m and
  /// rescaling the sums.
  HWY_INLINE void exponentiate(Whole at) {
    const Rows tile = scores_.tile;
    const int64_t height = scores_.height;
    const Floats before = load(largest_.data(), at);
    Floats top = before;
    for (int64_t r = 0; r < height; ++r) top = at_least(top, load(tile.row(r), at));
    // A NaN may be passed over by the maximum, but it ends up in the total.
    top = select(is_nan(top), before, top);
    Floats total = 0;
    for (int64_t r = 0; r < height; ++r) {
      const Floats weight = decay(load(tile.row(r), at) - top);
      store(tile.row(r), at, weight);
      total = total + weight;
    }
    const Floats fall = decay(before - top);
    store(totals_.data(), at, fma(load(totals_.data(), at), fall, total));
    store(largest_.data(), at, top);
    if (scores_.key == 0 || (before == top).all()) return;
    const Rows sums = sums_;
    for (int64_t d = 0, width = problem_.value_width; d < width; ++d)
      store(sums.row(d), at, load(sums.row(d), at) * fall);
  }

  const Attending& problem_;
  Scores scores_;
  Rows sums_, turned_;
  std::array<float, kQueryBlock> largest_{}, totals_{};
};

struct AttentionScratch {
  int64_t blocks, tasks;
  PerWorker<BlockOutput> outputs;

  AttentionScratch(const Attending& problem, const Device& device, Arena& arena)
      : blocks(ceil_div(problem.queries.extent, kQueryBlock)),
        tasks(problem.batch * problem.heads * blocks),
        outputs(problem, workers_for(device, tasks, 1), arena) {}
};

void attend(const Call<Attention>& call) {
  const Attending& problem = call.problem;
  const auto scratch = call.scratch<AttentionScratch>();
  const Heads dst(call.out.dst);
  parallel_work(call.device, scratch.tasks, 1, [&](int worker, int64_t task, int64_t /*end*/) {
    // Later blocks see more keys, so they start first.
    const int64_t query = (scratch.blocks - 1 - task % scratch.blocks) * kQueryBlock;
    const int64_t matrix = task / scratch.blocks;
    const int64_t sample = matrix / problem.heads;
    const int64_t head = matrix % problem.heads;
    scratch.outputs.of(worker).run(
        sample, head, query, dst.of(sample, head).from(query),
        call.out.lse.as<float>() + matrix * problem.queries.extent + query);
  });
  check_lengths(call);
}

}  // namespace
}  // namespace tenon::detail::x86::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

namespace tenon::detail {

template <>
KernelTable<Attention> kernel_table<Attention, Backend::x86, x86::simd::kIsa>() {
  static constexpr Kernel<Attention> kTable[] = {{"x86.tiles", kAttentionPacking, x86::unless_f32,
                                                  reserve<x86::simd::AttentionScratch>,
                                                  x86::simd::attend}};
  return kTable;
}

}  // namespace tenon::detail
