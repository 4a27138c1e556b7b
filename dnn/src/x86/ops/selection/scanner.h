#pragma once

#include <atomic>
#include <optional>
#include <thread>

#include "common/ops/selection/scanning.h"
#include "x86/simd/turning.h"

// The scans of Cumsum and Cumprod. A scan does little arithmetic, so the aim is to read and write
// memory once, on all threads. How the work is cut depends on the lines, which are the elements
// along the axis.
//
// - Lines that lie side by side, as the columns of a matrix do, have one in each vector lane. A
//   task takes a strip of columns, and combines each row with a row of running results.
// - If there are many contiguous lines, a task takes whole ones. Within a vector, combining with a
//   copy that is shifted by one lane, then by two and so on, gives the running results. Only one
//   step for each vector, that of the carry, waits for the vector before.
//   An operation may have tiny lines turned (see turning.h), so that they lie side by side.
// - A few long lines are cut into blocks that fit a core's cache. A block needs the summary of all
//   those before it. So a thread first summarises its own block, waits for the carry, and passes
//   the new carry on at once. Only then does it write the results, reading the block from its
//   cache.
//
// The arithmetic comes from an operation, which is a struct with these members:
//
//   using Number = W;               what it reads and writes, to which other dtypes are converted
//   using Summary = ...;            see scanning.h
//   using ColumnTag = ...;          the vectors in which it computes on lines that lie side by side
//   static Vector get(const W*);    these load and store such a vector
//   static void put(Vector, W*, bool stream);
//   static constexpr Reduction kReduction;
//   static Summary summarize(const W* in, int64_t count);
//   template <bool kReverse>
//   static Total<W> scan(const W* in, W* out, int64_t count, Total<W> base, exclusive, stream);
//
// `scan` carries on from `base`, and returns the base for what follows. `out` may be `in`. An
// operation that has lines turned also has `turns(length)`, which says which, and `scan_turned`.

HWY_BEFORE_NAMESPACE();
namespace tenon::detail::x86::HWY_NAMESPACE {

/// Floats are summed in pieces, as Total explains. This many additions follow one another in each.
inline constexpr int64_t kStepsInPiece = 32;

template <class D>
HWY_INLINE void store_or_stream(bool stream, hn::Vec<D> v, D d, hn::TFromD<D>* dst) {
  stream ? hn::Stream(v, d, dst) : hn::StoreU(v, d, dst);
}

/// The running results of up to kWidest lines that lie side by side.
template <class Operation, class W = typename Operation::Number>
class ColumnScan {
 public:
  static constexpr int64_t kWidest = 2048;
  static constexpr Reduction kReduction = Operation::kReduction;
  static constexpr W kNothing = kReduction == Reduction::mul ? 1 : 0;
  static constexpr bool kHasPieces = kReduction == Reduction::add && std::is_floating_point_v<W>;

  HWY_INLINE void start(int64_t width) {
    width_ = width;
    rows_ = 0;
    std::fill_n(running_.begin(), width, kNothing);
    if constexpr (!kHasPieces) return;
    std::fill_n(bases_.begin(), width, 0);
    std::fill_n(totals_.begin(), width, 0);
  }

  /// Combines a row with the results of its columns, and writes them.
  HWY_INLINE void take(const W* in, W* out, bool exclusive, bool stream, int64_t bytes_ahead) {
    const ColumnTag d;
    constexpr int64_t kStep = hn::MaxLanes(d);
    const int64_t width = width_;
    stream = stream && width >= 256 && address_of(out) % (kStep * sizeof(W)) == 0;
    int64_t i = 0;
    for (; i + kStep <= width; i += kStep) {
      prefetch(in + i, bytes_ahead);
      const auto before = hn::LoadU(d, &running_[i]);
      const auto after = combine_lanes<kReduction>(d, before, Operation::get(in + i));
      hn::StoreU(after, d, &running_[i]);
      auto result = exclusive ? before : after;
      if constexpr (kHasPieces) result = hn::Add(result, hn::LoadU(d, &bases_[i]));
      Operation::put(result, out + i, stream);
    }
    for (; i < width; ++i) {
      const Running before =
          std::exchange(running_[i], combine<Running>(kReduction, running_[i], in[i]));
      out[i] = static_cast<W>(exclusive ? before : running_[i]);
      if constexpr (kHasPieces) out[i] += bases_[i];
    }
    if (kHasPieces && ++rows_ % kStepsInPiece == 0) end_piece();
  }

 private:
  using ColumnTag = typename Operation::ColumnTag;
  using Running = hn::TFromD<ColumnTag>;

  void end_piece() {
    for (int64_t i = 0; i < width_; ++i)
      bases_[i] = static_cast<W>(totals_[i] += std::exchange(running_[i], 0));
  }

  // The results within the piece, and the sums of all the pieces before it, rounded and in full.
  alignas(kLine) std::array<Running, kWidest> running_, bases_;
  std::array<Total<W>, kWidest> totals_;
  int64_t width_ = 0, rows_ = 0;
};

/// The running results of up to kMost lines that lie side by side. They start again after every
/// `length` rows.
template <class Operation, int kMost, class W = typename Operation::Number>
struct NarrowScan {
  int64_t width, length;
  bool exclusive;
  int64_t rows_left = 0;
  std::array<Total<W>, kMost> running{};

  HWY_NOINLINE void take(const W* in, W* out, int64_t rows, int64_t pitch) {
    // Local copies can stay in registers.
    Total<W> totals[kMost];
#pragma GCC unroll 8
    for (int i = 0; i < kMost; ++i) totals[i] = running[i];
    const int64_t lines = width;
    const bool skips_own = exclusive;
    int64_t left = rows_left;
    for (int64_t at = 0; at != rows * pitch; at += pitch) {
      if (left-- == 0) {
        left = length - 1;
#pragma GCC unroll 8
        for (Total<W>& total : totals) total = ColumnScan<Operation>::kNothing;
      }
#pragma GCC unroll 8
      for (int i = 0; i < kMost; ++i) {
        if (i == lines) break;
        const Total<W> before = totals[i];
        totals[i] = combine<Total<W>>(Operation::kReduction, before, in[at + i]);
        out[at + i] = static_cast<W>(skips_own ? before : totals[i]);
      }
    }
#pragma GCC unroll 8
    for (int i = 0; i < kMost; ++i) running[i] = totals[i];
    rows_left = left;
  }
};

/// Runs one call. A tensor whose elements are not of the size of the operation's numbers is
/// converted through a buffer, a tile of up to kTile elements at a time.
template <class Operation>
class Scanner {
 public:
  Scanner(const Device& device, const Scanning& problem, const ConstTensorND& src,
          const TensorND& dst)
      : device_(device),
        lines_(problem.lines),
        src_(run_of(src)),
        dst_(dst),
        reverse_(problem.reverse),
        exclusive_(problem.exclusive),
        reads_directly_(src.layout.element_size() == sizeof(W)),
        writes_directly_(dst.layout.element_size() == sizeof(W)),
        stream_(writes_directly_ && should_stream(dst, src.data)) {}

  void run() const {
    if (lines_.count() == 0) return;
    if constexpr (!ColumnScan<Operation>::kHasPieces) {
      if (lines_.inner > 1 && lines_.inner <= kNarrow) return scan_narrow_columns();
    }
    if (lines_.inner > 1) return scan_columns();
    if (lines_.length > kBlock && lines_.outer < 64) return scan_few_lines();
    const int64_t chunk = even_chunk(device_, lines_.outer, lines_.length * 16);
    in_parallel(lines_.outer, chunk, [&](int64_t begin, int64_t end) {
      if constexpr (requires { Operation::turns(0); }) {
        if (Operation::turns(lines_.length)) return scan_tiny_lines(begin, end);
      }
      if (lines_.length < 256) return scan_short_lines(begin, end);
      for (int64_t line = begin; line < end; ++line)
        scan(line * lines_.length, lines_.length, kNothing);
    });
  }

 private:
  using W = typename Operation::Number;
  using Summary = typename Operation::Summary;
  static constexpr W kNothing = ColumnScan<Operation>::kNothing;
  static constexpr int64_t kTile = ColumnScan<Operation>::kWidest;
  static constexpr int64_t kBlock = kTaskBytes / 2 / sizeof(W);  // It stays in a core's cache.
  static constexpr int kNarrow = 8;
  using Buffer = std::array<W, kTile>;

  void in_parallel(int64_t size, int64_t chunk, FunctionRef<void(int64_t, int64_t)> body) const {
    parallel_for(device_, size, chunk, [&](int64_t begin, int64_t end) {
      body(begin, end);
      if (stream_) hwy::FlushStream();
    });
  }

  const W* load(int64_t offset, int64_t count, Buffer& buffer) const {
    if (reads_directly_) return static_cast<const W*>(src_.data) + offset;
    visit_scanned<W>(src_.dtype, [&]<class T>(T) {
      convert(static_cast<const T*>(src_.data) + offset, count, buffer.data());
    });
    return buffer.data();
  }

  void store(const Buffer& buffer, int64_t offset, int64_t count) const {
    visit_scanned<W>(dst_.layout.dtype(), [&]<class T>(T) {
      if constexpr (sizeof(W) == 4 && sizeof(T) < 4 && !std::is_same_v<T, Flag>) {
        convert(buffer.data(), count, dst_.as<T>() + offset);
      }
    });
  }

  /// Calls `f(in, out)` on up to a tile of elements.
  template <class F>
  HWY_INLINE void transform(int64_t offset, int64_t count, const F& f) const {
    alignas(kLine) Buffer buffer;
    f(load(offset, count, buffer), writes_directly_ ? dst_.as<W>() + offset : buffer.data());
    if (!writes_directly_) store(buffer, offset, count);
  }

  /// Where the piece of `size` lies that comes after `done` of `count`, in the order of scanning.
  int64_t place(int64_t done, int64_t size, int64_t count) const {
    return reverse_ ? count - done - size : done;
  }

  HWY_INLINE Total<W> scan_piece(const W* in, W* out, int64_t count, Total<W> base,
                                 bool stream) const {
    return reverse_ ? Operation::template scan<true>(in, out, count, base, exclusive_, stream)
                    : Operation::template scan<false>(in, out, count, base, exclusive_, stream);
  }

  /// Scans contiguous elements, onto `base`.
  void scan(int64_t offset, int64_t count, Total<W> base) const {
    constexpr int64_t kPiece = ColumnScan<Operation>::kHasPieces ? 4 * kStepsInPiece : kTile;
    for (int64_t done = 0; done < count; done += kTile) {
      const int64_t size = std::min(kTile, count - done);
      transform(offset + place(done, size, count), size, [&](const W* in, W* out) {
        for (int64_t scanned = 0; scanned < size; scanned += kPiece) {
          const int64_t n = std::min(kPiece, size - scanned);
          const int64_t at = place(scanned, n, size);
          base = scan_piece(in + at, out + at, n, base, stream_);
        }
      });
    }
  }

  void scan_tiny_lines(int64_t begin, int64_t end) const {
    TurnedRows<W> tile(lines_.length);
    for (int64_t line = begin; line < end; line += tile.pitch()) {
      const int64_t count = std::min(tile.pitch(), end - line);
      tile.load(src_.at(line * lines_.length), count);
      Operation::scan_turned(tile.data(), lines_.length, tile.pitch(), count, exclusive_, reverse_);
      tile.store(run_of(dst_).at(line * lines_.length), count, stream_);
    }
  }

  /// Several lines make a tile. Their ends would break up streamed cache lines, so a Writer joins
  /// them.
  void scan_short_lines(int64_t begin, int64_t end) const {
    const int64_t length = lines_.length;
    const int64_t together = std::max<int64_t>(256 / length, 1);
    std::optional<Writer> writer;
    if (stream_) writer.emplace(dst_, begin * length);
    for (int64_t line = begin; line < end; line += together) {
      const int64_t size = std::min(together, end - line) * length;
      transform(line * length, size, [&](const W* in, W* out) {
        if (writer) out = writer->next<W>();
        if (!reverse_ && !exclusive_) {
          for (int64_t i = 0; i < size; i += length)
            Operation::template scan<false>(in + i, out + i, length, kNothing, false, false);
        } else {
          for (int64_t i = 0; i < size; i += length)
            scan_piece(in + i, out + i, length, kNothing, false);
        }
        if (writer) writer->commit(size * int64_t{sizeof(W)});
      });
    }
  }

  /// A thread summarises its block, takes its turn to pass the carry on, and scans the block from
  /// its cache. Blocks are handed out in order, so the one that it waits for is always being worked
  /// on.
  void scan_few_lines() const {
    const int64_t blocks = ceil_div(lines_.length, kBlock);
    std::atomic<int64_t> turn = 0;
    Summary carry{};
    parallel_in_order(
        device_, lines_.outer * blocks, 1, [&](int /*worker*/, int64_t task, int64_t /*end*/) {
          const int64_t done = task % blocks * kBlock;
          const int64_t count = std::min(kBlock, lines_.length - done);
          const int64_t offset = task / blocks * lines_.length + place(done, count, lines_.length);
          const int64_t piece = reads_directly_ ? kBlock : kTile;
          Buffer buffer;
          Summary total{};
          for (int64_t i = 0; i < count; i += piece) {
            const int64_t size = std::min(piece, count - i);
            total = followed_by(total, Operation::summarize(load(offset + i, size, buffer), size));
          }
          while (turn.load(std::memory_order_acquire) != task) std::this_thread::yield();
          const Summary base = done == 0 ? Summary{} : carry;
          carry = followed_by(base, total);
          turn.store(task + 1, std::memory_order_release);
          scan(offset, count, value_of(base));
          if (stream_) hwy::FlushStream();
        });
  }

  /// A few lines side by side would leave a vector part empty, and each row would wait for the last
  /// to pass through memory. So each has a register.
  void scan_narrow_columns() const {
    const int64_t width = lines_.inner, length = lines_.length, together = kTile / width;
    const int64_t chunk = even_chunk(device_, lines_.outer, length * width * 16);
    in_parallel(lines_.outer, chunk, [&](int64_t begin, int64_t end) {
      const int64_t all = (end - begin) * length;
      NarrowScan<Operation, kNarrow> columns{width, length, exclusive_};
      for (int64_t done = 0; done < all; done += together) {
        const int64_t rows = std::min(together, all - done);
        const int64_t first = place(0, 1, rows) * width;
        transform((begin * length + place(done, rows, all)) * width, rows * width,
                  [&](const W* in, W* out) {
                    columns.take(in + first, out + first, rows, reverse_ ? -width : width);
                  });
      }
    });
  }

  void scan_columns() const {
    const int64_t wanted = ceil_div(lines_.count() / device_.info.threads, 256) * 256;
    const int64_t strip = std::min(lines_.inner, std::clamp<int64_t>(wanted, 256, kTile));
    const int64_t strips = ceil_div(lines_.inner, strip);
    const int64_t together = strips == 1 ? kTile / strip : 1;  // Rows in a tile.
    const int64_t ahead = std::max<int64_t>(lines_.inner * sizeof(W), 2048) * (reverse_ ? -1 : 1);
    const int64_t task = even_chunk(device_, lines_.outer * strips, strip * lines_.length * 12);
    in_parallel(lines_.outer * strips, task, [&](int64_t begin, int64_t end) {
      ColumnScan<Operation> columns;
      for (int64_t i = begin; i < end; ++i) {
        const int64_t column = i % strips * strip;
        const int64_t width = std::min(strip, lines_.inner - column);
        const int64_t start = i / strips * lines_.length * lines_.inner + column;
        columns.start(width);
        for (int64_t done = 0; done < lines_.length; done += together) {
          const int64_t rows = std::min(together, lines_.length - done);
          transform(start + place(done, rows, lines_.length) * lines_.inner, rows * width,
                    [&](const W* in, W* out) {
                      for (int64_t row = 0; row < rows; ++row) {
                        const int64_t at = place(row, 1, rows) * width;
                        columns.take(in + at, out + at, exclusive_, stream_, ahead);
                      }
                    });
        }
      }
    });
  }

  const Device& device_;
  const Lines& lines_;
  ConstRun src_;
  const TensorND& dst_;
  bool reverse_, exclusive_, reads_directly_, writes_directly_, stream_;
};

}  // namespace tenon::detail::x86::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
