#include "x86/runtime/parallel.h"

#include <omp.h>
#include <pthread.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <mutex>
#include <system_error>
#include <vector>

#include "common/core/float_mode.h"
#include "common/core/text.h"
#include "common/math/arithmetic.h"

namespace tenon::detail::x86 {
namespace {

// A forked child inherits OpenMP's record of a thread pool but not its threads, and would wait for
// them for ever. The caller may have started that pool, so watch from the moment of loading.
bool in_forked_child = false;
[[maybe_unused]] const int kWatchingForks =
    pthread_atfork(nullptr, nullptr, [] { in_forked_child = true; });

/// Starts `count` threads at once, and ends them again. Returns the error that stopped it, or 0.
int try_to_start(int count) {
  std::vector<pthread_t> threads(count);
  std::mutex all_started;
  std::unique_lock lock(all_started);
  const auto wait = [](void* mutex) -> void* {
    const std::lock_guard passed(*static_cast<std::mutex*>(mutex));
    return nullptr;
  };
  int started = 0;
  int error = 0;
  while (started < count &&
         (error = pthread_create(&threads[started], nullptr, wait, &all_started)) == 0)
    ++started;
  lock.unlock();
  for (int i = 0; i < started; ++i) pthread_join(threads[i], nullptr);
  return error;
}

/// OpenMP ends the process when it cannot start a thread. So before a caller's thread first gets a
/// team of some size, this finds out whether the system allows one, and throws if it does not.
void start_team(int size) {
  thread_local int largest = 1;
  if (size <= largest || omp_get_level() > 0) return;
  const int others = std::min(size, omp_get_thread_limit()) - 1;
  if (try_to_start(others) != 0) {
    omp_pause_resource_all(omp_pause_soft);  // Its own idle threads may be what is in the way.
    const int error = try_to_start(others);
    require<DeviceError>(error == 0, "out of threads: a team of {} could not be started: {}", size,
                         std::generic_category().message(error));
  }
#pragma omp parallel num_threads(size)
  std::atomic_signal_fence(std::memory_order_seq_cst);  // A compiler would drop an empty region.
  largest = size;
}

/// The chunks of one parallel loop, cut into stretches called shares. A thread starts on its own
/// share, and when that is done helps with the others.
class Shares {
 public:
  Shares(int wanted, int64_t chunks)
      : count_(static_cast<int>(std::min<int64_t>({wanted, chunks, kMost}))) {
    for (int i = 0; i < count_; ++i) {
      shares_[i].next = i > 0 ? shares_[i - 1].end : 0;
      shares_[i].end = shares_[i].next + (chunks + i) / count_;
    }
  }

  /// Calls `f(chunk)` until no chunk is left. Each thread calls this once.
  template <class F>
  void take_all(unsigned thread, const F& f) {
    for (int turn = 0; turn < count_; ++turn) {
      Share& share = shares_[(thread + turn) % count_];
      const std::atomic_ref next(share.next);
      while (next.load(std::memory_order_relaxed) < share.end) {
        if (const int64_t i = next.fetch_add(1, std::memory_order_relaxed); i < share.end) f(i);
      }
    }
  }

 private:
  static constexpr int kMost = 64;

  struct alignas(64) Share {
    int64_t next, end;
  };

  std::array<Share, kMost> shares_;
  int count_;
};

}  // namespace

int default_threads() { return omp_get_max_threads(); }

ExactTeam::ExactTeam(int threads, Purpose purpose)
    : size_(threads), callers_size_(omp_get_max_threads()), callers_dynamic_(omp_get_dynamic()) {
  if (purpose == kToRun) {
    const bool is_alone =
        in_forked_child || omp_get_level() > 0 || omp_get_max_active_levels() == 0;
    size_ = is_alone ? 1 : std::min(threads, omp_get_thread_limit());
    start_team(size_);
  }
  omp_set_num_threads(size_);
  omp_set_dynamic(0);
}

ExactTeam::~ExactTeam() {
  omp_set_num_threads(callers_size_);
  omp_set_dynamic(callers_dynamic_);
}

void share_chunks(int threads, const ParallelFor& pool, int shares, int64_t size, int64_t chunk,
                  FunctionRef<void(int, int64_t, int64_t)> body) {
  const int64_t chunks = ceil_div(size, chunk);
  Shares all(shares, chunks);
  std::atomic<int> workers = 0;
  const auto work = [&](int thread) {
    int worker = -1;
    all.take_all(thread, [&](int64_t i) {
      if (worker < 0) worker = workers.fetch_add(1, std::memory_order_relaxed);
      body(worker, i * chunk, i * chunk + std::min(chunk, size - i * chunk));
    });
  };
  if (threads == 1 || chunks <= 1 || in_forked_child) return work(0);
  if (pool) {
    // Any task takes chunks until none is left, so this is right however the pool runs them.
    pool(static_cast<int>(std::min<int64_t>(threads, chunks)), [&work](int task) {
      const DefaultFloatMode mode;
      work(task);
    });
    require<DeviceError>(workers > 0, "the handle's parallel_for returned without running a task");
    return;
  }
  start_team(threads);

  // Always ask for the whole team: OpenMP ends and restarts threads when the count changes.
  // It may grant fewer, as inside a caller's parallel region.
#pragma omp parallel num_threads(threads)
  {
    const DefaultFloatMode mode;
    work(omp_get_thread_num());
  }
}

}  // namespace tenon::detail::x86
