#pragma once

#include <algorithm>
#include <cstdlib>
#include <functional>
#include <memory>

#include "tenon/tenon.h"

namespace tenon::bench {

/// TENON_BENCH_SCALE multiplies the size of every workload, to show how costs grow.
inline int64_t requested_scale() {
  const char* value = std::getenv("TENON_BENCH_SCALE");
  return value != nullptr ? std::max(std::atoll(value), 1LL) : 1;
}

/// A backend under measurement, with its clock and its memory limit.
class Machine {
 public:
  Machine(const Handle& on, int64_t size_scale, int64_t line)
      : handle(on), scale(size_scale * requested_scale()), line_bytes(line) {}
  virtual ~Machine() = default;

  const Handle handle;
  const int64_t scale;       ///< Workloads are this many times their CPU size.
  const int64_t line_bytes;  ///< The least that memory delivers.

  virtual std::string name() const = 0;
  virtual double seconds(const std::function<void()>& work) const = 0;
  /// Times one large copy, and returns the bytes read and written a second. It also pushes
  /// everything else out of the caches.
  virtual double copy_bandwidth() const = 0;
};

// Both throw UnsupportedError if the backend is missing.
std::unique_ptr<Machine> make_cpu();
std::unique_ptr<Machine> make_gpu();

}  // namespace tenon::bench
