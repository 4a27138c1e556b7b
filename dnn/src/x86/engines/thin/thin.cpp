#include "x86/engines/thin/thin.h"

HWY_BEFORE_NAMESPACE();
namespace tenon::detail::x86::HWY_NAMESPACE {
namespace {

/// The rows of a whose sums fit the registers. Further rows find b in the cache.
constexpr int kThinRows = kIsa == Isa::avx512 ? 4 : 3;
constexpr int kSideBySide = 4;

template <class F>
HWY_INLINE void for_each_of(auto count, const F& f) {
#pragma GCC unroll 16
  for (int i = 0; i < count; ++i) f(i);
}

/// What a loop prefetches as it reads a row or a column of b. If the rows of a take several passes
/// over that, each fetches a share of the next, so that memory never idles.
struct Fetch {
  int64_t ahead;
  int slowdown;

  /// For pass number `pass`, over `bytes` whose successors lie `next` bytes further on.
  static Fetch of(int64_t pass, int64_t passes, int64_t bytes, int64_t next) {
    const int slowdown = std::bit_width(static_cast<uint64_t>(passes)) - 1;
    return {next + (pass % (1 << slowdown) * bytes >> slowdown), slowdown};
  }

  HWY_INLINE void at(const void* start, int64_t byte) const {
    prefetch_to_second_level(start, ahead + (byte >> slowdown));
  }
};

/// For b with contiguous columns: the dot products of kRows rows with four columns.
template <int kRows, class T, class W = Wide<T>>
HWY_FLATTEN void dot_columns(const W* a, int64_t a_pitch,
                             const std::array<const T*, kSideBySide> columns, int64_t depth,
                             const Fetch fetch, W* dots) {
  std::array<std::array<Lanes<W>, kSideBySide>, kRows> sums;
  for_each_of(kRows * kSideBySide,
              [&](int i) { sums[i / kSideBySide][i % kSideBySide] = Lanes<W>(); });
  int64_t done = 0;
  // A whole vector of bf16 gives its even and its odd elements as f32 by a shift and a mask. That
  // takes a second register for each row.
  if constexpr (std::is_same_v<T, bfloat16> && (kIsa == Isa::avx512 || kRows <= 2)) {
    const Tag<float> d;
    for (; done + 2 * kLanes<W> <= depth; done += 2 * kLanes<W>) {
      std::array<Floats, kRows> even, odd;
      for_each_of(kRows, [&](int r) {
        const auto low = hn::LoadU(d, a + r * a_pitch + done);
        const auto high = hn::LoadU(d, a + r * a_pitch + done + kLanes<W>);
        even[r] = hn::ConcatEven(d, high, low);
        odd[r] = hn::ConcatOdd(d, high, low);
      });
      for_each_of(kSideBySide, [&](int j) {
        fetch.at(columns[j], done * int64_t{sizeof(T)});
        const Tag<uint32_t> words;
        const auto both =
            hn::BitCast(words, hn::LoadU(Tag<uint16_t>(), as_bits(columns[j] + done)));
        const Floats first = hn::BitCast(d, hn::ShiftLeft<16>(both));
        const Floats second = hn::BitCast(d, hn::And(both, hn::Set(words, 0xffff0000)));
        for_each_of(kRows, [&](int r) {
          sums[r][j] = fma(odd[r], second, fma(even[r], first, sums[r][j]));
        });
      });
    }
  }
  for_lanes<W>(depth - done, [&](auto at) {
    std::array<Lanes<W>, kRows> left;
    for_each_of(kRows, [&](int r) { left[r] = load(a + r * a_pitch + done, at); });
    for_each_of(kSideBySide, [&](int j) {
      fetch.at(columns[j], (done + at.i) * int64_t{sizeof(T)});
      const Lanes<W> right = load(columns[j] + done, at);
      for_each_of(kRows, [&](int r) { sums[r][j] = fma(left[r], right, sums[r][j]); });
    });
  });
  for_each_of(kRows * kSideBySide,
              [&](int i) { dots[i] = sum_of_lanes(sums[i / kSideBySide][i % kSideBySide]); });
}

template <class T, class W>
void multiply_by_columns(const ThinFactors<W>& factors, const T* b, Extents extents) {
  static constexpr std::array kLoops = {dot_columns<1, T>, dot_columns<2, T>, dot_columns<3, T>,
                                        dot_columns<kThinRows, T>};
  const int64_t pitch = factors.b.column_stride;
  // Each of the four takes a quarter of the columns, so that it reads one long sequence.
  const int64_t share = ceil_div(extents.columns, kSideBySide);
  const int64_t bytes = extents.depth * int64_t{sizeof(T)};
  const int64_t next = extents.rows <= kThinRows && bytes > 2048
                           ? 1024
                           : ceil_div(1024, bytes) * pitch * int64_t{sizeof(T)};
  const int64_t height = share_of(extents.rows, kThinRows, 1);
  const int64_t passes = ceil_div(extents.rows, height);
  for (int64_t first = 0; first < share; ++first) {
    std::array<const T*, kSideBySide> columns;
    for (int j = 0; j < kSideBySide; ++j)
      columns[j] = b + std::min(first + j * share, extents.columns - 1) * pitch;
    for (int64_t row = 0; row < extents.rows; row += height) {
      const int64_t rows = std::min(height, extents.rows - row);
      std::array<W, kThinRows * kSideBySide> dots;
      kLoops[rows - 1](factors.a + row * factors.a_pitch, factors.a_pitch, columns, extents.depth,
                       Fetch::of(row / height, passes, bytes, next), dots.data());
      for (int64_t r = 0; r < rows; ++r) {
        for (int64_t j = 0, column = first; j < kSideBySide && column < extents.columns;
             ++j, column += share)
          factors.c[(row + r) * factors.c_pitch + column] = dots[r * kSideBySide + j];
      }
    }
  }
}

/// Some rows of b: `count` of them from `first` on, `apart` rows apart.
struct Steps {
  int64_t first, count, apart;
};

/// For b with contiguous rows: adds some of them, each times its element of a, to kRows rows of c.
template <int kRows, class T, class W = Wide<T>>
HWY_FLATTEN void add_rows(const ThinFactors<W>& given, const T* b, const Steps steps,
                          int64_t columns, const Fetch fetch) {
  constexpr size_t kVectors = kRows <= 2 || kIsa == Isa::avx512 ? 4 : 2;
  const ThinFactors<W> factors = given;  // A local, which the stores cannot alias.
  const int64_t pitch = factors.b.row_stride;
  const auto add = [&]<class At, size_t kCount>(std::array<At, kCount> at) {
    constexpr int kWide = kCount;
    std::array<Lanes<W>, kRows * kCount> sums;
    for_each_of(kRows * kWide, [&](int i) {
      sums[i] = load(factors.c + i / kWide * factors.c_pitch, at[i % kWide]);
    });
    const T* row = b + steps.first * pitch;
    const W* left = factors.a + steps.first;
#pragma GCC unroll 2
    for (int64_t k = 0; k < steps.count; ++k, row += steps.apart * pitch, left += steps.apart) {
      for (size_t byte = 0; byte < kCount * kLanes<W> * sizeof(T); byte += kLine)
        fetch.at(row, static_cast<int64_t>(at[0].i * sizeof(T) + byte));
      std::array<Lanes<W>, kCount> right;
      for_each_of(kWide, [&](int j) { right[j] = load(row, at[j]); });
      for_each_of(kRows * kWide, [&](int i) {
        sums[i] = fma(right[i % kWide], left[i / kWide * factors.a_pitch], sums[i]);
      });
    }
    for_each_of(kRows * kWide, [&](int i) {
      store(factors.c + i / kWide * factors.c_pitch, at[i % kWide], sums[i]);
    });
  };
  for_lane_groups<W, kVectors>(columns, add);
}

template <class T, class W>
void multiply_by_rows(const ThinFactors<W>& factors, const T* b, Extents extents) {
  static constexpr std::array kLoops = {add_rows<1, T>, add_rows<2, T>, add_rows<3, T>,
                                        add_rows<4, T>};
  constexpr int64_t kAtOnce = 8;
  for (int64_t row = 0; row < extents.rows; ++row)
    std::fill_n(factors.c + row * factors.c_pitch, extents.columns, 0);
  const int64_t height = share_of(extents.rows, kLoops.size(), 1);
  const int64_t bytes = extents.columns * int64_t{sizeof(T)};
  const int64_t next = ceil_div(1024, bytes) * factors.b.row_stride * int64_t{sizeof(T)};
  // Each of the eight reads one long sequence. An odd distance keeps them apart in the cache.
  const int64_t share = ceil_div(extents.depth, kAtOnce) | 1;
  for (int64_t first = 0; first < std::min(share, extents.depth); ++first) {
    for (int64_t row = 0; row < extents.rows; row += height) {
      kLoops[std::min(height, extents.rows - row) - 1](
          {factors.a + row * factors.a_pitch, factors.a_pitch, factors.b,
           factors.c + row * factors.c_pitch, factors.c_pitch},
          b, {first, ceil_div(extents.depth - first, share), share}, extents.columns,
          Fetch::of(row / height, ceil_div(extents.rows, height), bytes, next));
    }
  }
}

}  // namespace

template <class W>
void multiply_thin(const ThinFactors<W>& factors, Extents extents) {
  if (extents.columns == 0) return;
  const ConstMatrix& b = factors.b;
  visit_float_computed_as<W>(b.array.dtype, [&]<class T>(T) {
    const T* const first = static_cast<const T*>(b.array.data) + b.origin;
    const bool by_columns = b.row_stride == 1 && extents.depth > 1;
    by_columns ? multiply_by_columns(factors, first, extents)
               : multiply_by_rows(factors, first, extents);
  });
}

template void multiply_thin(const ThinFactors<float>&, Extents);
template void multiply_thin(const ThinFactors<double>&, Extents);

}  // namespace tenon::detail::x86::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
