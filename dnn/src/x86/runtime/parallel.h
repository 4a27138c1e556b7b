#pragma once

#include <algorithm>
#include <cstdint>

#include "common/core/device.h"
#include "common/math/arithmetic.h"

namespace tenon::detail::x86 {

/// Memory traffic that pays for handing a task to another thread.
inline constexpr int64_t kTaskBytes = 256 << 10;

/// OpenMP's thread count for the next parallel region.
int default_threads();

/// For a scope, makes OpenMP's default team exactly the one that a parallel region would then get,
/// of at most `threads`. Libraries plan their work by that default.
class ExactTeam {
 public:
  enum Purpose : uint8_t { kToRun, kToPlan };  ///< A plan may be for a team that cannot be had now.

  explicit ExactTeam(int threads, Purpose purpose = kToRun);
  ExactTeam(const ExactTeam&) = delete;
  ExactTeam& operator=(const ExactTeam&) = delete;
  ~ExactTeam();

  int size() const { return size_; }

 private:
  int size_, callers_size_, callers_dynamic_;
};

/// Runs chunks on up to `threads`: those of `pool`, or OpenMP's if it is empty. The threads start
/// at `shares` different places, so with one share the chunks start in order.
void share_chunks(int threads, const ParallelFor& pool, int shares, int64_t size, int64_t chunk,
                  FunctionRef<void(int worker, int64_t begin, int64_t end)> body);

/// The most threads that `parallel_work` gives any chunk to.
inline int64_t workers_for(const Device& device, int64_t size, int64_t chunk) {
  return std::min<int64_t>(device.info.threads, ceil_div(size, chunk));
}

/// A chunk for `size` items that each cost as much time as `bytes` of memory traffic. It gives all
/// threads equal work, or fewer threads if there is too little to pay for starting them. It depends
/// on the number of threads, so it is for loops whose results do not depend on their chunks.
inline int64_t even_chunk(const Device& device, int64_t size, int64_t bytes, int64_t unit = 1) {
  constexpr int64_t kLeastBytes = kTaskBytes / 2;
  constexpr int64_t kMostBytes = 4 * kTaskBytes;
  if (size <= 1 || (std::max(size, bytes) < kMostBytes && size * bytes < 2 * kLeastBytes))
    return std::max<int64_t>(size, 1);
  const int64_t threads = device.info.threads;
  const int64_t each = std::max<int64_t>(bytes, 1);
  const int64_t rounds = ceil_div(ceil_div(size, threads), ceil_div(kMostBytes, each));
  const int64_t tasks = std::clamp<int64_t>(size / ceil_div(kLeastBytes, each), 1,
                                            std::min(rounds, INT64_MAX / threads) * threads);
  return ceil_div(ceil_div(size, tasks), unit) * unit;
}

/// The product of the factors of an estimate of work. It stops growing long before it could
/// overflow, since a call may be planned whose tensors would fit no memory. An estimate that is
/// made only while a call runs needs no such care, since no call of that size could finish.
inline int64_t work_of(std::initializer_list<int64_t> factors) {
  double work = 1;
  for (const int64_t factor : factors) work *= static_cast<double>(factor);
  return static_cast<int64_t>(std::min(work, 0x1p50));
}

/// Calls `body(worker, begin, end)` for each chunk of 0..size-1, on up to the handle's threads.
/// `worker` tells the threads apart, for their scratch memory. `body` must not throw.
///
/// Each thread starts on a stretch of its own. So one operator after another gives the same part of
/// a tensor to the same core, which may still have it in its cache.
template <class Body>
void parallel_work(const Device& device, int64_t size, int64_t chunk, const Body& body) {
  if (size > chunk) return device.run_shares(size, chunk, body);
  if (size > 0) body(0, int64_t{0}, size);
}

/// The same, for chunks that must start in order, as when one waits for those before it.
template <class Body>
void parallel_in_order(const Device& device, int64_t size, int64_t chunk, const Body& body) {
  if (size > chunk) return device.run_chunks(size, chunk, body);
  if (size > 0) body(0, int64_t{0}, size);
}

/// As `parallel_work`, for `body(begin, end)`.
template <class Body>
void parallel_for(const Device& device, int64_t size, int64_t chunk, const Body& body) {
  parallel_work(device, size, chunk,
                [&](int /*worker*/, int64_t begin, int64_t end) { body(begin, end); });
}

}  // namespace tenon::detail::x86
