#include "common/indexing/nonzero.h"

#include "common/strided.h"
#include "x86/indexing/compaction.h"
#include "x86/writer.h"

HWY_BEFORE_NAMESPACE();
namespace tenon::detail::x86::HWY_NAMESPACE {
namespace {

/// Splits positions into coordinates, in 16-bit lanes and with no division per element.
///
/// A position is an offset below 2^13 from an origin whose coordinates are known. Along the small
/// inner axes, adding the offset is schoolbook addition: a digit and a carry, both below 2^15. The
/// first axis that is not small, the pivot, absorbs the last carry. The caller ends a run of
/// positions before the pivot would wrap, so the axes outside it are constant.
class Digits {
 public:
  explicit Digits(const Shape& shape) : shape_(shape), pivot_(shape.size() - 1) {
    while (pivot_ > 0 && shape[pivot_] <= kSmall) --pivot_;
    for (const int64_t extent : shape.from(pivot_)) period_ *= extent;
  }

  /// The distance from a flat position to the next place where the pivot wraps.
  int64_t room_after(int64_t origin) const {
    return pivot_ == 0 ? INT64_MAX : period_ - origin % period_;
  }

  /// Calls `emit(axis, base, digits)` for each axis: element i has the coordinate base + digits[i].
  /// It overwrites `offsets` up to a whole vector past `count`.
  template <class Emit>
  HWY_INLINE void split(const Dims& origin, uint16_t* offsets, int64_t count, uint16_t* digits,
                        const Emit& emit) const {
    for (int axis = shape_.size() - 1; axis > pivot_; --axis) {
      if (shape_[axis] > 1) add(origin[axis], shape_[axis], offsets, digits, count);
      emit(axis, 0, shape_[axis] > 1 ? digits : kZeros.data());
    }
    emit(pivot_, origin[pivot_], offsets);
    for (int axis = 0; axis < pivot_; ++axis) emit(axis, origin[axis], kZeros.data());
  }

  static constexpr int64_t kBatch = 512;  ///< The largest `count`.

 private:
  static constexpr int64_t kSmall = 1 << 14;
  static constexpr std::array<uint16_t, kBatch> kZeros{};

  /// With 2^s < extent <= 2^(s+1) and m = ceil(2^(16+s) / extent), the product t * m exceeds
  /// t * 2^(16+s) / extent by less than t. For t < 2^15 that cannot reach the next multiple of
  /// 2^(16+s), so the high half, shifted by s, is exactly t / extent.
  static HWY_INLINE void add(int64_t start, int64_t extent, uint16_t* carries, uint16_t* digits,
                             int64_t count) {
    const Tag<uint16_t> d;
    const auto n = static_cast<uint32_t>(extent);
    const int shift = 31 - std::countl_zero(n - 1);
    const auto magic = hn::Set(d, static_cast<uint16_t>(((1U << (16 + shift)) + n - 1) / n));
    for (int64_t i = 0; i < count; i += kLanes<uint16_t>) {
      const auto sum = hn::Add(hn::LoadU(d, carries + i), hn::Set(d, static_cast<uint16_t>(start)));
      const auto carry = hn::ShiftRightSame(hn::MulHigh(sum, magic), shift);
      hn::StoreU(carry, d, carries + i);
      hn::StoreU(hn::Sub(sum, hn::Mul(carry, hn::Set(d, static_cast<uint16_t>(n)))), d, digits + i);
    }
  }

  const Shape& shape_;
  int pivot_;
  int64_t period_ = 1;
};

/// Writes the coordinates of consecutive results, from result `first` on.
template <class Index>
class CoordinateWriter {
 public:
  CoordinateWriter(const Call<NonZero>& call, int64_t first, bool stream)
      : shape_(call.in.src.layout.shape()),
        digits_(shape_),
        interleaved_(call.problem.by_element && shape_.size() > 1) {
    Index* const index = call.out.index.as<Index>();
    const int64_t capacity = call.problem.capacity(call.out.index);
    if (interleaved_) rows_[0].open(index + first * shape_.size(), stream);
    for (int axis = 0; axis < shape_.size() && !interleaved_; ++axis) {
      rows_[axis].open(index + axis * capacity + first, stream);
    }
  }

  /// Writes the elements at origin + positions[i].
  void write(int64_t origin, uint16_t* positions, int64_t count) {
    const int64_t room = digits_.room_after(origin);
    const int64_t before = positions[count - 1] < room
                               ? count
                               : std::lower_bound(positions, positions + count, room) - positions;
    write_run(origin, positions, before, 0);
    if (before < count) write_run(origin + room, positions + before, count - before, room);
  }

 private:
  void write_run(int64_t origin, const uint16_t* positions, int64_t count, int64_t rebase) {
    const Tag<uint16_t> d;
    const int rank = shape_.size();
    const int64_t batch = interleaved_ ? Digits::kBatch / rank : Digits::kBatch;
    const Dims at = unravel(origin, shape_);
    alignas(kLine) std::array<uint16_t, Digits::kBatch> offsets;
    alignas(kLine) std::array<uint16_t, Digits::kBatch> digits;
    for (int64_t done = 0; done < count; done += batch) {
      const int64_t n = std::min(batch, count - done);
      for (int64_t i = 0; i < n; i += kLanes<uint16_t>) {
        const auto shift = hn::Set(d, static_cast<uint16_t>(rebase));
        hn::Store(hn::Sub(hn::LoadU(d, positions + done + i), shift), d, offsets.data() + i);
      }
      digits_.split(at, offsets.data(), n, digits.data(),
                    [&](int axis, int64_t base, const uint16_t* values) {
                      put(axis, static_cast<Index>(base), values, n);
                    });
      if (interleaved_) rows_[0].commit(n * rank * int64_t{sizeof(Index)});
    }
  }

  HWY_INLINE void put(int axis, Index base, const uint16_t* values, int64_t n) {
    if (interleaved_) {
      const int64_t rank = shape_.size();
      Index* const out = rows_[0].template next<Index>() + axis;
#pragma GCC unroll 4
      for (int64_t i = 0; i < n; ++i) out[i * rank] = base + values[i];
      return;
    }
    const Tag<Index> d;
    Index* const out = rows_[axis].template next<Index>();
    for (int64_t i = 0; i < n; i += kLanes<Index>) {
      hn::StoreU(hn::Add(load_widened<Index>(values + i), hn::Set(d, base)), d, out + i);
    }
    rows_[axis].commit(n * int64_t{sizeof(Index)});
  }

  static_assert(Digits::kBatch * sizeof(Index) <= Writer::kCapacity);

  const Shape& shape_;
  Digits digits_;
  bool interleaved_;
  std::array<Writer, kMaxRank> rows_;
};

struct Scratch : Compaction {
  Scratch(const Problem<NonZero>& problem, const Device& /*device*/, Arena& arena)
      : Compaction(problem.size, arena) {}
};

template <class Index>
void expand(const Call<NonZero>& call, const Compaction& mask, int64_t written) {
  const int64_t bytes = written * call.in.src.layout.rank() * int64_t{sizeof(Index)};
  // Size tasks by their average traffic: a block's share of the output, and its mask.
  const int64_t chunk = 1 + 2 * kTaskBytes / (bytes / mask.blocks() + Compaction::kBlock / 8);
  parallel_for(call.device, mask.blocks(), chunk, [&](int64_t begin, int64_t end) {
    if (mask.start(begin) >= written) return;
    CoordinateWriter<Index> writer(call, mask.start(begin), should_stream(bytes));
    Compaction::Positions positions;
    for (int64_t block = begin; block < end && mask.start(block) < written; ++block) {
      const int64_t count = std::min(mask.list(block, positions), written - mask.start(block));
      if (count > 0) writer.write(block * Compaction::kBlock, positions.data(), count);
    }
  });
}

template <class Index>
void pad(const Call<NonZero>& call, int64_t written, int64_t capacity) {
  Index* const index = call.out.index.as<Index>();
  const auto fill = static_cast<Index>(call.param.fill_value);
  const int64_t rank = call.in.src.layout.rank();
  if (call.problem.by_element) {
    return parallel_fill(call.device, index + written * rank, (capacity - written) * rank, fill);
  }
  for (int64_t axis = 0; axis < rank; ++axis) {
    parallel_fill(call.device, index + axis * capacity + written, capacity - written, fill);
  }
}

void nonzero(const Call<NonZero>& call) {
  const auto mask = call.scratch<Scratch>();
  const int64_t total = mask.mark(call.device, call.in.src);
  call.size_outputs([&] { return total; });
  *call.out.count.as<int64_t>() = total;
  if (call.out.index.layout.empty()) return;

  const int64_t capacity = call.problem.capacity(call.out.index);
  const int64_t written = std::min(total, capacity);
  visit_index(call.param.index_dtype, [&]<class Index>(Index) {
    if (written > 0) expand<Index>(call, mask, written);
    if (written < capacity) pad<Index>(call, written, capacity);
  });
}

}  // namespace
}  // namespace tenon::detail::x86::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

namespace tenon::detail {

template <>
KernelTable<NonZero> kernel_table<NonZero, Backend::x86, x86::simd::kIsa>() {
  static constexpr Kernel<NonZero> kTable[] = {{.name = "x86.bitmask",
                                                .packing = {.contiguous = {"src", "index"}},
                                                .workspace = reserve<x86::simd::Scratch>,
                                                .run = x86::simd::nonzero}};
  return kTable;
}

}  // namespace tenon::detail
