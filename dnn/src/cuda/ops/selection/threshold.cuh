#pragma once

#include "cuda/ops/selection/sorted_lines.cuh"

// TopK for a small k along contiguous lines, as in sampling from a vocabulary. It finds a threshold
// that little more than k elements pass, and sorts only those. As in select.cuh, the k least items
// win, and a block takes one part of a line.
//
// The block's threads take the part's 16-byte vectors in turn, and there are at least 2k threads.
// Each keeps only its least key and the vector that has it, which costs one comparison for an
// element. The k-th least of these minima is the threshold: k elements are known to reach it, and
// only those k threads have any that do. For most of them, no other vector comes close, so only the
// one is read again. The block rereads all the vectors of the rest, mostly from the cache. Elements
// that pass are collected in shared memory. If ties or a pattern let too many pass, those that are
// collected are cut down to k on the way, which tightens the threshold.
//
// So few items are sorted fastest by counting, for each, how many are less.

namespace tenon::detail::cuda {

inline constexpr int kMostByThreshold = kThreads / 2;  ///< The largest k.

/// One block's selection. The positions of its items count from the start of the part.
template <class T>
class ThresholdSelector {
 public:
  using Key = KeyFor<T>;
  using Item = Keyed<Key>;
  using Position = typename Item::Position;
  static constexpr int kLanes = 16 / sizeof(T);
  static constexpr int kRoom = 4;  ///< The items that can be collected, for each thread.

  /// After the collected items come the k best, two counters and up to k suspects.
  static int shared_bytes(int threads) { return ((kRoom + 1) * threads + 1) * sizeof(Item); }

  __device__ ThresholdSelector(const T* part, int length, int k, const FlatOrdering<Key>& ordering)
      : part_(part),
        length_(length),
        k_(k),
        ordering_(ordering),
        skew_(static_cast<int>(address_of(part) % 16 / sizeof(T))),
        vectors_((skew_ + length + kLanes - 1) / kLanes) {}

  /// Returns the first k items in order, or as many as the part has.
  __device__ const Item* select() {
    const int threads = block_threads();
    const Minima own = own_minima();
    __syncthreads();  // The previous part has been written.
    collected()[thread_in_block()] = own.least;
    if (thread_in_block() == 0) counter() = suspect_count() = 0;
    __syncthreads();
    keep_first(threads);
    // Among equal keys, those in later vectors than the k-th minimum's lose.
    const Item kth = best()[k_ - 1];
    limit_ = {static_cast<Position>(first_of(static_cast<int>(kth.position) + 1)), kth.key};

    int vector = kth < own.least ? vectors_ : static_cast<int>(own.least.position);
    if (vector < vectors_ && own.of_others <= kth.key) {
      suspects()[atomicAdd(&suspect_count(), 1)] = thread_in_block();
      vector = vectors_;
    }
    __syncthreads();
    const int count = suspect_count();
    const int rereads = count * ((vectors_ + threads - 1) >> (__ffs(threads) - 1));
    for (int first = 0;; first += threads) {
      unsigned pending = vector < vectors_ ? lanes_that_may_pass(vector) : 0;
      while (__syncthreads_or(collect(vector, pending) ? 0 : 1) != 0) prune();
      if (first >= rereads) break;
      const int i = first + thread_in_block();
      vector = i < rereads ? i / count * threads + suspects()[i % count] : vectors_;
    }
    keep_first(counter());
    return best();
  }

 private:
  struct Minima {
    /// A thread's least key. Its position is the number of the first vector that has it, or one
    /// past the end for a thread without vectors.
    Item least;
    Key of_others;  ///< The least key in its other vectors.
  };

  __device__ Item* collected() const { return dynamic_shared<Item>(); }
  __device__ Item* best() const { return collected() + kRoom * block_threads(); }
  __device__ int& counter() const { return *reinterpret_cast<int*>(best() + k_); }
  /// A suspect is a thread of which more than one vector may have an element that passes.
  __device__ int& suspect_count() const { return (&counter())[1]; }
  __device__ int* suspects() const { return &counter() + 2; }

  /// Vectors start at 16-byte boundaries, so the first may start before the part.
  __device__ int first_of(int vector) const { return vector * kLanes - skew_; }

  /// A lane that is outside the part repeats the nearest that is inside.
  __device__ Pack<T, kLanes> load(int vector) const {
    const int first = first_of(vector);
    if (first >= 0 && first + kLanes <= length_) return load_pack<kLanes>(part_ + first);
    Pack<T, kLanes> elements;
#pragma unroll
    for (int i = 0; i < kLanes; ++i)
      elements[i] = part_[std::max(std::min(first + i, length_ - 1), 0)];
    return elements;
  }

  __device__ Minima own_minima() const {
    const int threads = block_threads();
    Minima own{{static_cast<Position>(thread_in_block()), Item::last().key}, Item::last().key};
    const auto take = [&](int vector, const Pack<T, kLanes>& elements) {
      Key key = Item::last().key;
#pragma unroll
      for (const T element : elements.lanes) key = std::min(key, ordering_.key(element));
      const Item least = own.least;
      own = {{key < least.key ? static_cast<Position>(vector) : least.position,
              std::min(key, least.key)},
             std::min(own.of_others, std::max(key, least.key))};
    };
#pragma unroll 1
    for (int vector = thread_in_block(); vector < vectors_;) {
      if (first_of(vector) < 0 || first_of(vector + (kInFlight - 1) * threads + 1) > length_) {
        take(vector, load(vector));
        vector += threads;
        continue;
      }
      Pack<T, kLanes> loaded[kInFlight];
#pragma unroll
      for (int i = 0; i < kInFlight; ++i)
        loaded[i] = load_pack<kLanes>(part_ + first_of(vector + i * threads));
#pragma unroll
      for (int i = 0; i < kInFlight; ++i) take(vector + i * threads, loaded[i]);
      vector += kInFlight * threads;
    }
    return own;
  }

  __device__ unsigned lanes_that_may_pass(int vector) const {
    const Pack<T, kLanes> elements = load(vector);
    unsigned lanes = 0;
#pragma unroll
    for (int i = 0; i < kLanes; ++i)
      lanes |= ordering_.key(elements[i]) <= limit_.key ? 1U << i : 0;
    return lanes;
  }

  /// Collects the `pending` lanes that beat the limit, and clears their bits. Returns false if the
  /// room ran out first, in which case the rest are still pending.
  __device__ bool collect(int vector, unsigned& pending) const {
    for (; pending != 0; pending &= pending - 1) {
      const int position = first_of(vector) + __ffs(static_cast<int>(pending)) - 1;
      if (position < 0 || position >= length_) continue;
      const Item item{static_cast<Position>(position), ordering_.key(part_[position])};
      if (!(item < limit_)) continue;
      const int slot = atomicAdd(&counter(), 1);
      if (slot >= kRoom * block_threads()) return false;
      collected()[slot] = item;
    }
    return true;
  }

  /// Sorts the first k of `count` collected items into `best`. It ends with a barrier.
  __device__ void keep_first(int count) const {
    for (int i = thread_in_block(); i < count; i += block_threads()) {
      const Item item = collected()[i];
      int rank = 0;
#pragma unroll 8
      for (int other = 0; other < count; ++other) rank += collected()[other] < item ? 1 : 0;
      if (rank < k_) best()[rank] = item;
    }
    __syncthreads();
  }

  /// Cuts a full collection down to its first k, and makes the last of those the limit.
  __device__ void prune() {
    keep_first(kRoom * block_threads());
    limit_ = best()[k_ - 1];
    if (thread_in_block() < k_) collected()[thread_in_block()] = best()[thread_in_block()];
    if (thread_in_block() == 0) counter() = k_;
    __syncthreads();
  }

  const T* part_;
  int length_, k_;
  const FlatOrdering<Key>& ordering_;
  int skew_, vectors_;
  Item limit_ = Item::last();
};

template <class T>
__global__ void __launch_bounds__(kThreads, 4)
    threshold_kernel(const __grid_constant__ SortedLines<T> tensors, const Round<KeyFor<T>> round) {
  using Item = Keyed<KeyFor<T>>;
  const int rank = thread_in_block();
  for (int64_t task = blockIdx.x; task < tensors.lines.count() * round.parts; task += gridDim.x) {
    const int64_t line = round.parts == 1 ? task : task / round.parts;
    const int64_t begin = (task - line * round.parts) * round.part;
    const auto length = static_cast<int>(std::min(round.part, round.length - begin));
    ThresholdSelector<T> selector(tensors.line(line) + begin, length, static_cast<int>(tensors.k),
                                  tensors.ordering);
    const Item* const best = selector.select();
    if (rank >= tensors.k) continue;
    Item item = Item::last();
    if (rank < length)
      item = {best[rank].position + static_cast<typename Item::Position>(begin), best[rank].key};
    round.write(tensors, task, rank, item);
  }
}

/// The threads of a block for parts of some length, or 0 if the threshold does not suit.
inline int threshold_threads(const Ranking& problem, int64_t length) {
  if (problem.k > kMostByThreshold || problem.lines.inner != 1) return 0;
  const int64_t vectors = length / (16 / size_of(problem.dtype));
  // More threads share a long part, but have more minima to sort.
  const int threads =
      power_of_two_for(std::max({2 * problem.k, vectors / 128, int64_t{kWarp}}), kThreads);
  return vectors >= threads ? threads : 0;
}

}  // namespace tenon::detail::cuda
