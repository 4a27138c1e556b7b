#include "common/ops/attention/attention.h"
#include "x86/ops/attention/scores.h"
#include "x86/runtime/tuned.h"

// Attention, backward. The forward pass keeps only lse, the logarithm of each query's sum of
// exponentials. The scores S are computed again, a tile at a time (see scores.h), and lse gives
// their softmax P directly. With P = exp(S - lse) and dS = P (grad_dst v^T - the row sums of
// grad_dst * dst):
//
//   grad_v = P^T grad_dst      grad_k = scale dS^T q      grad_q = scale dS k
//
// A block of queries yields its own rows of grad_q, but adds to the rows of grad_k and grad_v of
// every key that it sees. So that threads share no sums, a task is a head of k and v, with all the
// queries that attend to it.

HWY_BEFORE_NAMESPACE();
namespace tenon::detail::x86::HWY_NAMESPACE {
namespace {

/// The gradients of one head of k and v, while they are summed.
struct KeySums {
  Rows of_k, of_v;

  KeySums(const Attending& problem, Arena& arena)
      : of_k(take_rows(arena, problem.keys.extent, problem.width)),
        of_v(take_rows(arena, problem.keys.extent, problem.value_width)) {}
};

/// One worker's scratch memory, with which it writes grad_q for a block of queries, and adds the
/// block's terms to grad_k and grad_v.
class BlockGradients {
 public:
  BlockGradients(const Attending& problem, Arena& arena)
      : problem_(problem),
        scores_(problem, arena),
        q_(take_rows(arena, kQueryBlock, problem.width)),
        grad_(take_rows(arena, kQueryBlock, problem.value_width)),
        turned_grad_(take_rows(arena, problem.value_width, kQueryBlock)),
        turned_(take_rows(arena, std::max(problem.width, problem.value_width), kQueryBlock)),
        slopes_(take_rows(arena, kKeyTile, kQueryBlock)) {}

  HWY_FLATTEN void run(const Call<AttentionBackward>& call, int64_t sample, int64_t head,
                       int64_t query, const KeySums& sums) {
    const int64_t width = problem_.width;
    const int64_t value_width = problem_.value_width;
    open(call, sample, head, query);
    while (scores_.advance()) {
      const int64_t first = scores_.first;
      const int64_t live = scores_.count - first;
      const int64_t height = scores_.height;
      const Rows weights = scores_.tile.from(0, first);
      const Rows slopes = slopes_.from(0, first);
      multiply(scores_.values.factors(), turned_grad_.from(0, first), slopes,
               {height, value_width, live}, Onto::zeros);
      differentiate();
      multiply(weights.factors(), grad_.from(first), sums.of_v.from(scores_.key),
               {height, live, value_width}, Onto::sums);
      multiply(slopes.factors(), q_.from(first), sums.of_k.from(scores_.key), {height, live, width},
               Onto::sums);
      multiply(scores_.keys.transposed(), slopes, turned_.from(0, first), {width, height, live},
               Onto::sums);
    }
    const int64_t rows = std::min(kQueryBlock, problem_.queries.extent - query);
    scale_rows(turned_, width, scores_.count, static_cast<float>(problem_.scale));
    transpose_words(turned_.data, turned_.pitch, width, scores_.count, q_.data, q_.pitch);
    std::fill(q_.row(scores_.count), q_.row(rows), 0);
    store_matrix(q_, rows, width, Heads(call.out.grad_q).of(sample, head).from(query));
  }

 private:
  /// Leaves `turned_` at 0, to sum the transpose of grad_q.
  HWY_INLINE void open(const Call<AttentionBackward>& call, int64_t sample, int64_t head,
                       int64_t query) {
    scores_.open(sample, head, query);
    const int64_t count = scores_.count;
    const int64_t value_width = problem_.value_width;
    const auto block = [&](const ConstHeads& tensor) {
      return tensor.of(sample, head).from(query);
    };
    load_padded(block(problem_.q), count, problem_.width, q_);
    scale_rows(q_, count, problem_.width, static_cast<float>(problem_.scale));
    load_padded(block(call.in.grad_dst), count, value_width, grad_);
    load_padded(block(call.in.grad_dst).transposed(), value_width, count, turned_grad_);
    load_padded(block(call.in.dst).transposed(), value_width, count, turned_);
    lse_.fill(kInfinity);
    const float* const lse = call.in.lse.as<float>() +
                             (sample * problem_.heads + head) * problem_.queries.extent + query;
    // A query that saw no key then gives each one a weight of 0.
    std::replace_copy(lse, lse + count, lse_.begin(), -kInfinity, kInfinity);
    for_panel_lanes(0, count, [&](Whole at) {
      Floats sum = 0;
      for (int64_t d = 0; d < value_width; ++d)
        sum = fma(load(turned_grad_.row(d), at), load(turned_.row(d), at), sum);
      store(expected_.data(), at, sum);
    });
    std::fill(turned_.data, turned_.row(problem_.width), 0);
  }

  /// Turns the tile's scores into P, and `slopes_` from grad_dst v^T into dS.
  HWY_INLINE void differentiate() {
    const Rows tile = scores_.tile;
    const Rows slopes = slopes_;
    for_panel_lanes(scores_.first, scores_.count, [&, height = scores_.height](Whole at) {
      const Floats lse = load(lse_.data(), at);
      const Floats expected = load(expected_.data(), at);
      for (int64_t r = 0; r < height; ++r) {
        const Floats weight = decay(at_most(load(tile.row(r), at) - lse, Floats(88)));
        store(tile.row(r), at, weight);
        store(slopes.row(r), at, weight * (load(slopes.row(r), at) - expected));
      }
    });
  }

  const Attending& problem_;
  Scores scores_;
  Rows q_, grad_, turned_grad_, turned_, slopes_;
  std::array<float, kQueryBlock> lse_{}, expected_{};
};

/// Cuts the work into tasks. If there are few heads of k and v, the blocks of queries of each are
/// dealt out among several tasks, called its parts. Each part has sums of its own, and those are
/// added in order afterwards.
class AttentionGradients {
 public:
  AttentionGradients(const Attending& problem, const Device& device, Arena& arena)
      : problem_(problem),
        blocks_(ceil_div(problem.queries.extent, kQueryBlock)),
        matrices_(has_results(problem) ? problem.batch * problem.kv_heads : 0),
        parts_(matrices_ == 0
                   ? 1
                   : std::max<int64_t>(std::min(kFewestTasks / matrices_, problem.group * blocks_),
                                       1)),
        workers_(workers_for(device, matrices_ * parts_, 1)),
        gradients_(problem, workers_, arena),
        sums_(problem, parts_ > 1 ? matrices_ * parts_ : workers_, arena) {}

  void run(const Call<AttentionBackward>& call) const {
    parallel_work(call.device, matrices_ * parts_, 1,
                  [&](int worker, int64_t task, int64_t /*end*/) {
                    const int64_t matrix = task / parts_;
                    const KeySums sums = sums_.of(parts_ > 1 ? static_cast<int>(task) : worker);
                    for (const Rows& rows : {sums.of_k, sums.of_v})
                      std::fill(rows.data, rows.row(problem_.keys.extent), 0);
                    BlockGradients gradients = gradients_.of(worker);
                    for (int64_t i = task % parts_; i < problem_.group * blocks_; i += parts_) {
                      gradients.run(call, matrix / problem_.kv_heads,
                                    matrix % problem_.kv_heads * problem_.group + i / blocks_,
                                    i % blocks_ * kQueryBlock, sums);
                    }
                    if (parts_ == 1) store_sums(call, matrix, sums);
                  });
    parallel_for(call.device, parts_ > 1 ? matrices_ : 0, 1, [&](int64_t matrix, int64_t /*end*/) {
      const KeySums total = sums_.of(static_cast<int>(matrix * parts_));
      for (int64_t part = 1; part < parts_; ++part) {
        const KeySums more = sums_.of(static_cast<int>(matrix * parts_ + part));
        add_to(total.of_k, more.of_k);
        add_to(total.of_v, more.of_v);
      }
      store_sums(call, matrix, total);
    });
  }

 private:
  static constexpr int64_t kFewestTasks = 16;

  static bool has_results(const Attending& problem) {
    return (problem.keys.extent > 0 && (problem.width > 0 || problem.value_width > 0)) ||
           (problem.group > 0 && problem.queries.extent > 0 && problem.width > 0);
  }

  void add_to(Rows total, Rows more) const {
    for_lanes(problem_.keys.extent * total.pitch,
              [=](auto at) { store(total.data, at, load(total.data, at) + load(more.data, at)); });
  }

  void store_sums(const Call<AttentionBackward>& call, int64_t matrix, const KeySums& sums) const {
    const int64_t sample = matrix / problem_.kv_heads;
    const int64_t head = matrix % problem_.kv_heads;
    store_matrix(sums.of_k, problem_.keys.extent, problem_.width,
                 Heads(call.out.grad_k).of(sample, head));
    store_matrix(sums.of_v, problem_.keys.extent, problem_.value_width,
                 Heads(call.out.grad_v).of(sample, head));
  }

  const Attending& problem_;
  int64_t blocks_, matrices_, parts_, workers_;
  PerWorker<BlockGradients> gradients_;
  PerWorker<KeySums> sums_;
};

}  // namespace
}  // namespace tenon::detail::x86::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

namespace tenon::detail {

template <>
KernelTable<AttentionBackward> kernel_table<AttentionBackward, Backend::x86, x86::simd::kIsa>() {
  using x86::simd::AttentionGradients;
  static constexpr Kernel<AttentionBackward> kTable[] = {
      {"x86.tiles", kAttentionPacking, x86::unless_f32, reserve<AttentionGradients>,
       [](const Call<AttentionBackward>& call) {
         call.scratch<AttentionGradients>().run(call);
         x86::simd::check_lengths(call);
       }}};
  return kTable;
}

}  // namespace tenon::detail
