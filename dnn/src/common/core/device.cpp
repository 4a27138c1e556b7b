#include "common/core/device.h"

#include <sys/mman.h>

#include <cstdlib>
#include <cstring>

#include "common/core/float_mode.h"
#include "common/core/out_of_memory.h"
#include "common/core/plan_cache.h"
#include "common/core/text.h"

namespace tenon::detail {

Device::Device(const HandleInfo& resolved, std::shared_ptr<PlanCache> shared_plans)
    : info(resolved),
      plans(shared_plans ? std::move(shared_plans) : std::make_shared<PlanCache>()) {}

void Device::run(const char* /*name*/, FunctionRef<void()> work) const {
  const DefaultFloatMode mode;
  work();
}

void Device::run_chunks(int64_t size, int64_t chunk,
                        FunctionRef<void(int, int64_t, int64_t)> body) const {
  for (int64_t begin = 0; begin < size;) {
    const int64_t end = begin + std::min(chunk, size - begin);
    body(0, std::exchange(begin, end), end);
  }
}

std::shared_ptr<const Device> Device::on_stream(CUstream_st* /*stream*/) const {
  fail<UnsupportedError>("Handle::on_stream: the {} backend has no streams", info.backend);
}

void* Device::allocate(size_t bytes) const {
  // Large buffers ask for huge pages, without which page faults and TLB misses bound a kernel.
  constexpr size_t kHugePage = size_t{2} << 20;
  const bool large = bytes >= 2 * kHugePage;
  void* pointer = nullptr;
  if (posix_memalign(&pointer, large ? kHugePage : 64, bytes) != 0)
    throw OutOfMemory("a Buffer", bytes);
#ifdef MADV_HUGEPAGE
  if (large) madvise(pointer, bytes, MADV_HUGEPAGE);
#endif
  return pointer;
}

void Device::release(void* pointer) const noexcept { std::free(pointer); }

void Device::transfer(void* dst, const void* src, size_t bytes) const {
  std::memcpy(dst, src, bytes);
}

}  // namespace tenon::detail
