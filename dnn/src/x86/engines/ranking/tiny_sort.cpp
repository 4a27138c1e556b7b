#include "x86/engines/ranking/tiny_sort.h"

#include "x86/simd/moves.h"

HWY_BEFORE_NAMESPACE();
namespace tenon::detail::x86::HWY_NAMESPACE {
namespace {

/// Up to kWidth lines. Each of its matrices has a column for each line.
template <class T>
class LineTile {
 public:
  using Key = KeyFor<T>;
  static constexpr int64_t kWidth = 64;

  LineTile(const Ranking& problem, const T* src)
      : lines_(problem.lines),
        k_(problem.k),
        src_(src),
        source_(src, 1, problem.dtype, problem.direction) {}

  /// The lines must follow one another in memory, or lie side by side.
  void sort(int64_t first, int64_t count, T* values, int64_t* index) {
    const int64_t length = lines_.length;
    const int64_t inner = lines_.inner;
    const int64_t start = lines_.start(first);
    if (inner == 1) {
      source_.read(start, count * length, places_.data());
      transpose_words(places_.data(), length, count, length, keys_.data(), kWidth);
    } else {
      for (int64_t j = 0; j < length; ++j)
        source_.read(start + j * inner, count, &keys_[j * kWidth]);
    }
    for (int64_t column = 0; column < count; column += kLanes<Key>) count_places(column);
    for (int64_t j = 0; j < length; ++j) {
      for (int64_t i = 0; i < count; ++i)
        order_[places_[j * kWidth + i] * kWidth + i] = static_cast<int16_t>(j);
    }
    const int64_t read_step = inner == 1 ? length : 1;
    const int64_t written_step = inner == 1 ? k_ : 1;
    const T* const from = src_ + start;
    for (int64_t place = 0, k = k_; place < k; ++place) {
      const int64_t to = lines_.start(first, k) + place * inner;
      for (int64_t i = 0; i < count; ++i) {
        const int64_t j = order_[place * kWidth + i];
        values[to + i * written_step] = from[i * read_step + j * inner];
        index[to + i * written_step] = j;
      }
    }
  }

 private:
  /// Element j starts at place j, and each pair that is out of order trades one place.
  HWY_INLINE void count_places(int64_t column) {
    const Tag<Key> d;
    const int64_t length = lines_.length;
    const Key* const keys = &keys_[column];
    Key* const places = &places_[column];
    for (int64_t j = 0; j < length; ++j) {
      const auto own = hn::LoadU(d, keys + j * kWidth);
      auto place = hn::Set(d, static_cast<Key>(j));
      for (int64_t earlier = 0; earlier < j * kWidth; earlier += kWidth) {
        const auto minus_one = hn::VecFromMask(d, hn::Gt(hn::LoadU(d, keys + earlier), own));
        place = hn::Add(place, minus_one);
        hn::StoreU(hn::Sub(hn::LoadU(d, places + earlier), minus_one), d, places + earlier);
      }
      hn::StoreU(place, d, places + j * kWidth);
    }
  }

  const Lines& lines_;
  int64_t k_;
  const T* src_;
  Keys<Key> source_;
  alignas(kLine) std::array<Key, kLongestTinyLine * kWidth + kLanes<Key>> keys_, places_;
  std::array<int16_t, kLongestTinyLine * kWidth> order_;  // The position that goes to each place.
};

}  // namespace

void sort_tiny_lines(const Device& device, const Ranking& problem, const void* src, void* values,
                     int64_t* index) {
  const Lines& lines = problem.lines;
  visit_signed(problem.dtype, [&]<class T>(T) {
    constexpr int64_t kWidth = LineTile<T>::kWidth;
    const int64_t chunk = even_chunk(device, lines.count(), lines.length * 48, kWidth);
    parallel_for(device, lines.count(), chunk, [&](int64_t begin, int64_t end) {
      LineTile<T> tile(problem, static_cast<const T*>(src));
      for (int64_t count = 0; begin < end; begin += count) {
        count = std::min(kWidth, end - begin);
        if (lines.inner > 1) count = std::min(count, lines.inner - begin % lines.inner);
        tile.sort(begin, count, static_cast<T*>(values), index);
      }
    });
  });
}

}  // namespace tenon::detail::x86::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
