#include "x86/runtime/pair_units.h"

#include <cpuid.h>
#include <immintrin.h>
#include <sys/syscall.h>
#include <unistd.h>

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

/// Eight rows of two vectors stay in registers, which is enough sums to hide the latency.
[[gnu::target("avx512f,avx512bf16")]] void multiply_with_vectors(const PairSquare square) {
  constexpr int64_t kRows = 8, kLanes = 16;
  for (int64_t row = 0; row < square.rows; row += kRows) {
    __m512 sums[kRows][2] = {};
    const Pair* const left = square.left + row * square.left_pitch;
    for (int64_t k = 0; k < square.depth; ++k) {
      const Pair* const right = square.right + k * PairSquare::kSide;
      const auto low = reinterpret_cast<__m512bh>(_mm512_loadu_si512(right));
      const auto high = reinterpret_cast<__m512bh>(_mm512_loadu_si512(right + kLanes));
#pragma GCC unroll 8
      for (int64_t r = 0; r < kRows; ++r) {
        const auto pair = reinterpret_cast<__m512bh>(
            _mm512_set1_epi32(static_cast<int>(left[r * square.left_pitch + k])));
        sums[r][0] = _mm512_dpbf16_ps(sums[r][0], pair, low);
        sums[r][1] = _mm512_dpbf16_ps(sums[r][1], pair, high);
      }
    }
#pragma GCC unroll 16
    for (int64_t i = 0; i < 2 * kRows; ++i) {
      float* const out = square.sums + (row + i / 2) * square.sums_pitch + i % 2 * kLanes;
      const __m512 sum = sums[i / 2][i % 2];
      _mm512_storeu_ps(out, square.adds ? _mm512_loadu_ps(out) + sum : sum);
    }
  }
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

void OpenPairUnit::multiply(const PairSquare& square) const {
  unit_ == PairUnit::amx ? multiply_with_amx(square) : multiply_with_vectors(square);
}

}  // namespace tenon::detail::x86
