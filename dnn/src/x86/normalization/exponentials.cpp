#include "x86/normalization/exponentials.h"

#include "x86/math.h"

HWY_BEFORE_NAMESPACE();
namespace tenon::detail::x86::HWY_NAMESPACE {
namespace {

constexpr int64_t kRowBlock = 512;

/// Takes a block of a row, which has had `seen` elements, into its summary.
template <class T>
HWY_FLATTEN HWY_NOINLINE void measure_block(const T* src, int64_t count, int64_t seen,
                                            LineSummary& summary) {
  Floats now = summary.largest;
  Floats then = now;
  for_lanes(count, [&](auto at) {
    const Floats larger = at_least(now, within(at, load(src, at), now));  // Drops NaN.
    now = then;
    then = larger;
  });
  const float largest = hn::GetLane(hn::MaxOfLanes(Tag<float>(), hn::Max(now.v, then.v)));
  if (seen > 0 && largest > summary.largest) {
    const double rise = static_cast<double>(largest) - summary.largest;
    summary.exponentials *= std::exp(-rise);
    summary.shifted -= rise * static_cast<double>(seen);
  }
  summary.largest = largest;
  const auto [exponentials, shifted] = sum_pair(count, [=](auto at) {
    prefetch(src + at.i, 2 * kRowBlock * sizeof(T));
    const Floats x = load(src, at) - largest;
    return SumPair::Terms{decay(x), x};
  });
  summary.exponentials += exponentials;
  summary.shifted += shifted;
}

HWY_INLINE Floats output_of(Floats shifted, bool logarithms, Floats factor, Floats offset) {
  return (logarithms ? shifted : decay(shifted) * factor) - offset;
}

template <class T>
HWY_FLATTEN HWY_NOINLINE void write_block(const T* src, int64_t count, float largest,
                                          LineOutput output, bool logarithms, Sink<T> dst) {
  if (output.factor == 0)
    return static_cast<void>(std::memset(static_cast<void*>(dst.data), 0, count * sizeof(T)));
  dst.for_lanes(count, [=](auto at) {
    dst.put(at, output_of(load(src, at) - largest, logarithms, output.factor, output.offset));
  });
}

/// Each block of a row is written beside the measuring of one of the next, so that arithmetic,
/// reading and writing all overlap. A row comes from memory once.
template <class T>
void exponentiate_rows(const Exponentiation& job, int64_t begin, int64_t end) {
  const int64_t length = job.lines.length;
  const Sink<T> dst = job.dst != nullptr ? sink_of<T>(*job.dst, job.src.data) : Sink<T>();
  LineSummary summary;
  LineOutput output;
  for (int64_t row = begin - 1; row < end; ++row) {
    const bool writes = row >= begin && job.dst != nullptr;
    const T* const following = job.src.as<T>() + (row + 1) * length;
    const Sink<T> line = writes ? dst + row * length : dst;
    LineSummary next;
    for (int64_t first = 0, written = 0; first < length; first += kRowBlock) {
      if (row + 1 < end)
        measure_block(following + first, std::min(kRowBlock, length - first), first, next);
      if (!writes) continue;
      const int64_t until = std::min(length, line.head() + first + kRowBlock);
      write_block(following - length + written, until - written, summary.largest, output,
                  job.logarithms, line + written);
      written = until;
    }
    if (writes && output.special >= 0) line.data[output.special] = narrow<T>(output.special_value);
    if (row + 1 < end) output = job.decide(row + 1, summary = next);
  }
  if (dst.streams) hwy::FlushStream();
}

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
      const Floats factor = load(factors.data(), at);
      const Floats value =
          output_of(shifted(row, at), logarithms, factor, load(offsets.data(), at));
      run.put(at, select(factor == 0, Floats(0), value));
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

void exponentiate(const Device& device, const Exponentiation& job) {
  const Lines& lines = job.lines;
  if (lines.count() == 0) return;
  visit_tuned_float(job.src.layout.dtype(), [&]<class T>(T) {
    if (lines.inner > 1) {
      return for_each_column_tile(device, lines, [&](int64_t line, int64_t offset, int64_t count) {
        exponentiate_columns<T>(job, line, offset, count);
      });
    }
    // A task's first and last rows overlap with nothing, so it takes several if there are enough.
    const int64_t chunk = std::max(ceil_div(kTaskBytes / 4, lines.length),
                                   std::min<int64_t>(lines.outer / (4 * device.info.threads), 16));
    parallel_for(device, lines.outer, chunk,
                 [&](int64_t begin, int64_t end) { exponentiate_rows<T>(job, begin, end); });
  });
}

}  // namespace tenon::detail::x86::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
