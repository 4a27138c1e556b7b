#include "x86/parallel.h"

#include <omp.h>
#include <pthread.h>

#include <algorithm>
#include <atomic>

#include "common/arithmetic.h"
#include "common/float_mode.h"

namespace tenon::detail::x86 {
namespace {

// A forked child inherits OpenMP's record of a thread pool but not its threads, and would wait for
// them for ever. The caller may have started that pool, so watch from the moment of loading.
bool in_forked_child = false;
[[maybe_unused]] const int kWatchingForks =
    pthread_atfork(nullptr, nullptr, [] { in_forked_child = true; });

}  // namespace

int default_threads() { return omp_get_max_threads(); }

ExactTeam::ExactTeam(int threads, Purpose purpose)
    : size_(threads), callers_size_(omp_get_max_threads()), callers_dynamic_(omp_get_dynamic()) {
  if (purpose == kToRun) {
    const bool is_alone =
        in_forked_child || omp_get_level() > 0 || omp_get_max_active_levels() == 0;
    size_ = is_alone ? 1 : std::min(threads, omp_get_thread_limit());
  }
  omp_set_num_threads(size_);
  omp_set_dynamic(0);
}

ExactTeam::~ExactTeam() {
  omp_set_num_threads(callers_size_);
  omp_set_dynamic(callers_dynamic_);
}

void run_chunks(const Device& device, int64_t size, int64_t chunk,
                FunctionRef<void(int, int64_t, int64_t)> body) {
  const int64_t chunks = ceil_div(size, chunk);
  std::atomic<int64_t> next = 0;
  std::atomic<int> workers = 0;
  const auto work = [&] {
    int worker = -1;
    for (int64_t i = 0; (i = next.fetch_add(1, std::memory_order_relaxed)) < chunks;) {
      if (worker < 0) worker = workers.fetch_add(1, std::memory_order_relaxed);
      body(worker, i * chunk, i * chunk + std::min(chunk, size - i * chunk));
    }
  };
  if (device.info.threads == 1 || in_forked_child) return work();

    // Always ask for the whole team: OpenMP ends and restarts threads when the count changes.
    // It may grant fewer, as inside a caller's parallel region.
#pragma omp parallel num_threads(device.info.threads)
  {
    const DefaultFloatMode mode;
    work();
  }
}

}  // namespace tenon::detail::x86
