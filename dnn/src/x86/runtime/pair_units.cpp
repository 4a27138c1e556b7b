#include "x86/runtime/pair_units.h"

#include <cpuid.h>
#include <immintrin.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>

namespace tenon::detail::x86 {
namespace {

/// Linux saves the registers of AMX only for a process that has asked it to, so this asks.
bool may_use_amx() {
  constexpr unsigned kAmxBf16 = 1U << 22, kAmxTile = 1U << 24;
  constexpr int kRequestPermission = 0x1023, kTileData = 18;
  unsigned a = 0, b = 0, c = 0, d = 0;
  __get_cpuid_count(7, 0, &a, &b, &c, &d);
  // NOLINTNEXTLINE(cppcoreguidelines-pro-type-vararg)
  return (d & kAmxBf16) != 0 && (d & kAmxTile) != 0 &&
         syscall(SYS_arch_prctl, kRequestPermission, kTileData) == 0;
}

/// The shapes of the registers of AMX, as the processor reads them. All eight have their full size.
struct alignas(64) AmxShapes {
  uint8_t palette = 1;
  std::array<uint8_t, 15> reserved{};
  std::array<uint16_t, 16> row_bytes{64, 64, 64, 64, 64, 64, 64, 64};
  std::array<uint8_t, 16> rows{16, 16, 16, 16, 16, 16, 16, 16};
};

[[gnu::target("amx-tile")]] void open_amx() {
  static constexpr AmxShapes kShapes;
  _tile_loadconfig(&kShapes);
}

[[gnu::target("amx-tile")]] void close_amx() { _tile_release(); }

/// Registers 0 to 3 are the quarters of the square. Each step loads two halves of each factor into
/// the other four, so every load serves two products. The right factor is loaded with a hint that
/// keeps it from pushing the left one out of the first-level cache.
[[gnu::target("amx-tile,amx-bf16")]] void multiply_with_amx(const PairSquare square) {
  constexpr int64_t kHalf = PairSquare::kSide / 2, kWord = sizeof(Pair);
  const int64_t sums_bytes = square.sums_pitch * kWord;
  const int64_t left_bytes = square.left_pitch * kWord;
  float* const upper = square.sums;
  float* const lower = upper + kHalf * square.sums_pitch;
  // GCC is not told that the loads below read memory, and might otherwise delay earlier stores.
  std::atomic_signal_fence(std::memory_order_seq_cst);
  if (square.adds) {
    _tile_loadd(0, upper, sums_bytes);
    _tile_loadd(1, upper + kHalf, sums_bytes);
    _tile_loadd(2, lower, sums_bytes);
    _tile_loadd(3, lower + kHalf, sums_bytes);
  } else {
    _tile_zero(0);
    _tile_zero(1);
    _tile_zero(2);
    _tile_zero(3);
  }
  for (int64_t k = 0; k < square.depth; k += PairSquare::kDepthStep) {
    const Pair* const right = square.right + k * PairSquare::kSide;
    _tile_loadd(4, square.left + k, left_bytes);
    _tile_stream_loadd(6, right, PairSquare::kSide * kWord);
    _tile_dpbf16ps(0, 4, 6);
    _tile_stream_loadd(7, right + kHalf, PairSquare::kSide * kWord);
    _tile_dpbf16ps(1, 4, 7);
    _tile_loadd(5, square.left + kHalf * square.left_pitch + k, left_bytes);
    _tile_dpbf16ps(2, 5, 6);
    _tile_dpbf16ps(3, 5, 7);
  }
  _tile_stored(0, upper, sums_bytes);
  _tile_stored(1, upper + kHalf, sums_bytes);
  _tile_stored(2, lower, sums_bytes);
  _tile_stored(3, lower + kHalf, sums_bytes);
}

/// kRows rows, from `row` on, of some squares that lie side by side. The sums of kSquares of them
/// stay in registers at once, since it takes eight vectors or more to hide the latency.
template <int64_t kRows, int64_t kSquares>
[[gnu::target("avx512f,avx512bf16")]] void multiply_pair_rows(const PairSquare& square, int64_t row,
                                                              int64_t first, int64_t squares,
                                                              int64_t right_stride) {
  constexpr int64_t kLanes = 16, kVectors = 2 * kSquares;
  const int64_t left_pitch = square.left_pitch, sums_pitch = square.sums_pitch;
  const Pair* const left = square.left + row * left_pitch;
  const bool adds = square.adds;
  for (; first + kSquares <= squares; first += kSquares) {
    __m512 sums[kRows][kVectors];
#pragma GCC unroll 16
    for (int64_t i = 0; i < kRows * kVectors; ++i) sums[i / kVectors][i % kVectors] = __m512{};
    for (int64_t k = 0; k < square.depth; ++k) {
      const Pair* const from = square.right + first * right_stride + k * PairSquare::kSide;
      __m512i right[kVectors];
#pragma GCC unroll 8
      for (int64_t v = 0; v < kVectors; ++v)
        right[v] = _mm512_loadu_si512(from + v / 2 * right_stride + v % 2 * kLanes);
#pragma GCC unroll 16
      for (int64_t i = 0; i < kRows * kVectors; ++i) {
        const int64_t r = i / kVectors, v = i % kVectors;
        const auto pair = reinterpret_cast<__m512bh>(
            _mm512_set1_epi32(static_cast<int>(left[r * left_pitch + k])));
        sums[r][v] = _mm512_dpbf16_ps(sums[r][v], pair, reinterpret_cast<__m512bh>(right[v]));
      }
    }
    float* const corner = square.sums + row * sums_pitch + first * PairSquare::kSide;
#pragma GCC unroll 16
    for (int64_t i = 0; i < kRows * kVectors; ++i) {
      float* const out = corner + i / kVectors * sums_pitch + i % kVectors * kLanes;
      const __m512 sum = sums[i / kVectors][i % kVectors];
      _mm512_storeu_ps(out, adds ? _mm512_loadu_ps(out) + sum : sum);
    }
  }
  if constexpr (kSquares > 1)
    multiply_pair_rows<kRows, kSquares / 2>(square, row, first, squares, right_stride);
}

void multiply_with_vectors(const PairSquare& square, int64_t squares, int64_t right_stride) {
  static constexpr std::array kByRows = {multiply_pair_rows<1, 4>, multiply_pair_rows<2, 4>,
                                         multiply_pair_rows<3, 2>, multiply_pair_rows<4, 2>,
                                         multiply_pair_rows<5, 1>, multiply_pair_rows<6, 1>,
                                         multiply_pair_rows<7, 1>, multiply_pair_rows<8, 1>};
  constexpr int64_t kMost = kByRows.size();
  for (int64_t row = 0; row < square.rows; row += kMost)
    kByRows[std::min(kMost, square.rows - row) - 1](square, row, 0, squares, right_stride);
}

}  // namespace

const char* why_unusable(PairUnit unit, const Device& device) {
  if (device.info.isa != Isa::avx512 || !__builtin_cpu_supports("avx512bf16"))
    return "it needs AVX512-BF16, which the processor or the handle's max_isa rules out";
  if (unit == PairUnit::vectors) return nullptr;
  static const bool kHasAmx = may_use_amx();
  return kHasAmx ? nullptr : "the processor or the operating system has no AMX";
}

bool pair_vectors_are_fast() { return __builtin_cpu_is("amd"); }

OpenPairUnit::OpenPairUnit(PairUnit unit) : unit_(unit) {
  if (unit_ == PairUnit::amx) open_amx();
}

OpenPairUnit::~OpenPairUnit() {
  if (unit_ == PairUnit::amx) close_amx();
}

void OpenPairUnit::multiply(const PairSquare& square) const { multiply(square, 1, 0); }

void OpenPairUnit::multiply(const PairSquare& square, int64_t squares, int64_t right_stride) const {
  if (unit_ == PairUnit::vectors) return multiply_with_vectors(square, squares, right_stride);
  PairSquare each = square;
  for (int64_t i = 0; i < squares; ++i) {
    each.right = square.right + i * right_stride;
    each.sums = square.sums + i * PairSquare::kSide;
    multiply_with_amx(each);
  }
}

}  // namespace tenon::detail::x86
