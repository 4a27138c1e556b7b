#include "common/ops/selection/sort.h"
#include "cuda/device/addresses.cuh"
#include "cuda/ops/selection/select.cuh"

// Sort, and TopK where select.cuh does not suit. Both sort whole lines, the elements along the
// chosen axis, and write the first k of each.
//
// Lines that fit in shared memory are sorted there, several to a block if they are short, in one
// launch. Longer ones go through the device-wide radix sort, all together: first by key, and then
// by the number of their line. The second sort is stable, so it gathers each line without
// disturbing its order. Two sorts therefore serve any number of lines.

namespace tenon::detail {
namespace cuda {
namespace {

/// The items of a line that fits a block.
template <class T>
using ItemFor = std::conditional_t<sizeof(T) <= 2, ShortKeyed, Keyed<KeyFor<T>>>;

/// A block sorts as many whole lines as it holds, each padded to 2^bits. The threads of a line take
/// its elements in turn.
template <class T>
__global__ void __launch_bounds__(kMostSortingThreads, sizeof(T) <= 2 ? 2 : 1)
    block_sort_kernel(const __grid_constant__ SortedLines<T> tensors, int bits,
                      Divider<uint32_t> k) {
  using Item = ItemFor<T>;
  constexpr int kEach = BlockSort<Item>::kEach;
  const BlockSort<Item> items;
  const Lines& lines = tensors.lines;
  const int together = items.size() >> bits;
  const int team = (1 << bits) / kEach;
  const int member = thread_in_block() & (team - 1);
  const int own_line = thread_in_block() * kEach >> bits;
  const int64_t first = int64_t{blockIdx.x} * together;
  const int count = static_cast<int>(std::min<int64_t>(together, lines.count() - first));
  const int length = own_line < count ? static_cast<int>(lines.length) : 0;
  const T* const elements = tensors.line(first + std::min(own_line, count - 1));
  const int own_count = (length - member + team - 1) >> (bits - 4);
  T loaded[kEach] = {};
  for_each_strided<kEach>(elements, member * lines.inner, team * lines.inner, own_count,
                          [&](int i, T element) { loaded[i] = element; });
  Item own[kEach];
#pragma unroll
  for (int i = 0; i < kEach; ++i) {
    const int position = member + i * team;
    const Item item(
        Keyed<KeyFor<T>>{static_cast<uint32_t>(position), tensors.ordering.key(loaded[i])});
    own[i] = BlockSort<Item>::pick(i < own_count, item, Item::last());
  }
  items.sort(own, 1 << bits);

  const int kept = count * static_cast<int>(tensors.k);
  const auto write_all = [&](const auto& offset_of) {
#pragma unroll 1
    for (int i = thread_in_block(); i < kept; i += block_threads()) {
      auto line = static_cast<uint32_t>(i);
      const uint32_t rank = k.split(line);
      const Keyed<KeyFor<T>> item = items[(line << bits) + rank];
      const auto position = static_cast<int64_t>(item.position);
      tensors.write_at(offset_of(i, line, rank), position,
                       tensors.element(first + line, position, item.key));
    }
  };
  if (lines.inner == 1)
    return write_all([&](int i, uint32_t, uint32_t) { return first * tensors.k + i; });
  write_all([&](int, uint32_t line, uint32_t rank) { return tensors.offset(first + line, rank); });
}

int padded_bits(const Lines& lines) { return std::max(bits_for(lines.length - 1), 4); }

template <class Op>
void block_sort(const Call<Op>& call) {
  if (call.problem.is_idle()) return;
  const CudaDevice& gpu = gpu_of(call.device);
  const Lines& lines = call.problem.lines;
  visit_signed(call.problem.dtype, [&]<class T>(T) {
    using Sorter = BlockSort<ItemFor<T>>;
    const int bits = padded_bits(lines);
    const int threads = Sorter::threads_for(lines.length, gpu);
    const int64_t blocks = ceil_div(lines.count(), threads * Sorter::kEach >> bits);
    launch(gpu, block_sort_kernel<T>, Sorter::grid(blocks, threads), SortedLines<T>(call), bits,
           Divider<uint32_t>(call.problem.k));
  });
}

const char* too_long_for_a_block(const Ranking& problem, const Device& device) {
  const int threads = visit_signed(problem.dtype, [&]<class T>(T) {
    return BlockSort<ItemFor<T>>::threads_for(problem.lines.length, gpu_of(device));
  });
  if (problem.is_idle()) return nullptr;
  if (threads == 0) return "a line does not fit shared memory";
  const int together = threads * 16 >> padded_bits(problem.lines);
  return fits_32_bits(ceil_div(problem.lines.count(), together)) ? nullptr
                                                                 : "there are too many lines";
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

constexpr Packing<Sort, TopK> kSortPacking{.contiguous = {"src", "values", "index"}};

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
      {"cuda.select", kSortPacking, decline_if<TopK, unsuited_to_select>, reserve_by_key<BestKeys>,
       select_first},
      kBlockSort<TopK>,
      kRadixSort<TopK>};
  return kTable;
}

}  // namespace tenon::detail
