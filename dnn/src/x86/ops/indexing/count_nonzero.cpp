#include "common/ops/indexing/count_nonzero.h"

#include <atomic>

#include "x86/simd/writer.h"
#include "x86/simd/zero_test.h"

// CountNonZero along any axes. Folding describes the axes: the lanes are neighbouring outputs, and
// the terms are the elements that one output counts.
//
// If the contiguous axis is counted along, elements are compared into masks of 64 bits, whose set
// bits are counted. If it is kept, each vector lane follows one output. A true comparison is -1 in
// its lane, so subtracting it counts a zero. Those counters are as narrow as the elements, so that
// nothing is widened in the inner loop, and they are emptied before they can overflow.

HWY_BEFORE_NAMESPACE();
namespace tenon::detail::x86::HWY_NAMESPACE {
namespace {

constexpr int64_t kTile = 4096;  // The most counts that a task accumulates, on its stack.

/// counts[r] += the non-zeros among the first `length` elements of each of kRows rows.
template <int64_t kRows, class T>
HWY_INLINE void count_together(const ZeroTest<T> test, const T* src, int64_t length, int64_t pitch,
                               int64_t* HWY_RESTRICT counts) {
  int64_t i = 0;
  for (; i + 64 <= length; i += 64) {
    for (int64_t r = 0; r < kRows; ++r) counts[r] += std::popcount(test.word(src + r * pitch + i));
  }
  for (int64_t r = 0; r < kRows && i < length; ++r) {
    counts[r] += std::popcount(test.partial_word(src + r * pitch + i, length - i));
  }
}

template <class T>
void count_long_rows(const ZeroTest<T> test, const T* src, int64_t rows, int64_t length,
                     int64_t pitch, int64_t* HWY_RESTRICT counts) {
  // The streams are distant rows, and then the parts of each row that is left over.
  const int64_t share = rows / kStreams;
  for (int64_t r = 0; r < share; ++r) {
    std::array<int64_t, kStreams> sums{};
    count_together<kStreams>(test, src + r * pitch, length, share * pitch, sums.data());
    for (int64_t k = 0; k < kStreams; ++k) counts[r + k * share] += sums[k];
  }
  const int64_t part = length / (64 * kStreams) * 64;
  for (int64_t r = kStreams * share; r < rows; ++r) {
    std::array<int64_t, kStreams> sums{};
    count_together<kStreams>(test, src + r * pitch, part, part, sums.data());
    count_together<1>(test, src + r * pitch + kStreams * part, length - kStreams * part, 0,
                      sums.data());
    for (const int64_t sum : sums) counts[r] += sum;
  }
}

/// counts[r] += the non-zeros among the first `length` elements of row r.
template <class T>
void count_rows(const ZeroTest<T> test, const T* src, int64_t rows, int64_t length, int64_t pitch,
                int64_t* HWY_RESTRICT counts) {
  constexpr int64_t kShort = 57;  // What an unaligned 64-bit load of a bit mask always covers.
  if (length > kShort || pitch != length) {
    return count_long_rows(test, src, rows, length, pitch, counts);
  }
  // Short rows would waste the vectors. Mark many at once, and count each one's bits.
  constexpr int64_t kBatch = 256;
  std::array<uint64_t, kBatch * kShort / 64 + 2> words;
  const auto* bytes = reinterpret_cast<const uint8_t*>(words.data());
  const uint64_t row_bits = (uint64_t{1} << length) - 1;
  for (int64_t first = 0; first < rows; first += kBatch) {
    const int64_t batch = std::min(kBatch, rows - first);
    test.mark(src + first * length, batch * length, words.data());
    for (uint64_t r = 0, bit = 0; r < static_cast<uint64_t>(batch); ++r, bit += length) {
      uint64_t bits = 0;
      std::memcpy(&bits, bytes + bit / 8, sizeof(bits));
      counts[first + r] += std::popcount(bits >> bit % 8 & row_bits);
    }
  }
}

/// zeros[c] += the zeros in column c of kRows rows. A true lane of a comparison is -1.
template <int kRows, class T>
HWY_INLINE void add_zeros(const ZeroTest<T> test, const T* src, int64_t width, int64_t pitch,
                          T* HWY_RESTRICT zeros) {
  const Tag<T> d;
  int64_t c = 0;
  for (; c + kLanes<T> <= width; c += kLanes<T>) {
    auto sum = hn::LoadU(d, zeros + c);
    for (int r = 0; r < kRows; ++r) {
      sum = hn::Sub(sum, hn::VecFromMask(d, test.zeros(src + r * pitch + c)));
    }
    hn::StoreU(sum, d, zeros + c);
  }
  for (; c < width; ++c) {
    for (int r = 0; r < kRows; ++r) zeros[c] += test.is_nonzero(src[r * pitch + c]) ? 0 : 1;
  }
}

/// counts[c % period] += the non-zeros in column c.
template <class T>
void count_wide_columns(const ZeroTest<T> test, const T* src, int64_t rows, int64_t width,
                        int64_t pitch, int64_t period, int64_t* HWY_RESTRICT counts) {
  // The counters are as narrow as the elements, and are emptied before they can overflow.
  constexpr int64_t kBatch = sizeof(T) == 1 ? 252 : 65532;
  std::array<T, kTile> zeros;
  for (int64_t first = 0; first < rows; first += kBatch) {
    const int64_t last = std::min(first + kBatch, rows);
    std::fill_n(zeros.begin(), width, T{0});
    const int64_t share = (last - first) / kStreams;
    for (int64_t r = first; r < first + share; ++r) {
      add_zeros<kStreams>(test, src + r * pitch, width, share * pitch, zeros.data());
    }
    for (int64_t r = first + kStreams * share; r < last; ++r) {
      add_zeros<1>(test, src + r * pitch, width, 0, zeros.data());
    }
    for (int64_t fold = 0; fold < width; fold += period) {
      for (int64_t c = 0; c < period; ++c) counts[c] += last - first - zeros[fold + c];
    }
  }
}

template <class T>
void count_columns(const ZeroTest<T> test, const T* src, int64_t rows, int64_t width, int64_t pitch,
                   int64_t* counts) {
  // Narrow rows would waste the vectors. Join as many as there are lanes, which leaves no tail.
  if (pitch == width && width * kLanes<T> <= kTile && rows >= 4 * kLanes<T>) {
    const int64_t joined = rows / kLanes<T>;
    count_wide_columns(test, src, joined, width * kLanes<T>, width * kLanes<T>, width, counts);
    src += joined * kLanes<T> * width;
    rows %= kLanes<T>;
  }
  count_wide_columns(test, src, rows, width, pitch, width, counts);
}

/// A task counts one tile of lanes over one part of the terms. The terms are parted only when
/// there are too few tiles for the threads; integer sums do not mind the order.
struct Tasks {
  int64_t tile, tiles, part, parts;

  Tasks(const Problem<CountNonZero>& problem, int64_t element_size, int threads) {
    const int64_t elements = kTaskBytes / element_size;
    const int64_t wanted = problem.along_rows ? elements / problem.steps.extent : kTile;
    tile = std::clamp<int64_t>(wanted, 1, std::min(kTile, problem.lanes.extent));
    tiles = ceil_div(problem.lanes.extent, tile);
    const int64_t most = threads == 1 ? 1 : ceil_div(8 * threads, tiles * problem.kept.src.size);
    part = std::max(ceil_div(problem.terms(), most), ceil_div(4 * elements, tile));
    parts = ceil_div(problem.terms(), part);
  }
};

template <class T>
void count_tile(const Problem<CountNonZero>& problem, const ZeroTest<T> test, const T* src,
                int64_t lanes, int64_t first_term, int64_t terms, int64_t* counts) {
  const auto& steps = problem.steps;
  Cursor outer(problem.reduced, first_term / steps.extent);
  for (int64_t step = first_term % steps.extent; terms > 0; step = 0, outer.advance()) {
    const int64_t n = std::min(terms, steps.extent - step);
    const T* from = src + outer.offset() + step * steps.src_stride;
    if (problem.along_rows) {
      count_rows(test, from, lanes, n, problem.lanes.src_stride, counts);
    } else {
      count_columns(test, from, n, lanes, steps.src_stride, counts);
    }
    terms -= n;
  }
}

template <class T>
void count(const Call<CountNonZero>& call) {
  const Problem<CountNonZero>& problem = call.problem;
  const ZeroTest<T> test(call.in.src.layout.dtype());
  const Tasks tasks(problem, sizeof(T), call.device.info.threads);
  int64_t* const dst = call.out.dst.as<int64_t>();
  if (tasks.parts > 1) parallel_fill<int64_t>(call.device, dst, call.out.dst.layout.numel(), 0);

  const int64_t count = problem.kept.src.size * tasks.tiles * tasks.parts;
  const int64_t task_size = tasks.tile * std::min(tasks.part, problem.terms());
  const int64_t chunk = ceil_div(kTaskBytes / sizeof(T), task_size);
  parallel_for(call.device, count, chunk, [&](int64_t begin, int64_t end) {
    std::array<int64_t, kTile> counts;
    for (int64_t task = begin; task < end; ++task) {
      const int64_t term = task % tasks.parts * tasks.part;
      const int64_t lane = task / tasks.parts % tasks.tiles * tasks.tile;
      const int64_t outer = task / tasks.parts / tasks.tiles;
      const int64_t lanes = std::min(tasks.tile, problem.lanes.extent - lane);
      const T* src = call.in.src.as<T>() + problem.kept.src.offset_at(outer);
      std::fill_n(counts.begin(), lanes, 0);
      count_tile(problem, test, src + lane * problem.lanes.src_stride, lanes, term,
                 std::min(tasks.part, problem.terms() - term), counts.data());

      const int64_t stride = problem.lanes.dst_stride;
      int64_t* const out = dst + problem.kept.dst.offset_at(outer) + lane * stride;
      if (tasks.parts == 1) {
        for (int64_t i = 0; i < lanes; ++i) out[i * stride] = counts[i];
      } else {
        for (int64_t i = 0; i < lanes; ++i) std::atomic_ref(out[i * stride]) += counts[i];
      }
    }
  });
}

void count_nonzero(const Call<CountNonZero>& call) {
  const TensorND& dst = call.out.dst;
  if (call.in.src.layout.empty()) {
    return parallel_fill<int64_t>(call.device, dst.as<int64_t>(), dst.layout.numel(), 0);
  }
  visit_size(call.in.src.layout.element_size(), [&]<class T>(T) { count<T>(call); });
}

}  // namespace
}  // namespace tenon::detail::x86::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

namespace tenon::detail {

template <>
KernelTable<CountNonZero> kernel_table<CountNonZero, Backend::x86, x86::simd::kIsa>() {
  static constexpr Kernel<CountNonZero> kTable[] = {
      {.name = "x86.count", .packing = {.dense = {"src", "dst"}}, .run = x86::simd::count_nonzero}};
  return kTable;
}

}  // namespace tenon::detail
