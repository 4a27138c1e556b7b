#include "common/ops/selection/cumsum.h"

#include <atomic>
#include <thread>

#include "x86/simd/lanes.h"
#include "x86/simd/writer.h"

// Cumsum. A running sum does little arithmetic, so the aim is to read and write memory once, on all
// threads. How the work is cut depends on the lines, which are the elements along the axis.
//
// - Lines that lie side by side, as the columns of a matrix do, have one in each vector lane. A
//   task takes a strip of columns, and adds each row to a row of running sums.
// - If there are many contiguous lines, a task takes whole ones. Within a vector, adding a copy
//   that is shifted by one lane, and then by two, gives the running sums. Only one addition for
//   each vector, that of the carry, waits for the vector before.
// - A few long lines are cut into blocks that fit a core's cache. A block needs the total of all
//   those before it. So a thread first totals its own block, waits for the carry, and passes the
//   new carry on at once. Only then does it write the running sums, reading the block from its
//   cache.
//
// Floats are summed in pieces, as Total explains.

HWY_BEFORE_NAMESPACE();
namespace tenon::detail::x86::HWY_NAMESPACE {
namespace {

/// The most additions that follow one another within a piece.
constexpr int64_t kStepsInPiece = 32;

template <class D>
HWY_INLINE void store_or_stream(bool stream, hn::Vec<D> v, D d, hn::TFromD<D>* dst) {
  stream ? hn::Stream(v, d, dst) : hn::StoreU(v, d, dst);
}

/// Writes base + the running sums of `count` values, and returns their total. It takes 16 bytes at
/// a time: wider vectors would pay for moves between their halves, and memory is the limit anyway.
template <bool kReverse, class Sum>
HWY_INLINE Sum scan_run(const Sum* in, Sum* out, int64_t count, Sum base, bool exclusive,
                        bool stream) {
  const hn::Full128<Sum> d;
  constexpr int64_t kStep = 16 / sizeof(Sum);
  stream = stream && address_of(kReverse ? out + count : out) % 16 == 0;
  const auto bases = hn::Set(d, base);
  auto carry = hn::Zero(d);
  int64_t done = 0;
  for (; done + kStep <= count; done += kStep) {
    const int64_t at = kReverse ? count - done - kStep : done;
    prefetch(in + at, kReverse ? -2048 : 2048);
    auto sums = hn::LoadU(d, in + at);
    if constexpr (kReverse) sums = hn::Reverse(d, sums);
    sums = hn::Add(sums, hn::ShiftLeftLanes<1>(d, sums));
    if constexpr (kStep == 4) sums = hn::Add(sums, hn::ShiftLeftLanes<2>(d, sums));
    auto result = hn::Add(hn::Add(exclusive ? hn::ShiftLeftLanes<1>(d, sums) : sums, carry), bases);
    if constexpr (kReverse) result = hn::Reverse(d, result);
    store_or_stream(stream, result, d, out + at);
    carry = hn::Add(carry, hn::Broadcast<kStep - 1>(sums));
  }
  Sum total = hn::GetLane(carry);
  for (; done < count; ++done) {
    const int64_t at = kReverse ? count - done - 1 : done;
    const Sum before = std::exchange(total, total + in[at]);
    out[at] = (exclusive ? before : total) + base;
  }
  return total;
}

/// The running sums of up to kWidest lines that lie side by side.
template <class Sum>
class ColumnScan {
 public:
  static constexpr int64_t kWidest = 2048;

  HWY_INLINE void start(int64_t width) {
    width_ = width;
    rows_ = 0;
    std::fill_n(sums_.begin(), width, 0);
    if constexpr (!kHasPieces) return;
    std::fill_n(bases_.begin(), width, 0);
    std::fill_n(totals_.begin(), width, 0);
  }

  /// Adds a row to the sums of its columns, and writes them.
  HWY_INLINE void add(const Sum* in, Sum* out, bool exclusive, bool stream, int64_t bytes_ahead) {
    const hn::Full128<Sum> d;
    constexpr int64_t kStep = 16 / sizeof(Sum);
    const int64_t width = width_;
    stream = stream && width >= 256 && address_of(out) % 16 == 0;
    int64_t i = 0;
    for (; i + kStep <= width; i += kStep) {
      prefetch(in + i, bytes_ahead);
      const auto before = hn::LoadU(d, &sums_[i]);
      const auto after = hn::Add(before, hn::LoadU(d, in + i));
      hn::StoreU(after, d, &sums_[i]);
      auto result = exclusive ? before : after;
      if constexpr (kHasPieces) result = hn::Add(result, hn::LoadU(d, &bases_[i]));
      store_or_stream(stream, result, d, out + i);
    }
    for (; i < width; ++i) {
      const Sum before = std::exchange(sums_[i], sums_[i] + in[i]);
      out[i] = (exclusive ? before : sums_[i]) + (kHasPieces ? bases_[i] : 0);
    }
    if (kHasPieces && ++rows_ % kStepsInPiece == 0) end_piece();
  }

 private:
  static constexpr bool kHasPieces = std::is_floating_point_v<Sum>;

  void end_piece() {
    for (int64_t i = 0; i < width_; ++i)
      bases_[i] = static_cast<Sum>(totals_[i] += std::exchange(sums_[i], 0));
  }

  // The sums within the piece, and those of all the pieces before it, rounded and in full.
  std::array<Sum, kWidest> sums_, bases_;
  std::array<Total<Sum>, kWidest> totals_;
  int64_t width_ = 0, rows_ = 0;
};

template <class Sum>
Total<Sum> total_of(const Sum* in, int64_t count) {
  const int64_t share = count / kStreams / kLanes<Sum> * kLanes<Sum>;
  Total<Sum> total = 0;
  for (int64_t i = 0; i < share;) {
    std::array<Lanes<Sum>, kStreams> sums{};
    for (const int64_t end = std::min(share, i + kStepsInPiece * kLanes<Sum>); i < end;
         i += kLanes<Sum>) {
      for (int64_t s = 0; s < kStreams; ++s)
        sums[s] = sums[s] + hn::LoadU(Tag<Sum>(), in + s * share + i);
    }
    total += sum_of_lanes((sums[0] + sums[1]) + (sums[2] + sums[3]));
  }
  for (int64_t i = kStreams * share; i < count; ++i) total += in[i];
  return total;
}

/// Runs one call, with sums of type Sum. A tensor whose elements are of another size is converted
/// through a buffer, a tile of up to kTile elements at a time.
template <class Sum>
class Scanner {
 public:
  explicit Scanner(const Call<Cumsum>& call)
      : call_(call),
        lines_(call.problem.lines),
        reverse_(call.param.reverse),
        exclusive_(call.param.exclusive),
        reads_directly_(call.in.src.layout.element_size() == sizeof(Sum)),
        writes_directly_(call.out.dst.layout.element_size() == sizeof(Sum)),
        stream_(writes_directly_ && call.out.dst.data != call.in.src.data &&
                should_stream(call.out.dst.layout.span_bytes())) {}

  void run() const {
    if (lines_.inner > 1) return scan_columns();
    if (lines_.length > kBlock && lines_.outer < 64) return scan_few_lines();
    const int64_t chunk = even_chunk(call_.device, lines_.outer, lines_.length * 16);
    in_parallel(lines_.outer, chunk, [&](int64_t begin, int64_t end) {
      if (lines_.length < 256) return scan_short_lines(begin, end);
      for (int64_t line = begin; line < end; ++line) scan(line * lines_.length, lines_.length, 0);
    });
  }

 private:
  static constexpr int64_t kTile = ColumnScan<Sum>::kWidest;
  static constexpr int64_t kBlock = kTaskBytes / 2 / sizeof(Sum);  // It stays in a core's cache.
  using Buffer = std::array<Sum, kTile>;

  void in_parallel(int64_t size, int64_t chunk, FunctionRef<void(int64_t, int64_t)> body) const {
    parallel_for(call_.device, size, chunk, [&](int64_t begin, int64_t end) {
      body(begin, end);
      if (stream_) hwy::FlushStream();
    });
  }

  const Sum* load(int64_t offset, int64_t count, Buffer& buffer) const {
    if (reads_directly_) return call_.in.src.as<Sum>() + offset;
    visit_summand<Sum>(call_.problem.src_dtype, [&]<class T>(T) {
      convert(call_.in.src.as<T>() + offset, count, buffer.data());
    });
    return buffer.data();
  }

  void store(const Buffer& buffer, int64_t offset, int64_t count) const {
    visit_summand<Sum>(call_.problem.dst_dtype, [&]<class T>(T) {
      if constexpr (sizeof(Sum) == 4 && sizeof(T) < 4 && !std::is_same_v<T, Flag>) {
        convert(buffer.data(), count, call_.out.dst.as<T>() + offset);
      }
    });
  }

  /// Calls `f(in, out)` on up to a tile of elements.
  template <class F>
  HWY_INLINE void transform(int64_t offset, int64_t count, const F& f) const {
    Buffer buffer;
    f(load(offset, count, buffer),
      writes_directly_ ? call_.out.dst.as<Sum>() + offset : buffer.data());
    if (!writes_directly_) store(buffer, offset, count);
  }

  /// Where the piece of `size` lies that comes after `done` of `count`, in the order of summing.
  int64_t place(int64_t done, int64_t size, int64_t count) const {
    return reverse_ ? count - done - size : done;
  }

  HWY_INLINE Sum scan_tile(const Sum* in, Sum* out, int64_t count, Sum base, bool stream) const {
    return reverse_ ? scan_run<true>(in, out, count, base, exclusive_, stream)
                    : scan_run<false>(in, out, count, base, exclusive_, stream);
  }

  /// Scans contiguous elements, onto `base`.
  void scan(int64_t offset, int64_t count, Total<Sum> base) const {
    constexpr int64_t kPiece = std::is_floating_point_v<Sum> ? 4 * kStepsInPiece : kTile;
    for (int64_t done = 0; done < count; done += kTile) {
      const int64_t size = std::min(kTile, count - done);
      transform(offset + place(done, size, count), size, [&](const Sum* in, Sum* out) {
        for (int64_t summed = 0; summed < size; summed += kPiece) {
          const int64_t n = std::min(kPiece, size - summed);
          const int64_t at = place(summed, n, size);
          base += scan_tile(in + at, out + at, n, static_cast<Sum>(base), stream_);
        }
      });
    }
  }

  /// Several lines make a tile. Their ends would break up streamed cache lines, so a Writer joins
  /// them.
  void scan_short_lines(int64_t begin, int64_t end) const {
    const int64_t length = lines_.length;
    const int64_t together = std::max<int64_t>(256 / length, 1);
    std::optional<Writer> writer;
    if (stream_) writer.emplace(call_.out.dst, begin * length);
    for (int64_t line = begin; line < end; line += together) {
      const int64_t size = std::min(together, end - line) * length;
      transform(line * length, size, [&](const Sum* in, Sum* out) {
        if (writer) out = writer->next<Sum>();
        if (!reverse_ && !exclusive_) {
          for (int64_t i = 0; i < size; i += length)
            scan_run<false, Sum>(in + i, out + i, length, 0, false, false);
        } else {
          for (int64_t i = 0; i < size; i += length) scan_tile(in + i, out + i, length, 0, false);
        }
        if (writer) writer->commit(size * int64_t{sizeof(Sum)});
      });
    }
  }

  /// A thread totals its block, takes its turn to pass the carry on, and scans the block from its
  /// cache. Blocks are handed out in order, so the one that it waits for is always being worked on.
  void scan_few_lines() const {
    const int64_t blocks = ceil_div(lines_.length, kBlock);
    std::atomic<int64_t> turn = 0;
    Total<Sum> carry = 0;
    parallel_in_order(
        call_.device, lines_.outer * blocks, 1, [&](int /*worker*/, int64_t task, int64_t /*end*/) {
          const int64_t done = task % blocks * kBlock;
          const int64_t count = std::min(kBlock, lines_.length - done);
          const int64_t offset = task / blocks * lines_.length + place(done, count, lines_.length);
          const int64_t piece = reads_directly_ ? kBlock : kTile;
          Buffer buffer;
          Total<Sum> total = 0;
          for (int64_t i = 0; i < count; i += piece) {
            const int64_t size = std::min(piece, count - i);
            total += total_of(load(offset + i, size, buffer), size);
          }
          while (turn.load(std::memory_order_acquire) != task) std::this_thread::yield();
          const Total<Sum> base = done == 0 ? 0 : carry;
          carry = base + total;
          turn.store(task + 1, std::memory_order_release);
          scan(offset, count, base);
          if (stream_) hwy::FlushStream();
        });
  }

  void scan_columns() const {
    const int64_t wanted = ceil_div(lines_.count() / call_.device.info.threads, 256) * 256;
    const int64_t strip = std::min(lines_.inner, std::clamp<int64_t>(wanted, 256, kTile));
    const int64_t strips = ceil_div(lines_.inner, strip);
    const int64_t together = strips == 1 ? kTile / strip : 1;  // Rows in a tile.
    const int64_t ahead = std::max<int64_t>(lines_.inner * sizeof(Sum), 2048) * (reverse_ ? -1 : 1);
    const int64_t task =
        even_chunk(call_.device, lines_.outer * strips, strip * lines_.length * 12);
    in_parallel(lines_.outer * strips, task, [&](int64_t begin, int64_t end) {
      ColumnScan<Sum> sums;
      for (int64_t i = begin; i < end; ++i) {
        const int64_t column = i % strips * strip;
        const int64_t width = std::min(strip, lines_.inner - column);
        const int64_t start = i / strips * lines_.length * lines_.inner + column;
        sums.start(width);
        for (int64_t done = 0; done < lines_.length; done += together) {
          const int64_t rows = std::min(together, lines_.length - done);
          transform(start + place(done, rows, lines_.length) * lines_.inner, rows * width,
                    [&](const Sum* in, Sum* out) {
                      for (int64_t row = 0; row < rows; ++row) {
                        const int64_t at = place(row, 1, rows) * width;
                        sums.add(in + at, out + at, exclusive_, stream_, ahead);
                      }
                    });
        }
      }
    });
  }

  const Call<Cumsum>& call_;
  const Lines& lines_;
  bool reverse_, exclusive_, reads_directly_, writes_directly_, stream_;
};

void cumsum(const Call<Cumsum>& call) {
  if (call.problem.lines.count() == 0) return;
  call.problem.visit_sum([&]<class Sum>(Sum) { Scanner<Sum>(call).run(); });
}

}  // namespace
}  // namespace tenon::detail::x86::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

namespace tenon::detail {

template <>
KernelTable<Cumsum> kernel_table<Cumsum, Backend::x86, x86::simd::kIsa>() {
  static constexpr Kernel<Cumsum> kTable[] = {
      {.name = "x86.scan", .packing = {.alike = {"src", "dst"}}, .run = x86::simd::cumsum}};
  return kTable;
}

}  // namespace tenon::detail
