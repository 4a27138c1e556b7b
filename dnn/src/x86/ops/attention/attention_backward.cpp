#include "common/ops/attention/attention.h"
#include "x86/engines/reducer/reducer.h"
#include "x86/ops/attention/scores.h"

// Attention, backward. The forward pass keeps only lse, the logarithm of each query's sum of
// exponentials. The scores S are computed again, a tile at a time (see scores.h), and lse gives
// their softmax P directly. With P = exp(S - lse) and dS = P (grad_dst v^T - the row sums of
// grad_dst * dst):
//
//   grad_v = P^T grad_dst      grad_k = scale dS^T q      grad_q = scale dS k
//
// Dropout multiplies grad_dst v^T, and the P in grad_v. dS is the gradient of the mask. With a
// softcap, it is then multiplied by the cap's derivative.
//
// A block of queries yields its own rows of grad_q, but adds to the rows of grad_k and grad_v of
// every key that it sees. So that threads share no sums, a task is a head of k and v in one
// sequence, with all the queries that attend to it.

HWY_BEFORE_NAMESPACE();
namespace tenon::detail::x86::HWY_NAMESPACE {
namespace {

/// The gradients of one head of k and v, while they are summed.
template <class W>
struct KeySums {
  Rows<W> of_k, of_v;

  KeySums(const Attending& problem, Arena& arena)
      : of_k(take_rows<W>(arena, problem.keys.extent, problem.width)),
        of_v(take_rows<W>(arena, problem.keys.extent, problem.value_width)) {}
};

/// One worker's scratch memory, with which it writes grad_q for a block of queries, and adds the
/// block's terms to grad_k and grad_v.
template <class W>
class BlockGradients {
 public:
  BlockGradients(const Attending& problem, Arena& arena)
      : problem_(problem),
        scores_(problem, arena),
        q_(take_rows<W>(arena, kQueryBlock, problem.width)),
        grad_(take_rows<W>(arena, kQueryBlock, problem.value_width)),
        turned_grad_(take_rows<W>(arena, problem.value_width, kQueryBlock)),
        turned_(take_rows<W>(arena, std::max(problem.width, problem.value_width), kQueryBlock)),
        slopes_(take_rows<W>(arena, kKeyTile, kQueryBlock)),
        spare_(take_rows<W>(arena, problem.is_plain ? 0 : kQueryBlock, kQueryBlock)) {}

  HWY_FLATTEN void run(const Call<AttentionBackward>& call, const SequenceBlock& block,
                       int64_t head, const KeySums<W>& sums,
                       const SummedGradients<Reducer>& summed) {
    const int64_t width = problem_.width;
    const int64_t value_width = problem_.value_width;
    const int64_t sample = block.sequence.sample;
    const int64_t query = block.rows.begin;
    open(call, block, head);
    if (const std::optional<TensorND>& terms = summed.of_sinks.terms)
      store_sink_terms(*terms, problem_.place_of(sample, head, query));
    while (scores_.advance()) {
      const int64_t first = scores_.first;
      const int64_t live = scores_.last - first;
      const int64_t height = scores_.height;
      const Rows<W> weights = scores_.tile.from(0, first);
      const Rows<W> slopes = slopes_.from(0, first);
      multiply(scores_.values.factors(), turned_grad_.from(0, first), slopes,
               {height, value_width, live}, Onto::zeros);
      if (problem_.dropout.is_on()) drop_slopes();
      differentiate();
      if (problem_.dropout.is_on()) multiply_tile(scores_.tile, spare_);
      if (const std::optional<TensorND>& terms = summed.of_mask.terms) {
        transpose_words(slopes.data, slopes.pitch, height, live, spare_.data, spare_.pitch);
        store_matrix(spare_, live, height,
                     Heads(*terms).of(sample, head).from(query + first, scores_.key));
      }
      if (problem_.softcap > 0) multiply_tile(slopes_, scores_.cap_slopes);
      multiply(weights.factors(), grad_.from(first), sums.of_v.from(scores_.key),
               {height, live, value_width}, Onto::sums);
      multiply(slopes.factors(), q_.from(first), sums.of_k.from(scores_.key), {height, live, width},
               Onto::sums);
      multiply(scores_.keys.transposed(), slopes, turned_.from(0, first), {width, height, live},
               Onto::sums);
    }
    const int64_t rows = block.rows.size();
    scale_rows(turned_, width, scores_.count, static_cast<W>(problem_.scale));
    transpose_words(turned_.data, turned_.pitch, width, scores_.count, q_.data, q_.pitch);
    std::fill(q_.row(scores_.count), q_.row(rows), 0);
    store_matrix(q_, rows, width, Heads(call.out.grad_q).of(sample, head).from(query));
  }

 private:
  /// Leaves `turned_` at 0, to sum the transpose of grad_q.
  HWY_INLINE void open(const Call<AttentionBackward>& call, const SequenceBlock& rows,
                       int64_t head) {
    scores_.open(rows, head);
    const int64_t sample = rows.sequence.sample;
    const int64_t query = rows.rows.begin;
    const int64_t count = scores_.count;
    const int64_t value_width = problem_.value_width;
    const auto block = [&](const ConstHeads& tensor) {
      return tensor.of(sample, head).from(query);
    };
    load_padded(block(problem_.q), count, problem_.width, q_);
    scale_rows(q_, count, problem_.width, static_cast<W>(problem_.scale));
    load_padded(block(call.in.grad_dst), count, value_width, grad_);
    load_padded(block(call.in.grad_dst).transposed(), value_width, count, turned_grad_);
    load_padded(block(call.in.dst).transposed(), value_width, count, turned_);
    lse_.fill(kInfinity);
    const W* const lse = call.in.lse.as<W>() + problem_.place_of(sample, head, query);
    // A query that saw no key then gives each one a weight of 0.
    std::replace_copy(lse, lse + count, lse_.begin(), -W{kInfinity}, W{kInfinity});
    shares_.fill(1);
    if (std::any_of(lse, lse + count, is_coarse<W>)) renormalize();
    for_whole_vectors<W>(0, count, [&](Whole at) {
      Lanes<W> sum = 0;
      for (int64_t d = 0; d < value_width; ++d)
        sum = fma(load(turned_grad_.row(d), at), load(turned_.row(d), at), sum);
      store(expected_.data(), at, sum);
    });
    std::fill(turned_.data, turned_.row(problem_.width), 0);
  }

  /// Takes the softmax again for the queries whose lse is coarse, in a pass of its own.
  HWY_NOINLINE void renormalize() {
    RunningSoftmax<W> softmax;
    softmax.start(scores_.sink());
    while (scores_.advance()) {
      for_whole_vectors<W>(scores_.first, scores_.last,
                           [&](Whole at) { softmax.exponentiate(scores_, at); });
    }
    scores_.rewind();
    for (int64_t i = 0; i < scores_.count; ++i) {
      if (!is_coarse(lse_[i])) continue;
      lse_[i] = softmax.largest[i];
      shares_[i] = softmax.totals[i] == 0 ? 0 : 1 / softmax.totals[i];
    }
  }

  /// A sink is a score whose value is 0, so its dS is -P times the expectation.
  HWY_NOINLINE void store_sink_terms(FloatArray terms, int64_t first) const {
    const W sink = scores_.sink();
    for (int64_t i = 0; i < scores_.count; ++i)
      terms.set(first + i, -std::exp(sink - lse_[i]) * shares_[i] * expected_[i]);
  }

  /// Multiplies `slopes_` by the factors of the dropout, and leaves those in `spare_`.
  HWY_FLATTEN HWY_NOINLINE void drop_slopes() const {
    scores_.for_each_dropout(
        [slopes = slopes_, kept = spare_](int64_t r, Whole at, Lanes<W> factors) {
          store(kept.row(r), at, factors);
          store(slopes.row(r), at, load(slopes.row(r), at) * factors);
        });
  }

  HWY_FLATTEN HWY_NOINLINE void multiply_tile(Rows<W> tile, Rows<W> factors) const {
    for (int64_t r = 0; r < scores_.height; ++r) {
      for_whole_vectors<W>(scores_.first, scores_.last, [=](Whole at) {
        store(tile.row(r), at, load(tile.row(r), at) * load(factors.row(r), at));
      });
    }
  }

  /// Turns the tile's scores into P, and `slopes_` from grad_dst v^T into dS.
  HWY_INLINE void differentiate() {
    const Rows<W> tile = scores_.tile;
    const Rows<W> slopes = slopes_;
    for_whole_vectors<W>(scores_.first, scores_.last, [&, height = scores_.height](Whole at) {
      const Lanes<W> lse = load(lse_.data(), at);
      const Lanes<W> share = load(shares_.data(), at);
      const Lanes<W> expected = load(expected_.data(), at);
      for (int64_t r = 0; r < height; ++r) {
        const Lanes<W> weight = decay(at_most(load(tile.row(r), at) - lse, Lanes<W>(88))) * share;
        store(tile.row(r), at, weight);
        store(slopes.row(r), at, weight * (load(slopes.row(r), at) - expected));
      }
    });
  }

  const Attending& problem_;
  Scores<W> scores_;
  Rows<W> q_, grad_, turned_grad_, turned_, slopes_, spare_;
  std::array<W, kQueryBlock> lse_{}, shares_{}, expected_{};  // P = exp(S - lse) * share.
};

/// Cuts the work into tasks. If there are few heads of k and v, the blocks of queries of each are
/// dealt out among several tasks, called its parts. Each part has sums of its own, and those are
/// added in order afterwards.
template <class W>
class AttentionGradients {
 public:
  AttentionGradients(const Problem<AttentionBackward>& problem, const Device& device, Arena& arena)
      : problem_(problem),
        matrices_(has_results(problem) ? problem.sequences() * problem.kv_heads : 0),
        parts_(parts_for(problem, matrices_)),
        workers_(workers_for(device, matrices_ * parts_, 1)),
        gradients_(problem, workers_, arena),
        sums_(problem, parts_ > 1 ? matrices_ * parts_ : workers_, arena),
        summed_(problem, device, arena) {}

  void run(const Call<AttentionBackward>& call) const {
    // The terms of padding, and of keys that are not seen, stay 0.
    for (const auto* const each : {&summed_.of_mask, &summed_.of_sinks}) {
      if (each->terms) clear(call.device, *each->terms);
    }
    parallel_work(call.device, matrices_ * parts_, 1,
                  [&](int worker, int64_t task, int64_t /*end*/) { run_task(call, worker, task); });
    parallel_for(call.device, parts_ > 1 ? matrices_ : 0, 1, [&](int64_t matrix, int64_t /*end*/) {
      const Sequence sequence = problem_.sequence(matrix / problem_.kv_heads);
      const KeySums<W> total = sums_.of(static_cast<int>(matrix * parts_));
      for (int64_t part = 1; part < parts_; ++part) {
        const KeySums<W> more = sums_.of(static_cast<int>(matrix * parts_ + part));
        add_to(total.of_k, more.of_k, sequence.k_rows);
        add_to(total.of_v, more.of_v, sequence.k_rows);
      }
      store_sums(call, sequence, matrix % problem_.kv_heads, total);
    });
    summed_.of_mask.add_up();
    summed_.of_sinks.add_up();
  }

 private:
  static constexpr int64_t kFewestTasks = 16;

  static bool has_results(const Problem<AttentionBackward>& problem) {
    return problem.keys.extent > 0 || (problem.group > 0 && problem.queries.extent > 0);
  }

  static int64_t parts_for(const Attending& problem, int64_t matrices) {
    if (matrices == 0) return 1;
    const int64_t blocks = problem.group * ceil_div(problem.queries.extent, kQueryBlock);
    return std::max<int64_t>(std::min(kFewestTasks / matrices, blocks), 1);
  }

  void run_task(const Call<AttentionBackward>& call, int worker, int64_t task) const {
    const Sequence sequence = problem_.sequence(task / parts_ / problem_.kv_heads);
    const int64_t kv_head = task / parts_ % problem_.kv_heads;
    const KeySums<W> sums = sums_.of(parts_ > 1 ? static_cast<int>(task) : worker);
    for (const Rows<W>& rows : {sums.of_k, sums.of_v})
      std::fill(rows.row(sequence.k_rows.begin), rows.row(sequence.k_rows.end), 0);
    BlockGradients<W> gradients = gradients_.of(worker);
    const int64_t blocks = ceil_div(sequence.q_rows.size(), kQueryBlock);
    for (int64_t i = task % parts_; i < problem_.group * blocks; i += parts_) {
      gradients.run(call, {sequence, sequence.q_rows.stretch(i % blocks, kQueryBlock)},
                    kv_head * problem_.group + i / blocks, sums, summed_);
    }
    if (parts_ == 1) store_sums(call, sequence, kv_head, sums);
  }

  static void add_to(Rows<W> total, Rows<W> more, RowRange rows) {
    W* const sums = total.row(rows.begin);
    for_lanes<W>(rows.size() * total.pitch, [=, terms = more.row(rows.begin)](auto at) {
      store(sums, at, load(sums, at) + load(terms, at));
    });
  }

  void store_sums(const Call<AttentionBackward>& call, const Sequence& sequence, int64_t head,
                  const KeySums<W>& sums) const {
    const RowRange rows = sequence.k_rows;
    store_matrix(sums.of_k.from(rows.begin), rows.size(), problem_.width,
                 Heads(call.out.grad_k).of(sequence.sample, head).from(rows.begin));
    store_matrix(sums.of_v.from(rows.begin), rows.size(), problem_.value_width,
                 Heads(call.out.grad_v).of(sequence.sample, head).from(rows.begin));
  }

  const Attending& problem_;
  // A matrix is a head of k and v in one sequence.
  int64_t matrices_, parts_, workers_;
  PerWorker<BlockGradients<W>> gradients_;
  PerWorker<KeySums<W>> sums_;
  SummedGradients<Reducer> summed_;
};

}  // namespace
}  // namespace tenon::detail::x86::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

namespace tenon::detail {

template <>
KernelTable<AttentionBackward> kernel_table<AttentionBackward, Backend::x86, x86::simd::kIsa>() {
  static constexpr Kernel<AttentionBackward> kTable[] = {
      x86::simd::attention_kernel<AttentionBackward, x86::simd::AttentionGradients>("x86.tiles")};
  return kTable;
}

}  // namespace tenon::detail
