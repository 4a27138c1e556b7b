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

/// Device::run_chunks on up to `threads`: those of `pool`, or OpenMP's if it is empty.
void share_chunks(int threads, const ParallelFor& pool, int64_t size, int64_t chunk,
                  FunctionRef<void(int worker, int64_t begin, int64_t end)> body);

/// The most threads that `parallel_work` gives any chunk to.
inline int64_t workers_for(const Device& device, int64_t size, int64_t chunk) {
  return std::min<int64_t>(device.info.threads, ceil_div(size, chunk));
}

/// Calls `body(worker, begin, end)` for each chunk of 0..size-1, on up to the handle's threads.
/// Chunks start in order. They do not depend on how many threads run, so neither need a result.
/// `worker` tells the threads apart, for their scratch memory. `body` must not throw.
template <class Body>
void parallel_work(const Device& device, int64_t size, int64_t chunk, const Body& body) {
  if (size > chunk) return device.run_chunks(size, chunk, body);
  if (size > 0) body(0, int64_t{0}, size);
}

/// The same for `body(begin, end)`.
template <class Body>
void parallel_for(const Device& device, int64_t size, int64_t chunk, const Body& body) {
  parallel_work(device, size, chunk,
                [&](int /*worker*/, int64_t begin, int64_t end) { body(begin, end); });
}

}  // namespace tenon::detail::x86
