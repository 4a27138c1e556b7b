#include <benchmark/benchmark.h>
#include <emmintrin.h>

#include <algorithm>
#include <chrono>
#include <cstring>
#include <mutex>

#include "machine.h"

namespace tenon::bench {
namespace {

void library_copy(char* dst, const char* src, size_t bytes) { std::memcpy(dst, src, bytes); }

void streaming_copy(char* dst, const char* src, size_t bytes) {
  for (size_t i = 0; i < bytes; i += sizeof(__m128i)) {
    _mm_stream_si128(reinterpret_cast<__m128i*>(dst + i),
                     _mm_load_si128(reinterpret_cast<const __m128i*>(src + i)));
  }
  _mm_sfence();
}

class Cpu final : public Machine {
 public:
  Cpu() : Machine(Handle::x86({.require_tuned = true}), 1, 64) {}

  std::string name() const override { return to_string(handle); }

  double seconds(const std::function<void()>& work) const override {
    const auto start = std::chrono::steady_clock::now();
    work();
    return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
  }

  /// Which copy is faster depends on the processor and the C library, so the floor takes both.
  double copy_bandwidth() const override {
    // Touching the pages can take a second, which a run without CPU rows is spared.
    std::call_once(touched_, [&] {
      std::memset(src_.data(), 1, src_.size());
      std::memset(dst_.data(), 2, dst_.size());
    });
    return std::max(bandwidth_of(library_copy), bandwidth_of(streaming_copy));
  }

 private:
  static size_t copy_bytes() {
    size_t bytes = 128 << 20;
    for (const auto& cache : benchmark::CPUInfo::Get().caches) {
      bytes = std::max(bytes, size_t{4} * cache.size);
    }
    return bytes;
  }

  double bandwidth_of(void (*copy)(char*, const char*, size_t)) const {
    const int threads = handle.info().threads;
    const size_t share = src_.size() / threads / 64 * 64;
    return 2.0 * static_cast<double>(share * threads) / seconds([&] {
#pragma omp parallel for num_threads(threads)
             for (int i = 0; i < threads; ++i) {
               copy(static_cast<char*>(dst_.data()) + i * share,
                    static_cast<const char*>(src_.data()) + i * share, share);
             }
           });
  }

  mutable std::once_flag touched_;
  Buffer src_{handle, copy_bytes()};
  Buffer dst_{handle, copy_bytes()};
};

}  // namespace

std::unique_ptr<Machine> make_cpu() { return std::make_unique<Cpu>(); }

}  // namespace tenon::bench
