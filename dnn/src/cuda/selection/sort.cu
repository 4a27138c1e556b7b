#include "common/selection/sort.h"
#include "cuda/divider.cuh"
#include "cuda/selection/block_sort.cuh"
#include "cuda/selection/keys.cuh"

namespace tenon::detail {
namespace cuda {
namespace {

/// The tensors of a call.
template <class T>
struct SortedLines : Keys<T> {
  T* values;
  int64_t* index;
  int64_t k;

  template <class Op>
  explicit SortedLines(const Call<Op>& call)
      : Keys<T>(call.problem, call.in.src.data),
        values(call.out.values.template as<T>()),
        index(call.out.index.template as<int64_t>()),
        k(call.problem.k) {}

  __device__ void write(int64_t of_line, int64_t rank, int64_t position, T value) const {
    const int64_t at = this->lines.start(of_line, k) + rank * this->lines.inner;
    __stcs(values + at, value);
    __stcs(index + at, position);
  }
  __device__ void write(int64_t of_line, int64_t rank, Keyed<KeyFor<T>> item) const {
    const auto position = static_cast<int64_t>(item.position);
    write(of_line, rank, position, this->element(of_line, position, item.key));
  }
};

/// A block sorts as many whole lines as it holds, each padded to 2^bits.
template <class T>
__global__ void __launch_bounds__(BlockSort<KeyFor<T>>::kMostThreads)
    block_sort_kernel(const __grid_constant__ SortedLines<T> tensors, int bits,
                      Divider<uint32_t> k) {
  using Sorter = BlockSort<KeyFor<T>>;
  using Item = typename Sorter::Item;
  const Sorter items;
  const Lines& lines = tensors.lines;
  const int together = items.size() >> bits;
  for (int64_t first = int64_t{blockIdx.x} * together; first < lines.count();
       first += int64_t{gridDim.x} * together) {
    const int count = static_cast<int>(std::min<int64_t>(together, lines.count() - first));
    const auto slot = [&](int i) { return i * block_threads() + thread_in_block(); };
    const auto position = [&](int i) { return static_cast<uint32_t>(slot(i) & ((1 << bits) - 1)); };
    const auto exists = [&](int i) {
      return slot(i) >> bits < count && position(i) < lines.length;
    };
    T loaded[Sorter::kEach];
#pragma unroll
    for (int i = 0; i < Sorter::kEach; ++i) {
      if (exists(i)) loaded[i] = tensors.line(first + (slot(i) >> bits))[position(i) * lines.inner];
    }
    __syncthreads();  // The previous lines have been written.
#pragma unroll
    for (int i = 0; i < Sorter::kEach; ++i) {
      items[slot(i)] =
          exists(i) ? Item{position(i), tensors.ordering.key(loaded[i])} : Item::last();
    }
    items.sort(bits);
    for (int i = thread_in_block(); i < count * tensors.k; i += block_threads()) {
      auto line = static_cast<uint32_t>(i);
      const uint32_t rank = k.split(line);
      tensors.write(first + line, rank, items[static_cast<int>((line << bits) + rank)]);
    }
  }
}

template <class Op>
void block_sort(const Call<Op>& call) {
  if (call.problem.is_idle()) return;
  const CudaDevice& gpu = gpu_of(call.device);
  const Lines& lines = call.problem.lines;
  visit_signed(call.problem.dtype, [&]<class T>(T) {
    using Sorter = BlockSort<KeyFor<T>>;
    const int bits = std::max(bits_for(lines.length - 1), 4);
    const int threads = Sorter::threads_for(lines.length, gpu);
    const int64_t blocks =
        std::min<int64_t>(ceil_div(lines.count(), threads * Sorter::kEach >> bits), 1 << 20);
    launch(gpu, block_sort_kernel<T>, Sorter::grid(blocks, threads), SortedLines<T>(call), bits,
           Divider<uint32_t>(call.problem.k));
  });
}

const char* too_long_for_a_block(const Ranking& problem, const Device& device) {
  const int threads = visit_key(problem.dtype, [&]<class Key>(Key) {
    return BlockSort<Key>::threads_for(problem.lines.length, gpu_of(device));
  });
  return threads > 0 || problem.is_idle() ? nullptr : "a line does not fit shared memory";
}

/// One launch of a selection. It takes the first k of each part of each line of its input, which
/// is src or the candidates of the round before. The last round has one part, and writes the
/// result.
template <class Key>
struct Round {
  int64_t length, part, parts;
  const Keyed<Key>* in;
  Keyed<Key>* out;
};

/// A block streams through a part, and collects the items that come before the k-th that it knows.
/// Whenever its array is full it sorts, which tightens that limit. Soon nearly all are passed over.
template <class T>
class PartSelector {
 public:
  using Key = KeyFor<T>;
  using Item = Keyed<Key>;
  static constexpr int kEach = BlockSort<Key>::kEach;

  __device__ PartSelector(const SortedLines<T>& tensors, const Round<Key>& round, int64_t line)
      : tensors_(tensors),
        elements_(tensors.line(line)),
        candidates_(round.in != nullptr ? round.in + line * round.length : nullptr) {}

  /// Leaves the first k of begin..end-1 at the start of the array, in order.
  __device__ const BlockSort<Key>& select(int64_t begin, int64_t end) {
    __syncthreads();  // The previous part has been written.
    if (thread_in_block() == 0) items_.counter() = 0;
    __syncthreads();
    for (int64_t first = begin; first < end; first += items_.size()) {
      const int64_t own = first + thread_in_block();
      unsigned pending =
          candidates_ == nullptr && end - first >= items_.size() ? sift(own) : all_below(own, end);
      while (__syncthreads_or(collect(own, pending) ? 0 : 1) != 0) prune();
    }
    prune();
    return items_;
  }

 private:
  __device__ Item item_at(int64_t i, T element) const {
    return {static_cast<typename Item::Position>(i), tensors_.ordering.key(element)};
  }

  /// Which of this thread's elements come before the limit. Only this must be fast.
  __device__ unsigned sift(int64_t own) const {
    const T* const first = elements_ + own * tensors_.lines.inner;
    const int64_t step = block_threads() * tensors_.lines.inner;
    T loaded[kEach];
#pragma unroll
    for (int i = 0; i < kEach; ++i) loaded[i] = first[i * step];
    unsigned pending = 0;
#pragma unroll
    for (int i = 0; i < kEach; ++i) {
      // They all lie after the limit's element, so a tie loses.
      if (tensors_.ordering.key(loaded[i]) < limit_.key) pending |= 1U << i;
    }
    return limit_.position == Item::last().position ? (1U << kEach) - 1 : pending;
  }

  __device__ unsigned all_below(int64_t own, int64_t end) const {
    const int64_t count = own < end ? ceil_div(end - own, block_threads()) : 0;
    return (1U << std::min<int64_t>(count, kEach)) - 1;
  }

  /// Adds the pending items that pass, and returns whether there was room for all.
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

  /// Follows a barrier.
  __device__ void prune() {
    const int size = items_.size();
    for (int i = items_.counter() + thread_in_block(); i < size; i += block_threads())
      items_[i] = Item::last();
    items_.sort(__ffs(size) - 1);
    limit_ = items_[static_cast<int>(tensors_.k) - 1];
    if (thread_in_block() == 0) items_.counter() = static_cast<int>(tensors_.k);
    __syncthreads();
  }

  const SortedLines<T>& tensors_;
  const T* elements_;
  const Item* candidates_;
  BlockSort<Key> items_;
  Item limit_ = Item::last();
};

template <class T>
__global__ void __launch_bounds__(BlockSort<KeyFor<T>>::kMostThreads)
    select_kernel(const __grid_constant__ SortedLines<T> tensors, const Round<KeyFor<T>> round) {
  for (int64_t task = blockIdx.x; task < tensors.lines.count() * round.parts; task += gridDim.x) {
    const int64_t line = task / round.parts;
    const int64_t begin = task % round.parts * round.part;
    PartSelector<T> selector(tensors, round, line);
    const auto& items = selector.select(begin, std::min(begin + round.part, round.length));
    for (int rank = thread_in_block(); rank < tensors.k; rank += block_threads()) {
      if (round.parts == 1) {
        tensors.write(line, rank, items[rank]);
      } else {
        round.out[task * tensors.k + rank] = items[rank];
      }
    }
  }
}

/// Cuts lines into enough parts to fill the device. Each round leaves a sixteenth or less.
template <class Key>
struct Selection {
  static int threads_for(int64_t k, const CudaDevice& gpu) {
    const int roomy = k <= 1024 ? BlockSort<Key>::threads_for(4 * k, gpu) : 0;
    return roomy > 0 || k > 4096 ? roomy : BlockSort<Key>::threads_for(2 * k, gpu);
  }

  int threads;
  std::array<Round<Key>, 16> rounds{};
  int count = 0;

  Selection(const Ranking& problem, const Device& device, Arena& arena)
      : threads(threads_for(problem.k, gpu_of(device))) {
    const int64_t lines = problem.lines.count();
    const int64_t held = int64_t{threads} * BlockSort<Key>::kEach;
    const int64_t wanted =
        std::max<int64_t>(gpu_of(device).limits().multiprocessors * 1024 / threads / lines, 1);
    Round<Key> round{problem.lines.length, 0, 0, nullptr, nullptr};
    do {
      round.part = std::max<int64_t>(ceil_div(ceil_div(round.length, wanted), held), 8) * held;
      round.parts = ceil_div(round.length, round.part);
      round.out = arena.take<Keyed<Key>>(round.parts > 1 ? lines * round.parts : 0, problem.k);
      rounds[count++] = round;
      round.length = round.parts * problem.k;
      round.in = round.out;
    } while (round.parts > 1);
  }
};

void select_first(const Call<TopK>& call) {
  if (call.problem.is_idle()) return;
  visit_signed(call.problem.dtype, [&]<class T>(T) {
    const auto plan = call.scratch<Selection<KeyFor<T>>>();
    for (const auto& round : std::span(plan.rounds).first(plan.count)) {
      const int64_t blocks = std::min<int64_t>(call.problem.lines.count() * round.parts, 1 << 20);
      launch(gpu_of(call.device), select_kernel<T>,
             BlockSort<KeyFor<T>>::grid(blocks, plan.threads), SortedLines<T>(call), round);
    }
  });
}

const char* unsuited_to_select(const Ranking& problem, const Device& device) {
  const int threads = visit_key(problem.dtype, [&]<class Key>(Key) {
    return Selection<Key>::threads_for(problem.k, gpu_of(device));
  });
  if (threads == 0) return "k is too large for shared memory";
  if (problem.lines.length <= 16 * threads) return "the lines are short enough to sort";
  return too_long_to_rank(problem);
}

/// Splits the flat position of an element into its line and its position there.
struct LineSplitter {
  Divider<uint32_t> inner, length;
  uint32_t lines_across;

  explicit LineSplitter(const Lines& lines)
      : inner(lines.inner),
        length(lines.length),
        lines_across(static_cast<uint32_t>(lines.inner)) {}

  __device__ uint32_t line(uint32_t flat) const {
    const uint32_t across = inner.split(flat);
    length.split(flat);
    return flat * lines_across + across;
  }
  __device__ uint32_t position(uint32_t flat) const {
    inner.split(flat);
    return length.split(flat);
  }
};

__global__ void __launch_bounds__(kThreads)
    line_keys_kernel(const LineSplitter splitter, KeyPairs pairs, int64_t count) {
#pragma unroll 4
  for (int64_t i = thread_in_grid(); i < count; i += grid_threads()) {
    pairs.set_key(i, splitter.line(__ldg(pairs.positions + i)));
  }
}

template <class T>
__global__ void __launch_bounds__(kThreads)
    write_sorted_kernel(const __grid_constant__ SortedLines<T> tensors, const LineSplitter splitter,
                        const KeyPairs pairs, Divider<uint32_t> k, int64_t count) {
  const bool has_keys = tensors.lines.count() == 1;  // Else those of the lines have replaced them.
  for (int64_t first = first_of_thread(); first < count; first += kInFlight * grid_threads()) {
    uint32_t lines[kInFlight];
    uint32_t ranks[kInFlight];
    uint32_t flat[kInFlight];
    KeyFor<T> keys[kInFlight];
    T values[kInFlight];
#pragma unroll
    for (int i = 0; i < kInFlight; ++i) {
      lines[i] = static_cast<uint32_t>(std::min(first + i * kThreads, count - 1));
      ranks[i] = k.split(lines[i]);
      const int64_t place = lines[i] * tensors.lines.length + ranks[i];
      flat[i] = pairs.positions[place];
      keys[i] = has_keys ? Keys<T>::from_radix(pairs.key(place)) : 0;
    }
#pragma unroll
    for (int i = 0; i < kInFlight; ++i) {
      values[i] = has_keys ? tensors.element(0, flat[i], keys[i]) : tensors.src[flat[i]];
    }
#pragma unroll
    for (int i = 0; i < kInFlight; ++i) {
      if (first + i * kThreads < count)
        tensors.write(lines[i], ranks[i], splitter.position(flat[i]), values[i]);
    }
  }
}

int64_t keys_to_sort(const Ranking& problem) {
  return problem.is_idle() ? 0 : problem.lines.count() * problem.lines.length;
}

struct WholeSort : RadixSort {
  WholeSort(const Ranking& problem, const Device& device, Arena& arena)
      : RadixSort(
            keys_to_sort(problem),
            std::max(8 * static_cast<int>(size_of(problem.dtype)), bits_for(problem.lines.count())),
            gpu_of(device), arena) {}
};

/// Sorts all the elements by key and then, stably, by line.
template <class Op>
void radix_sort(const Call<Op>& call) {
  if (call.problem.is_idle()) return;
  const CudaDevice& gpu = gpu_of(call.device);
  const Lines& lines = call.problem.lines;
  const LineSplitter splitter(lines);
  auto sort = call.template scratch<WholeSort>();
  visit_signed(call.problem.dtype, [&]<class T>(T) {
    const SortedLines<T> tensors(call);
    sort_all<T>(gpu, tensors, sort);
    if (lines.count() > 1) {
      const int64_t all = keys_to_sort(call.problem);
      launch(gpu, line_keys_kernel, grid_for(gpu, all, kInFlight * kThreads), splitter,
             sort.pairs(), all);
      sort.run(bits_for(lines.count() - 1));
    }
    const int64_t kept = lines.count() * tensors.k;
    launch(gpu, write_sorted_kernel<T>, grid_for(gpu, kept, kInFlight * kThreads), tensors,
           splitter, sort.pairs(), Divider<uint32_t>(tensors.k), kept);
  });
}

const char* too_many_to_sort(const Ranking& problem) {
  return RadixSort::declines(keys_to_sort(problem));
}

constexpr Packing kSortPacking{.contiguous = {"src", "values", "index"}};

template <class Op>
constexpr Kernel<Op> kBlockSort{"cuda.block_sort", kSortPacking,
                                decline_if<Op, too_long_for_a_block>, nullptr, block_sort<Op>};
template <class Op>
constexpr Kernel<Op> kRadixSort{"cuda.radix_sort", kSortPacking, decline_if<Op, too_many_to_sort>,
                                reserve<WholeSort>, radix_sort<Op>};

}  // namespace
}  // namespace cuda

template <>
KernelTable<Sort> kernel_table<Sort, Backend::cuda>() {
  static constexpr Kernel<Sort> kTable[] = {cuda::kBlockSort<Sort>, cuda::kRadixSort<Sort>};
  return kTable;
}

template <>
KernelTable<TopK> kernel_table<TopK, Backend::cuda>() {
  using namespace cuda;
  static constexpr Kernel<TopK> kTable[] = {
      {"cuda.select", kSortPacking, decline_if<TopK, unsuited_to_select>, reserve_by_key<Selection>,
       select_first},
      kBlockSort<TopK>,
      kRadixSort<TopK>};
  return kTable;
}

}  // namespace tenon::detail
