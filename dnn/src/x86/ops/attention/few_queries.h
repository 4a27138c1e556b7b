#pragma once

#include "x86/engines/thin/thin.h"
#include "x86/ops/attention/scores.h"

// Attention for a few queries, as when a model generates a token against its cache of keys.
//
// Reading k and v is then the whole cost. All the queries of the heads that share a head of k and v
// are the rows of two thin products (see engines/thin/thin.h), so each is read once. That leaves
// few tasks, so the keys are also cut into parts. Each part has a softmax of its own. At the end
// they are merged, as attention.cpp merges tiles: each is scaled by the exponential of its largest
// score.

HWY_BEFORE_NAMESPACE();
namespace tenon::detail::x86::HWY_NAMESPACE {

inline const char* unless_few_queries(const Attending& problem) {
  if (problem.queries.extent > 8 || problem.queries.extent * problem.group > 64)
    return "there are many queries";
  if (problem.width == 0 || problem.value_width == 0 || problem.keys.extent == 0)
    return "a tensor is empty";
  if (problem.is_packed || problem.dropout.is_on()) return "there are offsets, or there is dropout";
  const bool has_rows = problem.k.first.column_stride == 1 && problem.v.first.column_stride == 1;
  return has_rows && problem.width > 1 && problem.value_width > 1
             ? nullptr
             : "the rows of k and v are not contiguous";
}

template <class W>
class FewQueries {
 public:
  FewQueries(const Attending& problem, const Device& device, Arena& arena)
      : problem_(problem),
        rows_(problem.group * problem.queries.extent),
        matrices_(rows_ == 0 ? 0 : problem.batch * problem.kv_heads),
        part_(share_of(problem.keys.extent, 512, 16)),
        parts_(ceil_div(problem.keys.extent, part_)),
        pitch_(problem.value_width + 2),
        room_(room_for(rows_ * (problem.width + part_))),
        rooms_(arena.take<W>(workers_for(device, matrices_ * parts_, 1), room_)),
        partials_(arena.take<W>(matrices_ * parts_, rows_ * pitch_)) {}

  void run(const Call<Attention>& call) const {
    const int64_t cost =
        part_ * (problem_.width + problem_.value_width) * size_of(problem_.dtype) * (rows_ + 3) / 4;
    parallel_work(call.device, matrices_ * parts_,
                  even_chunk(call.device, matrices_ * parts_, cost),
                  [&](int worker, int64_t begin, int64_t end) {
                    for (int64_t task = begin; task < end; ++task) {
                      // The heads of one stretch of keys often lie side by side, so they are taken
                      // in turn.
                      const int64_t sample = task / problem_.kv_heads / parts_;
                      attend_to_part(sample, task % problem_.kv_heads,
                                     task / problem_.kv_heads % parts_, rooms_ + worker * room_);
                    }
                  });
    const int64_t outputs = matrices_ * rows_;
    parallel_for(call.device, outputs,
                 even_chunk(call.device, outputs, parts_ * (pitch_ * 8 + 256)),
                 [&](int64_t begin, int64_t end) {
                   for (int64_t i = begin; i < end; ++i) merge_parts(call, i);
                 });
  }

 private:
  /// A row's weighted sum of v, then its largest score, and then the sum of its weights.
  W* partial_of(int64_t matrix, int64_t part, int64_t row) const {
    return partials_ + ((matrix * parts_ + part) * rows_ + row) * pitch_;
  }

  HWY_FLATTEN void attend_to_part(int64_t sample, int64_t kv_head, int64_t part, W* room) const {
    const Attending& problem = problem_;
    const Sequence sequence = problem.sequence(sample);
    const RowRange keys =
        sequence.keys_of(sequence.queries).within({part * part_, (part + 1) * part_});
    W* const q = room;
    W* const scores = room + rows_ * problem.width;
    W* const partial = partial_of(sample * problem.kv_heads + kv_head, part, 0);
    const auto head_of = [&](int64_t row) {
      return kv_head * problem.group + row / problem.queries.extent;
    };
    for (int64_t row = 0; row < rows_; ++row) {
      const int64_t query = row % problem.queries.extent;
      if (sequence.queries.contains(query)) {
        load_run(row_of(problem.q.of(sample, head_of(row)), query), problem.width,
                 q + row * problem.width);
      } else {
        std::fill_n(q + row * problem.width, problem.width, 0);
      }
    }
    const ConstMatrix k = problem.k.of(sample, kv_head).from(keys.begin);
    multiply_thin<W>({q, problem.width, k.transposed(), scores, part_},
                     {rows_, problem.width, keys.size()});
    for (int64_t row = 0; row < rows_; ++row) {
      const int64_t query = row % problem.queries.extent;
      const RowRange seen = sequence.keys_of({query, query + 1}).within(keys);
      W* const own = scores + row * part_;
      W* const first = own + (seen.begin - keys.begin);
      if (!seen.empty()) finish_scores(first, sequence, head_of(row), query, seen);
      exponentiate(first, seen.size(), partial + row * pitch_ + problem.value_width);
      std::fill(own, first, 0);
      std::fill(first + seen.size(), own + keys.size(), 0);
    }
    const ConstMatrix v = problem.v.of(sample, kv_head).from(keys.begin);
    multiply_thin<W>({scores, part_, v, partial, pitch_},
                     {rows_, keys.size(), problem.value_width});
  }

  /// Turns the products of a query with the keys that it sees into scores.
  HWY_INLINE void finish_scores(W* scores, const Sequence& sequence, int64_t head, int64_t query,
                                RowRange seen) const {
    std::array<W, 512> buffer;
    const ConstMatrix mask = problem_.mask.of(sequence.sample, head).from(query, seen.begin);
    const W* const added =
        mask.array ? view_run(row_of(mask, 0), seen.size(), buffer.data()) : nullptr;
    const auto cap = static_cast<W>(problem_.softcap);
    const bool is_capped = problem_.softcap > 0;
    const auto scale = static_cast<W>(problem_.scale / (is_capped ? problem_.softcap : 1));
    const W slope = problem_.alibi_slopes.get<W>(sequence.sample, head);
    const int64_t ahead = seen.begin - query - sequence.diagonal;
    const Lanes<W> lanes = hn::Iota(Tag<W>(), 0);
    for_lanes<W>(seen.size(), [&](auto at) {
      Lanes<W> score = load(scores, at) * scale;
      if (is_capped) score = tanh(score) * cap;
      if (slope != 0) score = fma(abs(lanes + static_cast<W>(ahead + at.i)), -slope, score);
      store(scores, at, added != nullptr ? score + load(added, at) : score);
    });
  }

  /// Turns scores into weights. `summary` gets the largest score and the sum of the weights.
  HWY_INLINE void exponentiate(W* scores, int64_t count, W* summary) const {
    Lanes<W> top = std::numeric_limits<W>::lowest();
    // This order of the operands drops a NaN, which ends up in the sum instead.
    for_lanes<W>(count, [&](auto at) { top = at_least(top, within(at, load(scores, at), top)); });
    const W largest = summary[0] = max_of_lanes(top);
    Lanes<W> total = 0;
    for_lanes<W>(count, [&](auto at) {
      const Lanes<W> weight = within(at, decay(load(scores, at) - largest));
      store(scores, at, weight);
      total = total + weight;
    });
    summary[1] = sum_of_lanes(total);
  }

  HWY_FLATTEN void merge_parts(const Call<Attention>& call, int64_t output) const {
    const int64_t width = problem_.value_width;
    const auto of_part = [&](int64_t part) {
      return partial_of(output / rows_, part, output % rows_);
    };
    W* const sums = of_part(0);
    const int64_t query = output % problem_.queries.extent;
    const int64_t sample = output / problem_.queries.extent / problem_.heads;
    const int64_t head = output / problem_.queries.extent % problem_.heads;
    const W sink =
        query < problem_.queries.length_of(sample) ? problem_.sink_of<W>(head) : -kInfinity;
    W largest = std::max(sums[width], sink);
    for (int64_t part = 1; part < parts_; ++part) largest = std::max(largest, of_part(part)[width]);
    W total = std::exp(sink - largest);
    for (int64_t part = 0; part < parts_; ++part) {
      const W* const own = of_part(part);
      const W fall = std::exp(own[width] - largest);
      total += own[width + 1] * fall;
      for_lanes<W>(width, [&](auto at) {
        store(sums, at, fma(load(own, at), fall, part > 0 ? load(sums, at) : Lanes<W>()));
      });
    }
    for_lanes<W>(
        width, [&](auto at) { store(sums, at, total == 0 ? Lanes<W>() : load(sums, at) / total); });
    call.out.lse.as<W>()[output] = largest + std::log(total);
    store_run(sums, width, row_of(Heads(call.out.dst).of(sample, head), query), /*stream=*/false);
  }

  const Attending& problem_;
  // The rows for each head of k and v, those heads, the keys in a part, and the parts.
  int64_t rows_, matrices_, part_, parts_;
  int64_t pitch_, room_;
  W *rooms_, *partials_;
};

}  // namespace tenon::detail::x86::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
