// Moves memory as fast as it can, with no arithmetic, in a given mix of reads and writes. The
// comparison takes its floor from this.

#include <immintrin.h>
#include <omp.h>

#include <array>
#include <cstdint>
#include <utility>

namespace {

/// Of every kGroup cache lines that cross the bus, `written` are written and the others are read.
constexpr int kGroup = 12;

#if defined(__AVX512F__)
using Vector = __m512i;
void stream(Vector* to, Vector value) { _mm512_stream_si512(to, value); }
#elif defined(__AVX2__)
using Vector = __m256i;
void stream(Vector* to, Vector value) { _mm256_stream_si256(to, value); }
#else
using Vector = __m128i;
void stream(Vector* to, Vector value) { _mm_stream_si128(to, value); }
#endif

constexpr int kInLine = 64 / sizeof(Vector);

enum class Stores : uint8_t { plain, streaming, in_place };

/// Moves `groups` groups, taking turns between `streams` distant places.
template <int kWritten>
void move(Vector* src, Vector* dst, int64_t groups, int streams, Stores stores) {
  constexpr int kReads = (kGroup - kWritten) * kInLine;
  constexpr int kWrites = kWritten * kInLine;
  const int64_t share = groups / streams;
  Vector all = ~Vector{};  // Some processors write lines of zeros faster than any others.
  for (int64_t step = 0; step < share; ++step) {
    for (int64_t group = step; group < share * streams; group += share) {
      Vector* const from = src + group * kReads;
      Vector* const to = stores == Stores::in_place ? from : dst + group * kWrites;
      Vector sum = all;
      for (int i = 0; i < kReads; ++i) sum += from[i];
      all = sum;
      if (stores == Stores::streaming) {
        for (int i = 0; i < kWrites; ++i) stream(to + i, sum);
      } else {
        for (int i = 0; i < kWrites; ++i) to[i] = sum;
      }
    }
  }
  *dst = all;
  _mm_sfence();
}

}  // namespace

/// Moves `bytes` in all. Each buffer has that size, and starts a cache line.
extern "C" void probe(Vector* src, Vector* dst, int64_t bytes, int written, int streams, int stores,
                      int threads) {
  static constexpr auto kMoves = []<size_t... kI>(std::index_sequence<kI...>) {
    return std::array{move<kI>...};
  }
  (std::make_index_sequence<kGroup + 1>());
  const int64_t groups = bytes / 64 / kGroup / threads;
#pragma omp parallel num_threads(threads)
  {
    const int64_t first = omp_get_thread_num() * groups * kGroup * kInLine;
    kMoves.at(written)(src + first, dst + first, groups, streams, static_cast<Stores>(stores));
  }
}
