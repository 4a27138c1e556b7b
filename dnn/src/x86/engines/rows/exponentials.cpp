#include "x86/engines/rows/exponentials.h"

#include "x86/simd/math.h"

HWY_BEFORE_NAMESPACE();
namespace tenon::detail::x86::HWY_NAMESPACE {
namespace {

HWY_INLINE Floats output_of(Floats term, Floats factor, Floats offset) {
  return select(factor == 0, Floats(0), term * factor - offset);
}

/// Rows pass through three stages, all in one loop, so that reading, arithmetic and writing
/// overlap: the maximum of one row, the exponentials of the one before, and the output of the one
/// before that.
template <class T>
class RowPipeline {
 public:
  /// `terms` has room for a row.
  RowPipeline(const Exponentiation& job, float* terms)
      : job_(job),
        length_(job.lines.length),
        dst_(job.dst != nullptr ? sink_of<T>(*job.dst, job.src.data) : Sink<T>()),
        terms_(terms) {}

  HWY_FLATTEN void run(int64_t begin, int64_t end) {
    Floats top = LineSummary().largest;
    for_lanes(length_,
              [&](auto at) { top = at_least(top, within(at, load(row(begin), at), top)); });
    largest_ = max_of_lanes(top);
    Sink<T> pending;
    for (int64_t i = begin; i < end; ++i) {
      const LineSummary summary = advance(pending, row(i), row(std::min(i + 1, end - 1)));
      write_special(pending);
      output_ = job_.decide(i, summary);
      if (dst_.data != nullptr) pending = dst_ + i * length_;
    }
    if (pending.data != nullptr) write(pending, 0, length_);
    write_special(pending);
    if (dst_.streams) hwy::FlushStream();
  }

 private:
  const T* row(int64_t i) const { return job_.src.as<T>() + i * length_; }

  HWY_INLINE static float max_of_lanes(Floats x) {
    return hn::GetLane(hn::MaxOfLanes(Tag<float>(), x.v));
  }

  HWY_FLATTEN HWY_NOINLINE void write(Sink<T> line, int64_t begin, int64_t end) const {
    const Sink<T> run = line + begin;
    run.for_lanes(end - begin, [=, terms = terms_ + begin, output = output_](auto at) {
      run.put(at, output_of(load(terms, at), output.factor, output.offset));
    });
  }

  void write_special(Sink<T> line) const {
    if (line.data != nullptr && output_.special >= 0) {
      line.data[output_.special] = narrow<T>(output_.special_value);
    }
  }

  /// One turn of the pipeline. It writes the previous row to `pending`, unless that is null,
  /// replaces `terms_` with those of `src`, and finds the maximum of `next`. Returns the summary of
  /// `src`.
  HWY_INLINE LineSummary advance(const Sink<T> pending, const T* src, const T* next) {
    // The main loop writes only whole cache lines, so both ends of the pending row are written
    // first. Its stores run `head` elements ahead of its loads, so an old term is used before it is
    // replaced. Rows are often a multiple of 4 KiB apart, and the processor makes a load wait for a
    // recent store whose address agrees in the low 12 bits. So in a long row the stores keep
    // further ahead.
    const int64_t head = std::min(pending.head() + (length_ >= 1024 ? 256 : 0), length_);
    int64_t lines = 0;
    if (pending.data != nullptr) {
      if (output_.factor != 0) lines = (length_ - head) / pending.kPerLine * pending.kPerLine;
      if (head > 0) write(pending, 0, head);
      if (head + lines < length_) write(pending, head + lines, length_);
      prefetch(pending.data, (2 * length_ - 1) * sizeof(T));
    }
    const float largest = largest_;
    Floats top = LineSummary().largest;
    const auto [exponentials, shifted] = sum_pair(
        length_,
        [=, &top, terms = terms_, output = output_, logarithms = job_.logarithms](auto at) {
          if (at.i < lines) {
            const Whole to{head + at.i, pending.streams};
            pending.put(to, load(terms, to) * output.factor - output.offset);
          }
          prefetch_ahead(next + at.i, 1);
          top = at_least(top, within(at, load(next, at), top));  // Drops NaN.
          const Floats x = load(src, at) - largest;
          const Floats e = decay(x);
          store(terms, Whole{at.i}, logarithms ? x : e);
          return SumPair::Terms{e, x};
        });
    largest_ = max_of_lanes(top);
    return {largest, exponentials, shifted};
  }

  const Exponentiation& job_;
  int64_t length_;
  Sink<T> dst_;
  float* terms_;
  float largest_ = 0;  // Of the row whose exponentials are next.
  LineOutput output_;  // For the row that `terms_` holds.
};

template <class T>
HWY_FLATTEN void exponentiate_columns(const Exponentiation& job, int64_t line, int64_t offset,
                                      int64_t count) {
  using Tile = std::array<float, kColumnTile>;
  const int64_t rows = job.lines.length;
  const int64_t pitch = job.lines.inner;
  const T* const src = job.src.as<T>() + offset;
  Tile largest;
  largest.fill(LineSummary().largest);
  for (int64_t row = 0; row < rows; ++row) {
    for_lanes(count, [&](auto at) {
      prefetch(src + row * pitch + at.i, kColumnTile * sizeof(T));
      store(largest.data(), at, at_least(load(largest.data(), at), load(src + row * pitch, at)));
    });
  }
  const auto shifted = [&](int64_t row, auto at) {
    return load(src + row * pitch, at) - load(largest.data(), at);
  };
  Tile factors;
  Tile offsets;
  sum_columns(rows, count, factors.data(),
              [&](int64_t row, auto at) { return decay(shifted(row, at)); });
  sum_columns(job.needs_shifted ? rows : 0, count, offsets.data(), shifted);

  std::array<LineOutput, kColumnTile> outputs;
  for (int64_t i = 0; i < count; ++i) {
    outputs[i] = job.decide(line + i, {largest[i], factors[i], offsets[i]});
    factors[i] = outputs[i].factor;
    offsets[i] = outputs[i].offset;
  }
  if (job.dst == nullptr) return;
  const Sink<T> dst = sink_of<T>(*job.dst, job.src.data) + offset;
  const bool logarithms = job.logarithms;
  for (int64_t row = 0; row < rows; ++row) {
    const Sink<T> run = dst + row * pitch;
    run.for_lanes(count, [&](auto at) {
      const Floats x = shifted(row, at);
      run.put(at, output_of(logarithms ? x : decay(x), load(factors.data(), at),
                            load(offsets.data(), at)));
    });
  }
  for (int64_t i = 0; i < count; ++i) {
    if (outputs[i].special >= 0)
      dst.data[outputs[i].special * pitch + i] = narrow<T>(outputs[i].special_value);
  }
}

}  // namespace

void for_each_column_tile(const Device& device, const Lines& lines,
                          FunctionRef<void(int64_t, int64_t, int64_t)> f) {
  const int64_t tiles = ceil_div(lines.inner, kColumnTile);
  const int64_t chunk = ceil_div(kTaskBytes / 4, lines.length * std::min(lines.inner, kColumnTile));
  parallel_for(device, lines.outer * tiles, chunk, [&](int64_t begin, int64_t end) {
    for (int64_t tile = begin; tile < end; ++tile) {
      const int64_t column = tile % tiles * kColumnTile;
      const int64_t line = tile / tiles * lines.inner + column;
      f(line, lines.start(line), std::min(kColumnTile, lines.inner - column));
    }
    hwy::FlushStream();
  });
}

Exponentiator::Exponentiator(const Lines& lines, const Device& device, Arena& arena)
    : device_(device),
      terms_(arena.take<float>(lines.inner == 1 ? workers_for(device, lines.outer, 1) : 0,
                               room_for(lines.length))) {}

void Exponentiator::run(const Exponentiation& job) const {
  const Lines& lines = job.lines;
  if (lines.count() == 0) return;
  visit_tuned_float(job.src.layout.dtype(), [&]<class T>(T) {
    if (lines.inner > 1) {
      return for_each_column_tile(device_, lines, [&](int64_t line, int64_t offset, int64_t count) {
        exponentiate_columns<T>(job, line, offset, count);
      });
    }
    // A task's first and last rows overlap with nothing, so it takes several if there are enough.
    const int64_t chunk = std::max(ceil_div(kTaskBytes / 4, lines.length),
                                   std::min<int64_t>(lines.outer / (4 * device_.info.threads), 32));
    parallel_work(device_, lines.outer, chunk, [&](int worker, int64_t begin, int64_t end) {
      RowPipeline<T>(job, terms_ + worker * room_for(lines.length)).run(begin, end);
    });
  });
}

}  // namespace tenon::detail::x86::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
