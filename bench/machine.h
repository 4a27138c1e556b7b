#pragma once

#include <algorithm>
#include <cstdlib>
#include <functional>
#include <memory>

#include "tenon/tenon.h"

namespace tenon::bench {

/// A count from the environment, which is at least 1.
inline int64_t setting(const char* name, int64_t otherwise) {
  const char* value = std::getenv(name);
  return value != nullptr ? std::max(std::atoll(value), 1LL) : otherwise;
}

/// A backend under measurement, with its clock and its memory limit. TENON_BENCH_SCALE multiplies
/// the size of every workload, to show how costs grow.
class Machine {
 public:
  Machine(const Handle& on, int64_t size_scale, int64_t line)
      : handle(on), scale(size_scale * setting("TENON_BENCH_SCALE", 1)), line_bytes(line) {}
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
