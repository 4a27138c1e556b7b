#include "common/ops/attention/attention.h"
#include "x86/ops/attention/few_queries.h"
#include "x86/ops/attention/scores.h"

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
template <class W>
class BlockOutput {
 public:
  BlockOutput(const Attending& problem, Arena& arena)
      : problem_(problem),
        scores_(problem, arena),
        sums_(take_rows<W>(arena, problem.value_width, kQueryBlock)),
        turned_(take_rows<W>(arena, kQueryBlock, problem.value_width)) {}

  HWY_FLATTEN void run(const SequenceBlock& block, int64_t head, const Matrix& dst, W* lse) {
    const int64_t width = problem_.value_width;
    scores_.open(block, head);
    softmax_.start(scores_.sink());
    std::fill(sums_.data, sums_.row(width), 0);
    while (scores_.advance()) {
      const int64_t first = scores_.first;
      for_whole_vectors<W>(first, scores_.last, [&](Whole at) { exponentiate(at); });
      if (problem_.dropout.is_on()) drop();
      multiply(scores_.values.transposed(), scores_.tile.from(0, first), sums_.from(0, first),
               {width, scores_.height, scores_.last - first}, Onto::sums);
    }

    const int64_t rows = block.rows.size();
    for_lanes<W>(rows, [&](auto at) {
      const Lanes<W> count = static_cast<W>(scores_.count);
      const Lanes<W> total = select(Lanes<W>(hn::Iota(Tag<W>(), at.i)) < count,
                                    load(softmax_.totals.data(), at), Lanes<W>(0));
      const Lanes<W> largest = load(softmax_.largest.data(), at);
      store(lse, at, select(total == 0, Lanes<W>(-kInfinity), largest + log(total)));
      const Lanes<W> share = Lanes<W>(1) / total;
      for (int64_t d = 0; d < width; ++d) {
        store(sums_.row(d), Whole{at.i},
              select(total == 0, Lanes<W>(0), load(sums_.row(d), Whole{at.i}) * share));
      }
    });
    transpose_words(sums_.data, sums_.pitch, width, rows, turned_.data, turned_.pitch);
    store_matrix(turned_, rows, width, dst);
  }

 private:
  /// For one vector of queries, replaces the tile's scores with exp(score - m), after raising m and
  /// rescaling the sums.
  HWY_INLINE void exponentiate(Whole at) {
    const Lanes<W> fall = softmax_.exponentiate(scores_, at);
    if (scores_.is_first_tile() || (fall == 1).all()) return;
    const Rows<W> sums = sums_;
    for (int64_t d = 0, width = problem_.value_width; d < width; ++d)
      store(sums.row(d), at, load(sums.row(d), at) * fall);
  }

  HWY_FLATTEN HWY_NOINLINE void drop() const {
    scores_.for_each_dropout([tile = scores_.tile](int64_t r, Whole at, Lanes<W> factors) {
      store(tile.row(r), at, load(tile.row(r), at) * factors);
    });
  }

  const Attending& problem_;
  Scores<W> scores_;
  Rows<W> sums_, turned_;
  RunningSoftmax<W> softmax_;
};

template <class W>
class AttentionOutputs {
 public:
  AttentionOutputs(const Attending& problem, const Device& device, Arena& arena)
      : blocks_(problem.heads == 0 ? 0 : problem.blocks(problem.queries, kQueryBlock)),
        tasks_(problem.heads * blocks_),
        outputs_(problem, workers_for(device, tasks_, 1), arena) {}

  void run(const Call<Attention>& call) const {
    const Attending& problem = call.problem;
    const Heads dst(call.out.dst);
    parallel_in_order(call.device, tasks_, 1, [&](int worker, int64_t task, int64_t /*end*/) {
      // Later blocks see more keys, so they start first.
      const SequenceBlock block =
          problem.block(problem.queries, blocks_ - 1 - task % blocks_, kQueryBlock);
      if (block.rows.empty()) return;
      const int64_t sample = block.sequence.sample;
      const int64_t head = task / blocks_;
      outputs_.of(worker).run(
          block, head, dst.of(sample, head).from(block.rows.begin),
          call.out.lse.as<W>() + problem.place_of(sample, head, block.rows.begin));
    });
  }

 private:
  int64_t blocks_, tasks_;
  PerWorker<BlockOutput<W>> outputs_;
};

}  // namespace
}  // namespace tenon::detail::x86::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

namespace tenon::detail {

template <>
KernelTable<Attention> kernel_table<Attention, Backend::x86, x86::simd::kIsa>() {
  using namespace x86::simd;
  static constexpr Kernel<Attention> kTable[] = {
      attention_kernel<Attention, FewQueries>("x86.thin",
                                              decline_if<Attention, unless_few_queries>),
      attention_kernel<Attention, AttentionOutputs>("x86.tiles")};
  return kTable;
}

}  // namespace tenon::detail
