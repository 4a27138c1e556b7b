#pragma once

#include "cuda/engines/ranking/block_sort.cuh"
#include "cuda/ops/selection/sorted_lines.cuh"
#include "cuda/ops/selection/threshold.cuh"

// TopK for lines that are much longer than k, where sorting a whole line would be wasted work.
// Elements are compared as items, a key and a position, and the k least items win (see
// engines/ranking/keys.cuh).
//
// A block streams through its input with an array in shared memory that holds at least 2k items. It
// appends only the items that beat its limit, the k-th best at the time of the last sort. When the
// array is full, it sorts it, keeps the first k, and so tightens the limit. In random order, a
// limit taken from n items lets only about k / n of the later ones through. So sorts soon become
// rare, and most elements cost one load and one comparison. The worst case is a line whose items
// keep getting better, where every one is appended.
//
// If there are too few lines to fill the GPU, each is cut into parts, a block for each. The k
// winners of every part are the candidates from which the next launch, or round, selects in the
// same way, until one part is left. For a small k along contiguous lines, the first round is that
// of threshold.cuh.

namespace tenon::detail::cuda {

/// One block's selection of the k least items in one part of a line.
template <class T>
class PartSelector {
 public:
  using Key = KeyFor<T>;
  using Item = Keyed<Key>;
  static constexpr int kEach = BlockSort<Keyed<Key>>::kEach;

  __device__ PartSelector(const SortedLines<T>& tensors, const Round<Key>& round, int64_t line)
      : tensors_(tensors),
        elements_(tensors.line(line)),
        candidates_(round.in != nullptr ? round.in + line * round.length : nullptr) {}

  /// Leaves the first k of begin..end-1 at the start of the array, in order.
  __device__ const BlockSort<Keyed<Key>>& select(int64_t begin, int64_t end) {
    __syncthreads();  // The previous part has been written.
    if (thread_in_block() == 0) items_.counter() = 0;
    __syncthreads();
    for (int64_t first = begin; first < end; first += items_.size()) {
      const int64_t own = first + thread_in_block();
      unsigned pending =
          sift(own, static_cast<int>(std::clamp<int64_t>(end - own, 0, items_.size())));
      while (__syncthreads_or(collect(own, pending) ? 0 : 1) != 0) prune();
    }
    prune();
    return items_;
  }

 private:
  __device__ Item item_at(int64_t i, T element) const {
    return {static_cast<typename Item::Position>(i), tensors_.ordering.key(element)};
  }

  /// Loads up to 16 keys, a block's width apart, from position `own` and fewer than `left` beyond
  /// it. Returns a bit for each that may beat the limit. Every element passes through here and few
  /// go further, so this is the loop that must be fast.
  __device__ unsigned sift(int64_t own, int left) const {
    const int threads = block_threads();
    Key keys[kEach];
    if (candidates_ != nullptr) {
#pragma unroll
      for (int i = 0; i < kEach; ++i)
        keys[i] = i * threads < left ? candidates_[own + i * threads].key : 0;
    } else {
      const int64_t inner = tensors_.lines.inner;
#pragma unroll
      for (int i = 0; i < kEach; ++i)
        keys[i] = i * threads < left ? elements_[(own + i * threads) * inner] : 0;
#pragma unroll
      for (Key& key : keys) key = tensors_.ordering.key(key);
    }
    // Equal keys come in the order of their positions, so a tie with a real limit loses.
    const bool takes_all = limit_.position == Item::last().position;
    unsigned pending = 0;
#pragma unroll
    for (int i = 0; i < kEach; ++i) {
      if (i * threads < left && (keys[i] < limit_.key || takes_all)) pending |= 1U << i;
    }
    return pending;
  }

  /// Appends the `pending` items that beat the limit, and clears their bits. Returns false if the
  /// array filled up first, in which case the rest are still pending.
  __device__ bool collect(int64_t own, unsigned& pending) const {
    for (; pending != 0; pending &= pending - 1) {
      const int64_t i = own + (__ffs(static_cast<int>(pending)) - 1) * block_threads();
      const Item item =
          candidates_ != nullptr ? candidates_[i] : item_at(i, elements_[i * tensors_.lines.inner]);
      if (!(item < limit_)) continue;
      const int slot = atomicAdd(&items_.counter(), 1);
      if (slot >= items_.size()) return false;
      items_[slot] = item;
    }
    return true;
  }

  /// Sorts the array, keeps its first k items, and makes the last of those the limit. Every thread
  /// calls it, after a barrier.
  __device__ void prune() {
    Item own[kEach];
#pragma unroll
    for (int i = 0; i < kEach; ++i) {
      const int slot = thread_in_block() * kEach + i;
      own[i] = slot < items_.counter() ? items_[slot] : Item::last();
    }
    items_.sort(own, items_.size());
    limit_ = items_[static_cast<int>(tensors_.k) - 1];
    if (thread_in_block() == 0) items_.counter() = static_cast<int>(tensors_.k);
    __syncthreads();
  }

  const SortedLines<T>& tensors_;
  const T* elements_;
  const Item* candidates_;
  BlockSort<Keyed<Key>> items_;
  Item limit_ = Item::last();
};

template <class T>
__global__ void __launch_bounds__(kMostSortingThreads, 1)
    select_kernel(const __grid_constant__ SortedLines<T> tensors, const Round<KeyFor<T>> round) {
  for (int64_t task = blockIdx.x; task < tensors.lines.count() * round.parts; task += gridDim.x) {
    const int64_t line = task / round.parts;
    const int64_t begin = task % round.parts * round.part;
    PartSelector<T> selector(tensors, round, line);
    const auto& items = selector.select(begin, std::min(begin + round.part, round.length));
    for (int rank = thread_in_block(); rank < tensors.k; rank += block_threads())
      round.write(tensors, task, rank, items[rank]);
  }
}

/// Plans the rounds, and takes the workspace for their candidates. Lines are cut into enough parts
/// to fill the device, but a full part has at least 16 * k items, so the rounds shrink quickly.
template <class Key>
struct BestKeys {
  static int threads_for(int64_t k, const CudaDevice& gpu) {
    const int roomy = k <= 1024 ? BlockSort<Keyed<Key>>::threads_for(4 * k, gpu) : 0;
    return roomy > 0 || k > 4096 ? roomy : BlockSort<Keyed<Key>>::threads_for(2 * k, gpu);
  }

  int threads;
  int threads_by_threshold = 0;  ///< Those of the first round, if it is that of threshold.cuh.
  std::array<Round<Key>, 16> rounds{};
  int count = 0;

  BestKeys(const Ranking& problem, const Device& device, Arena& arena)
      : threads(threads_for(problem.k, gpu_of(device))) {
    const int64_t lines = problem.lines.count();
    const int64_t to_fill = int64_t{1024} * gpu_of(device).limits().multiprocessors;
    // Each thread of a full part has at least `fewest` elements, and then a multiple of 16.
    const auto part_for = [&](int64_t length, int64_t team, int64_t fewest) {
      const int64_t wanted = std::max<int64_t>(to_fill / team / lines, 1);
      return std::max(ceil_div(ceil_div(length, wanted), 16 * team) * 16, fewest) * team;
    };
    Round<Key> round{problem.lines.length, 0, 0, nullptr, nullptr};
    do {
      round.part = part_for(round.length, threads, 128);
      if (count == 0 && threshold_threads(problem, round.length) > 0) {
        round.part = std::min<int64_t>(part_for(round.length, kThreads, 64), 1 << 30);
        threads_by_threshold = threshold_threads(problem, std::min(round.part, round.length));
      }
      round.parts = ceil_div(round.length, round.part);
      round.out = arena.take<Keyed<Key>>(round.parts > 1 ? lines * round.parts : 0, problem.k);
      rounds[count++] = round;
      round.length = round.parts * problem.k;
      round.in = round.out;
    } while (round.parts > 1);
  }
};

inline void select_first(const Call<TopK>& call) {
  if (call.problem.is_idle()) return;
  visit_signed(call.problem.dtype, [&]<class T>(T) {
    const auto plan = call.scratch<BestKeys<KeyFor<T>>>();
    for (const auto& round : std::span(plan.rounds).first(plan.count)) {
      const int64_t blocks = std::min<int64_t>(call.problem.lines.count() * round.parts, 1 << 20);
      if (const int threads = plan.threads_by_threshold; threads > 0 && round.in == nullptr) {
        launch(gpu_of(call.device), threshold_kernel<T>,
               {blocks, threads, ThresholdSelector<T>::shared_bytes(threads)}, SortedLines<T>(call),
               round);
        continue;
      }
      launch(gpu_of(call.device), select_kernel<T>,
             BlockSort<Keyed<KeyFor<T>>>::grid(blocks, plan.threads), SortedLines<T>(call), round);
    }
  });
}

inline const char* unsuited_to_select(const Ranking& problem, const Device& device) {
  const int threads = visit_key(problem.dtype, [&]<class Key>(Key) {
    return BestKeys<Key>::threads_for(problem.k, gpu_of(device));
  });
  if (threads == 0) return "k is too large for shared memory";
  if (problem.lines.length <= 16 * threads && threshold_threads(problem, problem.lines.length) == 0)
    return "the lines are short enough to sort";
  return too_long_to_rank(problem);
}

}  // namespace tenon::detail::cuda
