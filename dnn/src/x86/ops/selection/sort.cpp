#include "common/ops/selection/sort.h"

#include "x86/engines/ranking/long_sort.h"
#include "x86/engines/ranking/select.h"
#include "x86/engines/ranking/stable_sort.h"
#include "x86/engines/ranking/tiny_sort.h"

namespace tenon::detail {
namespace x86::HWY_NAMESPACE {
namespace {

/// The tensors of a call, a line at a time.
template <class Key>
class SortedLines {
 public:
  template <class Op>
  explicit SortedLines(const Call<Op>& call)
      : lines_(call.problem.lines),
        k_(call.problem.k),
        keys_(call.in.src.data, lines_.inner, call.problem.dtype, call.problem.direction),
        values_(call.out.values.data),
        index_(call.out.index.template as<int64_t>()) {}

  Keys<Key> keys(int64_t line) const { return keys_.shifted(lines_.start(line)); }

  /// Writes results of a line from `first` on, as far as they are wanted.
  void write(int64_t line, int64_t first, const Keyed<Key>* items, int64_t count) const {
    if (first >= k_) return;
    keys(line).write(items, std::min(count, k_ - first), values_, index_,
                     lines_.start(line, k_) + first * lines_.inner, lines_.inner);
  }

 private:
  Lines lines_;
  int64_t k_;
  Keys<Key> keys_;
  void* values_;
  int64_t* index_;
};

int64_t lines_in_task(const Device& device, const Lines& lines) {
  return even_chunk(device, lines.count(), std::min(lines.length, kTaskBytes) * 16 + 1024);
}

/// Each thread sorts whole lines in its cache.
template <class Key>
class ShortLines {
 public:
  ShortLines(const Ranking& problem, const Device& device, Arena& arena)
      : lines_(problem.lines),
        device_(device),
        room_(2 * lines_.length + 16),
        items_(arena.take<Keyed<Key>>(
            workers_for(device, lines_.count(), lines_in_task(device, lines_)) * room_)) {}

  void run(const SortedLines<Key>& tensors) const {
    const int64_t length = lines_.length;
    parallel_work(device_, lines_.count(), lines_in_task(device_, lines_),
                  [&](int worker, int64_t begin, int64_t end) {
                    Keyed<Key>* const items = items_ + worker * room_;
                    for (int64_t line = begin; line < end; ++line) {
                      read_items(tensors.keys(line), 0, length, items);
                      tensors.write(line, 0, sort_either_way(items, items + length, length),
                                    length);
                    }
                  });
  }

 private:
  const Lines& lines_;
  const Device& device_;
  int64_t room_;
  Keyed<Key>* items_;
};

/// All threads sort one line after another.
template <class Key>
class LongLines {
 public:
  LongLines(const Ranking& problem, const Device& device, Arena& arena)
      : lines_(problem.lines), sort_(lines_.length, device, arena) {}

  void run(const SortedLines<Key>& tensors) const {
    for (int64_t line = 0; line < lines_.count(); ++line) {
      sort_.run(tensors.keys(line), lines_.length,
                [&](int64_t first, std::span<const Keyed<Key>> items) {
                  tensors.write(line, first, items.data(), std::ssize(items));
                });
    }
  }

 private:
  const Lines& lines_;
  LongSort<Key> sort_;
};

/// Selects from a line on each thread or, if they are few and long, on all.
template <class Key>
class SelectedLines {
 public:
  SelectedLines(const Ranking& problem, const Device& device, Arena& arena)
      : problem_(problem),
        device_(device),
        shares_lines_(problem.lines.count() < device.info.threads &&
                      problem.lines.length > 1 << 17),
        task_(shares_lines_ ? problem.lines.count() : lines_in_task(device, problem.lines)),
        selector_(problem.lines.length, problem.k,
                  workers_for(device, problem.lines.count(), lines_in_task(device, problem.lines)),
                  arena) {}

  void run(const SortedLines<Key>& tensors) const {
    parallel_work(
        device_, problem_.lines.count(), task_, [&](int worker, int64_t begin, int64_t end) {
          for (int64_t line = begin; line < end; ++line) {
            const Device* const helpers = shares_lines_ ? &device_ : nullptr;
            tensors.write(line, 0, selector_.first_items(tensors.keys(line), worker, helpers),
                          problem_.k);
          }
        });
  }

 private:
  const Ranking& problem_;
  const Device& device_;
  bool shares_lines_;
  int64_t task_;
  Selector<Key> selector_;
};

template <template <class> class Method, class Op>
void rank_lines(const Call<Op>& call) {
  if (call.problem.is_idle()) return;
  visit_key(call.problem.dtype, [&]<class Key>(Key) {
    call.template scratch<Method<Key>>().run(SortedLines<Key>(call));
  });
}

const char* too_long_for_cache(const Ranking& problem) {
  return problem.lines.length > 65536 ? "a line does not fit a core's cache" : nullptr;
}

const char* keeps_too_many(const Ranking& problem) {
  return problem.k > problem.lines.length / 4 ? "k is over a quarter of the axis"
                                              : too_long_to_rank(problem);
}

const char* unsuited_to_long_sort(const Ranking& problem) {
  return problem.lines.length < 1024 ? "the lines are short" : too_long_to_rank(problem);
}

template <class Op, template <class> class Method, auto kDeclines>
constexpr Kernel<Op> ranking_kernel(std::string_view name) {
  return {name,
          {.contiguous = {"src", "values", "index"}},
          decline_if<Op, kDeclines>,
          reserve_by_key<Method>,
          rank_lines<Method>};
}

const char* unsuited_to_tiny_sort(const Ranking& problem) {
  if (problem.lines.length > kLongestTinyLine) return "the lines are not tiny";
  return problem.lines.inner > 1 && problem.lines.inner < 4 ? "too few lines lie side by side"
                                                            : nullptr;
}

template <class Op>
constexpr Kernel<Op> kTinySort = {.name = "x86.tiny_sort",
                                  .packing = {.contiguous = {"src", "values", "index"}},
                                  .declines = decline_if<Op, unsuited_to_tiny_sort>,
                                  .run = [](const Call<Op>& call) {
                                    if (call.problem.is_idle()) return;
                                    sort_tiny_lines(call.device, call.problem, call.in.src.data,
                                                    call.out.values.data,
                                                    call.out.index.template as<int64_t>());
                                  }};
template <class Op>
constexpr Kernel<Op> kShortSort =
    ranking_kernel<Op, ShortLines, too_long_for_cache>("x86.short_sort");
template <class Op>
constexpr Kernel<Op> kLongSort =
    ranking_kernel<Op, LongLines, unsuited_to_long_sort>("x86.long_sort");

}  // namespace
}  // namespace x86::HWY_NAMESPACE

template <>
KernelTable<Sort> kernel_table<Sort, Backend::x86, x86::simd::kIsa>() {
  static constexpr Kernel<Sort> kTable[] = {x86::simd::kTinySort<Sort>, x86::simd::kShortSort<Sort>,
                                            x86::simd::kLongSort<Sort>};
  return kTable;
}

template <>
KernelTable<TopK> kernel_table<TopK, Backend::x86, x86::simd::kIsa>() {
  using namespace x86::simd;
  static constexpr Kernel<TopK> kTable[] = {
      kTinySort<TopK>, ranking_kernel<TopK, SelectedLines, keeps_too_many>("x86.select"),
      kShortSort<TopK>, kLongSort<TopK>};
  return kTable;
}

}  // namespace tenon::detail
