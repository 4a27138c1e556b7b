#include "x86/engines/rows/exponentials.h"

#include "x86/simd/math.h"
#include "x86/simd/pacing.h"

HWY_BEFORE_NAMESPACE();
namespace tenon::detail::x86::HWY_NAMESPACE {
namespace {

/// The time that an element takes, as bytes of traffic.
constexpr int64_t kExponentialCost = 32;
/// The most elements in a tile of columns whose exponentials are kept.
constexpr int64_t kMostKeptTerms = 1 << 15;

bool keeps_column_terms(const Lines& lines) {
  return lines.length <= kMostKeptTerms / room_for(column_tile_width(lines));
}

bool turns_rows(const Lines& lines) {
  return lines.inner == 1 && lines.length <= TurnedRows<float>::kLongest && lines.outer >= 8;
}

template <class W>
HWY_INLINE Lanes<W> output_of(Lanes<W> term, Lanes<W> factor, Lanes<W> offset) {
  return select(factor == 0, Lanes<W>(0), term * factor - offset);
}

/// Blocks of contiguous rows.
template <class T, class W = Wide<T>>
class RowBlocks {
 public:
  /// `terms` has room for a block, with a pitch of whole cache lines.
  RowBlocks(const Exponentiation<W>& job, W* terms)
      : job_(job),
        length_(job.lines.length),
        dst_(job.dst != nullptr ? sink_of<T>(*job.dst, job.src.data) : Sink<T>()),
        terms_(terms) {}

  void run(int64_t begin, int64_t end) {
    const int64_t block = rows_in_block(length_);
    for (batch_.first = begin; batch_.first < end; batch_.first += block) {
      batch_.count = std::min(block, end - batch_.first);
      src_ = job_.src.template as<T>() + batch_.first * length_;
      find_largest();
      exponentiate();
      job_.decide(batch_);
      if (dst_.data != nullptr) write();
    }
    if (dst_.streams) hwy::FlushStream();
  }

 private:
  HWY_FLATTEN HWY_NOINLINE void find_largest() {
    for (int64_t r = 0; r < batch_.count; ++r) {
      const T* const row = src_ + r * length_;
      std::array<Lanes<W>, 2> tops;
      tops.fill(std::numeric_limits<W>::lowest());
      for_lanes<W>(length_, [&](auto at) {
        // This order of the operands drops a NaN, which ends up in the sum instead.
        tops = {tops[1], at_least(tops[0], within(at, load(row, at), tops[0]))};
      });
      batch_.largest[r] = max_of_lanes(at_least(tops[0], tops[1]));
    }
  }

  HWY_FLATTEN HWY_NOINLINE void exponentiate() {
    const bool writes = dst_.data != nullptr;
    for (int64_t r = 0; r < batch_.count; ++r) {
      const T* const row = src_ + r * length_;
      const Pacer<T, 1> pacer(row, batch_.count * length_, 0);
      const auto [exponentials, shifted] =
          sum_pair<W>(length_, [=, largest = batch_.largest[r], logarithms = job_.logarithms,
                                terms = terms_ + r * room_for(length_)](auto at) {
            pacer.step(at.i);
            const Lanes<W> x = load(row, at) - largest;
            const Lanes<W> e = decay(x);
            if (writes) store(terms, Whole{at.i}, logarithms ? x : e);
            return Terms<W>{e, x};
          });
      batch_.exponentials[r] = static_cast<W>(exponentials);
      batch_.shifted[r] = static_cast<W>(shifted);
    }
  }

  HWY_FLATTEN HWY_NOINLINE void write() const {
    for (int64_t r = 0; r < batch_.count; ++r) {
      const Sink<T> row = dst_ + (batch_.first + r) * length_;
      if (batch_.factor[r] == 0) {
        std::memset(static_cast<void*>(row.data), 0, length_ * sizeof(T));
      } else {
        row.for_lanes(length_, [=, terms = terms_ + r * room_for(length_),
                                factor = batch_.factor[r], offset = batch_.offset[r]](auto at) {
          row.put(at, load(terms, at) * factor - offset);
        });
      }
      if (job_.has_specials && batch_.special[r] >= 0)
        row.data[batch_.special[r]] = narrow<T>(batch_.special_value[r]);
    }
  }

  const Exponentiation<W>& job_;
  int64_t length_;
  const T* src_ = nullptr;  // The present block.
  Sink<T> dst_;
  W* terms_;
  LineBatch<W> batch_{};
};

/// A tile of lines that lie side by side. Their elements are `pitch` apart, in src and in dst.
template <class T, class W = Wide<T>>
struct ColumnTile {
  const T* src;
  Sink<T> dst;
  int64_t pitch;
  /// Room for the exponentials, with rows `terms_pitch` apart. If null, they are computed twice.
  W* terms;
  int64_t terms_pitch;
};

template <class T, class W>
HWY_FLATTEN HWY_NOINLINE void exponentiate_columns(const Exponentiation<W>& job,
                                                   const ColumnTile<T> tile, LineBatch<W>& batch) {
  const int64_t rows = job.lines.length;
  const int64_t count = batch.count;
  const bool logarithms = job.logarithms;
  W* const largest = batch.largest.data();
  for (int64_t band = 0; band < rows; band += 4) {
    for_lanes<W>(count, [=](auto at) {
      Lanes<W> top = band == 0 ? std::numeric_limits<W>::lowest() : load(largest, Whole{at.i});
      for (int64_t row = band; row < std::min(band + 4, rows); ++row)
        top = at_least(top, load(tile.src + row * tile.pitch, at));
      store(largest, Whole{at.i}, top);
    });
  }
  const auto shifted = [=](int64_t row, auto at) {
    return load(tile.src + row * tile.pitch, at) - load(largest, Whole{at.i});
  };
  if (job.needs_shifted) sum_columns(rows, count, batch.shifted.data(), shifted);
  const bool keeps_terms = tile.terms != nullptr && tile.dst.data != nullptr && !logarithms;
  sum_columns(rows, count, batch.exponentials.data(), [=](int64_t row, auto at) {
    prefetch(tile.src + row * tile.pitch + at.i, count * sizeof(T));
    const Lanes<W> e = decay(shifted(row, at));
    if (keeps_terms) store(tile.terms + row * tile.terms_pitch, Whole{at.i}, e);
    return e;
  });

  job.decide(batch);
  if (tile.dst.data == nullptr) return;
  for (int64_t row = 0; row < rows; ++row) {
    const Sink<T> run = tile.dst + row * tile.pitch;
    run.for_lanes(count, [&](auto at) {
      const Lanes<W> term = keeps_terms  ? load(tile.terms + row * tile.terms_pitch, at)
                            : logarithms ? shifted(row, at)
                                         : decay(shifted(row, at));
      run.put(at, output_of(term, load(batch.factor.data(), at), load(batch.offset.data(), at)));
    });
  }
  for (int64_t i = 0; i < count && job.has_specials; ++i) {
    if (batch.special[i] >= 0)
      tile.dst.data[batch.special[i] * tile.pitch + i] = narrow<T>(batch.special_value[i]);
  }
}

template <class W>
void exponentiate_short_rows(const Exponentiation<W>& job, int64_t begin, int64_t end) {
  const int64_t length = job.lines.length;
  const bool stream = job.dst != nullptr && should_stream(*job.dst, job.src.data);
  TurnedRows<W> rows(length);
  const ColumnTile<W> tile{rows.data(),
                           {job.dst != nullptr ? rows.data() : nullptr},
                           rows.pitch(),
                           rows.data(),
                           rows.pitch()};
  LineBatch<W> batch{};
  for (batch.first = begin; batch.first < end; batch.first += batch.count) {
    batch.count = std::min(rows.pitch(), end - batch.first);
    rows.load(run_of(job.src).at(batch.first * length), batch.count);
    exponentiate_columns(job, tile, batch);
    if (job.dst != nullptr)
      rows.store(run_of(*job.dst).at(batch.first * length), batch.count, stream);
  }
  if (stream) hwy::FlushStream();
}

}  // namespace

int64_t column_tile_width(const Lines& lines) {
  const int64_t fitting = kMostKeptTerms / std::max<int64_t>(lines.length, 1) / 16 * 16;
  return std::min(std::clamp<int64_t>(fitting, 64, kColumnTile), lines.inner);
}

void for_each_column_tile(const Device& device, const Lines& lines,
                          FunctionRef<void(int, int64_t, int64_t, int64_t)> f) {
  const int64_t width = column_tile_width(lines);
  const int64_t across = ceil_div(lines.inner, width);
  const int64_t tiles = lines.outer * across;
  const int64_t cost = std::min(lines.length, kTaskBytes) * width * kExponentialCost;
  parallel_work(device, tiles, even_chunk(device, tiles, cost),
                [&](int worker, int64_t begin, int64_t end) {
                  for (int64_t tile = begin; tile < end; ++tile) {
                    const int64_t column = tile % across * width;
                    const int64_t line = tile / across * lines.inner + column;
                    f(worker, line, lines.start(line), std::min(width, lines.inner - column));
                  }
                  hwy::FlushStream();
                });
}

Exponentiator::Exponentiator(const Lines& lines, DType dtype, const Device& device, Arena& arena)
    : device_(device), room_(0) {
  int64_t workers = 0;
  if (lines.inner > 1 && keeps_column_terms(lines)) {
    room_ = lines.length * room_for(column_tile_width(lines));
    workers = workers_for(device, lines.outer * ceil_div(lines.inner, column_tile_width(lines)), 1);
  } else if (lines.inner == 1 && !turns_rows(lines)) {
    room_ = std::min(rows_in_block(lines.length), lines.outer) * room_for(lines.length);
    workers = workers_for(device, lines.outer, 1);
  }
  terms_ = arena.take<std::byte>(workers * size_of(wide_dtype(dtype)), room_);
}

template <class W>
void Exponentiator::run(const Exponentiation<W>& job) const {
  const Lines& lines = job.lines;
  if (lines.count() == 0) return;
  const auto terms_of = [&](int worker) {
    return room_ > 0 ? reinterpret_cast<W*>(terms_) + worker * room_ : nullptr;
  };
  const int64_t chunk =
      even_chunk(device_, lines.outer, std::min(lines.length, kTaskBytes) * kExponentialCost,
                 turns_rows(lines) ? 16 : 1);
  if (turns_rows(lines)) {
    return parallel_for(device_, lines.outer, chunk, [&](int64_t begin, int64_t end) {
      exponentiate_short_rows(job, begin, end);
    });
  }
  visit_float_computed_as<W>(job.src.layout.dtype(), [&]<class T>(T) {
    if (lines.inner == 1) {
      return parallel_work(device_, lines.outer, chunk,
                           [&](int worker, int64_t begin, int64_t end) {
                             RowBlocks<T>(job, terms_of(worker)).run(begin, end);
                           });
    }
    const Sink<T> dst = job.dst != nullptr ? sink_of<T>(*job.dst, job.src.data) : Sink<T>();
    for_each_column_tile(device_, lines,
                         [&](int worker, int64_t line, int64_t offset, int64_t count) {
                           LineBatch<W> batch;
                           batch.first = line;
                           batch.count = count;
                           const ColumnTile<T> tile{job.src.template as<T>() + offset,
                                                    dst.data != nullptr ? dst + offset : dst,
                                                    lines.inner, terms_of(worker), room_for(count)};
                           exponentiate_columns(job, tile, batch);
                         });
  });
}

template void Exponentiator::run(const Exponentiation<float>&) const;
template void Exponentiator::run(const Exponentiation<double>&) const;

}  // namespace tenon::detail::x86::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
