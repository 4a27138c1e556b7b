#include "common/ops/random/permutation.h"

#include "common/ops/random/random.h"
#include "x86/simd/casts.h"
#include "x86/simd/philox.h"

// Permutation. Each element goes through the Feistel network alone, in a lane of its own, so
// threads share nothing and dst is written once, in order. A shuffle would miss the cache at every
// element. The few numbers that end past the size walk on in scalar code.

HWY_BEFORE_NAMESPACE();
namespace tenon::detail::x86::HWY_NAMESPACE {
namespace {

using CellLanes = Lanes<uint32_t>;

/// The numbers that go through the network together. Their chains of multiplications overlap.
constexpr int kCellVectors = kIsa == Isa::avx512 ? 8 : 4;
constexpr int64_t kCellsAtOnce = kCellVectors * kLanes<uint32_t>;
constexpr int64_t kCellBlock = 512;

HWY_INLINE CellLanes feistel_hash(CellLanes x, uint32_t key) {
  x = CellLanes(hn::Xor(x.v, CellLanes(key).v)) * Feistel::kMultiplier0;
  return CellLanes(hn::Xor(x.v, hn::ShiftRight<15>(x.v))) * Feistel::kMultiplier1;
}

HWY_INLINE CellLanes high_halves_of_products(CellLanes x, CellLanes factor) {
  const auto odd_down = [](auto pairs) {
    return hn::BitCast(Tag<uint32_t>(), hn::ShiftRight<32>(hn::BitCast(Tag<uint64_t>(), pairs)));
  };
  return hn::OddEven(hn::BitCast(Tag<uint32_t>(), hn::MulEven(odd_down(x.v), factor.v)),
                     odd_down(hn::MulEven(x.v, factor.v)));
}

/// One pass through the network for kCellsAtOnce numbers from `first` on.
HWY_INLINE void encipher(const Feistel& feistel, const uint32_t* keys, int64_t first,
                         int64_t* numbers) {
  const int bits = feistel.column_bits;
  const CellLanes last_column = (1U << bits) - 1;
  std::array<CellLanes, kCellVectors> rows;
  std::array<CellLanes, kCellVectors> columns;
  for (int k = 0; k < kCellVectors; ++k) {
    const auto start = static_cast<uint32_t>(first % (int64_t{1} << bits) + k * kLanes<uint32_t>);
    const auto place = hn::Add(hn::Iota(Tag<uint32_t>(), 0), CellLanes(start).v);
    rows[k] = CellLanes(hn::ShiftRightSame(place, bits)) + static_cast<uint32_t>(first >> bits);
    columns[k] = hn::And(place, last_column.v);
  }
  for (int round = 0; round < feistel.rounds; ++round) {
    for (int k = 0; k < kCellVectors; ++k) {
      const auto move = hn::ShiftRightSame(feistel_hash(rows[k], keys[2 * round]).v, 32 - bits);
      columns[k] = hn::And((columns[k] + move).v, last_column.v);
    }
    for (int k = 0; k < kCellVectors; ++k) {
      const CellLanes hash = feistel_hash(columns[k], keys[2 * round + 1]);
      const CellLanes row = rows[k] + high_halves_of_products(hash, feistel.rows);
      rows[k] = at_most(row, row - feistel.rows);
    }
  }
  for (int k = 0; k < kCellVectors; ++k) {
    const auto put = [&](int64_t i, auto row, auto column) {
      const Tag<uint64_t> d;
      const auto number =
          hn::Or(hn::ShiftLeftSame(hn::PromoteTo(d, row), bits), hn::PromoteTo(d, column));
      store(numbers, Whole{k * kLanes<uint32_t> + i}, Lanes<uint64_t>(number).as<int64_t>());
    };
    const hn::Half<Tag<uint32_t>> half;
    put(0, hn::LowerHalf(half, rows[k].v), hn::LowerHalf(half, columns[k].v));
    put(kLanes<int64_t>, hn::UpperHalf(half, rows[k].v), hn::UpperHalf(half, columns[k].v));
  }
}

HWY_FLATTEN void permute_block(const Feistel feistel, const uint32_t* keys, int64_t first,
                               int64_t count, int64_t* numbers) {
  for (int64_t done = 0; done < count; done += kCellsAtOnce)
    encipher(feistel, keys, first + done, numbers + done);
  for (Whole at{0}; at.i < count; at.i += kLanes<int64_t>) {
    if (HWY_LIKELY((load(numbers, at) < feistel.size).all())) continue;
    for (int64_t i = at.i; i < std::min(at.i + kLanes<int64_t>, count); ++i) {
      if (numbers[i] >= feistel.size) numbers[i] = feistel(numbers[i], keys);
    }
  }
}

void shuffle_few(const VectorPhilox& philox, int size, const Run& dst) {
  alignas(kLine) std::array<uint64_t, kMostShuffled> draws;
  std::array<int32_t, kMostShuffled> numbers;
  philox.generate(0, 2 * size, draws.data());
  for (int i = 0; i < size; ++i) {
    numbers[i] = i;
    std::swap(numbers[i], numbers[swap_partner(i, draws[i])]);
  }
  store_run(numbers.data(), size, dst, /*stream=*/false);
}

void permutation(const Call<Permutation>& call) {
  constexpr int64_t kCostInBytes = 24;
  const VectorPhilox philox(philox_of(call).open());
  const int64_t size = call.param.size;
  const Run dst = run_of(call.out.dst);
  if (size <= kMostShuffled) return shuffle_few(philox, static_cast<int>(size), dst);

  alignas(kLine) std::array<uint32_t, Feistel::kMostKeys + VectorPhilox::kWordsAtOnce> keys;
  philox.generate(0, Feistel::kMostKeys, keys.data());
  const bool stream = should_stream(call.out.dst);
  const int64_t chunk = even_chunk(call.device, size, kCostInBytes, kCellBlock);
  parallel_for(call.device, size, chunk, [&](int64_t begin, int64_t end) {
    alignas(kLine) std::array<int64_t, kCellBlock> numbers;
    for (int64_t first = begin; first < end; first += kCellBlock) {
      const int64_t count = std::min(kCellBlock, end - first);
      permute_block(call.problem.feistel, keys.data(), first, count, numbers.data());
      store_run(numbers.data(), count, dst.at(first), stream);
    }
    hwy::FlushStream();
  });
}

}  // namespace
}  // namespace tenon::detail::x86::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

namespace tenon::detail {

template <>
KernelTable<Permutation> kernel_table<Permutation, Backend::x86, x86::simd::kIsa>() {
  static constexpr Kernel<Permutation> kTable[] = {
      {.name = "x86.feistel", .packing = kPermutationPacking, .run = x86::simd::permutation}};
  return kTable;
}

}  // namespace tenon::detail
