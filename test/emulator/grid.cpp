#include "grid.h"

#include <algorithm>
#include <deque>
#include <numeric>
#include <random>
#include <span>
#include <utility>

#include "block.h"
#include "fiber.h"

namespace emulator {
namespace {

constexpr uint8_t kPoison = 0xcd;

class Scheduler {
 public:
  std::string run(const Launch& launch) {
    launch_ = &launch;
    error_.clear();
    gridDim = launch.grid;
    blockDim = launch.block;
    while (fibers_.size() < blockDim.x) fibers_.push_back(new Fiber(thread_main));
    order_ = shuffled(blockDim.x);
    for (const unsigned block : shuffled(gridDim.x)) {
      if (error_.empty()) run_block(block);
    }
    return error_;
  }

  bool barrier(bool flag) {
    any_arriving_ |= flag;
    if (++at_barrier_ == blockDim.x) {
      at_barrier_ = 0;
      any_released_ = std::exchange(any_arriving_, false);
      release_all();
    }
    suspend();
    return any_released_;
  }

  void yield() {
    ready_.push_front(threadIdx.x);
    suspend();
  }

  const WarpValues& exchange(unsigned mask, uint64_t value) {
    const unsigned thread = threadIdx.x;
    if (mask != 0xffffffff) error_ = "only whole warps can exchange values here";
    Warp& warp = warps_[thread / kWarp];
    // Two sets of values: a lane may reach the next exchange before another has read this one.
    WarpValues& values = warp.values[warp.round % 2];
    values[thread % kWarp] = value;
    if (++warp.waiting < kWarp) {
      suspend();
      return values;
    }
    warp.waiting = 0;
    ++warp.round;
    for (unsigned i = 1; i < kWarp; ++i) ready_.push_back(thread ^ i);
    return values;
  }

  void* dynamic_shared() { return dynamic_shared_.data(); }

  /// Whether the block is new to a shared variable that was last used in `block`.
  bool adopt(uint64_t& block, std::span<const uint8_t> memory) {
    if (block == blocks_run_) return false;
    block = blocks_run_;
    static_shared_bytes_ += memory.size();
    shared_pieces_.push_back(memory);
    check_shared_memory();
    return true;
  }

  bool is_shared(const void* address, size_t bytes) const {
    return std::any_of(shared_pieces_.begin(), shared_pieces_.end(), [&](const auto& piece) {
      const size_t offset =
          reinterpret_cast<uintptr_t>(address) - reinterpret_cast<uintptr_t>(piece.data());
      return offset < piece.size() && bytes <= piece.size() - offset;
    });
  }

  void fail(const char* reason) { error_ = reason; }
  uint64_t blocks_run() const { return blocks_run_; }

 private:
  struct Warp {
    std::array<WarpValues, 2> values{};
    unsigned waiting = 0, round = 0;
  };

  static void thread_main();

  /// CUDA refuses these before the launch. Here a static variable is known only once it is used.
  void check_shared_memory() {
    const std::optional<size_t>& allowed = launch_->allowed_bytes;
    const size_t dynamic = allowed.value_or(launch_->shared_bytes);
    const size_t limit = allowed ? gpu().shared_bytes : kDefaultSharedBytes;
    if (static_shared_bytes_ > kDefaultSharedBytes) {
      error_ = "over 48 KiB of static shared memory";
    } else if (static_shared_bytes_ + dynamic > limit) {
      error_ = std::to_string(static_shared_bytes_) + " static and " + std::to_string(dynamic) +
               " dynamic bytes of shared memory exceed the block's " + std::to_string(limit);
    }
  }

  std::vector<unsigned> shuffled(unsigned count) {
    std::vector<unsigned> order(count);
    std::iota(order.begin(), order.end(), 0);
    std::shuffle(order.begin(), order.end(), random_);
    return order;
  }

  /// Alternating directions means that neither of two threads always runs first.
  void release_all() {
    std::reverse(order_.begin(), order_.end());
    ready_.assign(order_.begin(), order_.end());
  }

  void suspend() { fibers_[threadIdx.x]->suspend(); }

  void run_block(unsigned block) {
    blockIdx.x = block;
    ++blocks_run_;
    static_shared_bytes_ = 0;
    dynamic_shared_ = std::vector<uint8_t>(launch_->shared_bytes, kPoison);
    shared_pieces_.assign(1, dynamic_shared_);
    finished_ = 0;
    any_arriving_ = false;
    release_all();
    while (!ready_.empty()) {
      threadIdx.x = ready_.back();
      ready_.pop_back();
      fibers_[threadIdx.x]->resume();
    }
    if (finished_ == blockDim.x) return;

    error_ = "deadlock in block " + std::to_string(block) + ": " + std::to_string(finished_) +
             " threads returned, " + std::to_string(at_barrier_) +
             " wait at a barrier, and the others at a warp intrinsic";
    // The fibers are stuck inside the kernel, so later grids get new ones.
    abandoned_.insert(abandoned_.end(), fibers_.begin(), fibers_.end());
    fibers_.clear();
    warps_ = {};
    at_barrier_ = 0;
  }

  const Launch* launch_ = nullptr;
  std::vector<Fiber*> fibers_, abandoned_;
  std::vector<unsigned> order_;
  std::deque<unsigned> ready_;  // The back runs next.
  std::array<Warp, 32> warps_{};
  std::vector<uint8_t> dynamic_shared_;
  std::vector<std::span<const uint8_t>> shared_pieces_;
  unsigned at_barrier_ = 0, finished_ = 0;
  bool any_arriving_ = false, any_released_ = false;
  size_t static_shared_bytes_ = 0;
  uint64_t blocks_run_ = 0;
  std::minstd_rand random_{1};  // The order must repeat.
  std::string error_;
};

Scheduler& scheduler() {
  static auto* const instance = new Scheduler;  // Outlives static handles.
  return *instance;
}

void Scheduler::thread_main() {
  for (Scheduler& self = scheduler();; self.suspend()) {
    self.launch_->thread();
    ++self.finished_;
  }
}

}  // namespace

std::string run_grid(const Launch& launch) { return scheduler().run(launch); }
bool barrier(bool flag) { return scheduler().barrier(flag); }
void yield() { scheduler().yield(); }
const WarpValues& exchange(unsigned mask, uint64_t value) {
  return scheduler().exchange(mask, value);
}
void* dynamic_shared() { return scheduler().dynamic_shared(); }
void fail_launch(const char* reason) { scheduler().fail(reason); }
uint64_t block_serial() { return scheduler().blocks_run(); }
bool is_shared(const void* address, size_t bytes) { return scheduler().is_shared(address, bytes); }

void* SharedVariable::get() {
  if (scheduler().adopt(block_, memory_)) std::fill(memory_.begin(), memory_.end(), kPoison);
  return memory_.data();
}

}  // namespace emulator
