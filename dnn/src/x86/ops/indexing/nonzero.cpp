#include "common/ops/indexing/nonzero.h"

#include "common/plans/strided.h"
#include "x86/engines/compaction/compaction.h"
#include "x86/simd/writer.h"

// NonZero. engines/compaction/compaction.h lists the non-zero elements of each block as 16-bit
// positions within it, and this file turns those into coordinates. Dividing each position by each
// extent would cost more than all the rest. So only the start of a block is divided, and the
// positions are added to its coordinates with vectors: see Digits.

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

  static constexpr int64_t kBatch = 1024;  ///< The largest `count`.

  /// Calls `emit(axis, base, digits)` for each axis: the element that lies offsets[i] + bias past
  /// `origin` has the coordinate base + digits[i]. It reads up to a whole vector past `count`.
  template <class Emit>
  HWY_INLINE void split(const Dims& origin, const uint16_t* offsets, int64_t bias, int64_t count,
                        const Emit& emit) const {
    alignas(kLine) std::array<uint16_t, kPadded> carries;
    alignas(kLine) std::array<uint16_t, kPadded> digits;
    for (int axis = shape_.size() - 1; axis > pivot_; --axis) {
      if (shape_[axis] > 1) {
        add(origin[axis] + bias, offsets, count, shape_[axis], digits.data(), carries.data());
        offsets = carries.data();
        bias = 0;
      }
      emit(axis, 0, shape_[axis] > 1 ? digits.data() : kZeros.data());
    }
    emit(pivot_, origin[pivot_] + bias, offsets);
    for (int axis = 0; axis < pivot_; ++axis) emit(axis, origin[axis], kZeros.data());
  }

 private:
  static constexpr int64_t kPadded = kBatch + kLanes<uint16_t>;
  static constexpr int64_t kSmall = 1 << 14;
  static constexpr std::array<uint16_t, kPadded> kZeros{};

  /// With 2^s < extent <= 2^(s+1) and m = ceil(2^(16+s) / extent), the product t * m exceeds
  /// t * 2^(16+s) / extent by less than t. For t < 2^15 that cannot reach the next multiple of
  /// 2^(16+s), so the high half, shifted by s, is exactly t / extent.
  static HWY_INLINE void add(int64_t start, const uint16_t* offsets, int64_t count, int64_t extent,
                             uint16_t* digits, uint16_t* carries) {
    const Tag<uint16_t> d;
    const auto n = static_cast<uint32_t>(extent);
    const int shift = 31 - std::countl_zero(n - 1);
    const auto magic = hn::Set(d, static_cast<uint16_t>(((1U << (16 + shift)) + n - 1) / n));
    for (int64_t i = 0; i < count; i += kLanes<uint16_t>) {
      const auto sum = hn::Add(hn::LoadU(d, offsets + i), hn::Set(d, static_cast<uint16_t>(start)));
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
  void write(int64_t origin, const uint16_t* positions, int64_t count) {
    const int64_t room = digits_.room_after(origin);
    const int64_t before = positions[count - 1] < room
                               ? count
                               : std::lower_bound(positions, positions + count, room) - positions;
    write_run(origin, positions, before, 0);
    if (before < count) write_run(origin + room, positions + before, count - before, -room);
  }

 private:
  void write_run(int64_t origin, const uint16_t* positions, int64_t count, int64_t bias) {
    const int rank = shape_.size();
    const int64_t batch = interleaved_ ? Writer::kCapacity / 8 / rank : Digits::kBatch;
    const Dims at = unravel(origin, shape_);
    for (int64_t done = 0; done < count; done += batch) {
      const int64_t n = std::min(batch, count - done);
      digits_.split(at, positions + done, bias, n,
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
    rows_[axis].template generate<Index>(n, [=](int64_t i) {
      return hn::Add(load_widened<Index>(values + i), hn::Set(Tag<Index>(), base));
    });
  }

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
void expand(const Call<NonZero>& call, Compaction::Listing& listing) {
  const TensorND& index = call.out.index;
  if (index.layout.empty() || !listing.next()) return;
  const auto room = [&] { return call.problem.capacity(index) - listing.first_result(); };
  if (room() <= 0) return;
  CoordinateWriter<Index> writer(call, listing.first_result(),
                                 should_stream(index.layout.span_bytes()));
  do {
    writer.write(listing.origin(), listing.positions(), std::min(listing.count(), room()));
  } while (listing.next() && room() > 0);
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
  visit_index(call.param.index_dtype, [&]<class Index>(Index) {
    const auto write = [&](Compaction::Listing& listing) { expand<Index>(call, listing); };
    const int64_t total = mask.run(call, call.in.src, write);
    *call.out.count.as<int64_t>() = total;
    const int64_t capacity = call.problem.capacity(call.out.index);
    if (total < capacity && !call.out.index.layout.empty()) pad<Index>(call, total, capacity);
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
