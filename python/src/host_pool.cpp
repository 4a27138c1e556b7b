#include "host_pool.h"

#include <sys/mman.h>

#include <list>
#include <memory>

namespace tenon::python {
namespace {

constexpr size_t kHugePage = 2 << 20;
constexpr size_t kMostBlocks = 4;
constexpr size_t kMostBytes = size_t{1} << 30;
/// Offering pages back makes their next use slower, so only larger blocks are.
constexpr size_t kMostResident = 64 << 20;

/// Newest first; the GIL guards it. Arrays may outlive static objects, so it is never destroyed.
std::list<Buffer>& idle() {
  static auto* const blocks = new std::list<Buffer>;
  return *blocks;
}

/// Each block travels in a list of its own, so that giving it back allocates nothing.
void give_back(void* owned) noexcept {
  const std::unique_ptr<std::list<Buffer>> block(static_cast<std::list<Buffer>*>(owned));
  if (block->front().size() > kMostBytes) return;
  const Buffer& memory = block->front();
  if (memory.size() > kMostResident && madvise(memory.data(), memory.size(), MADV_FREE) != 0)
    return;
  idle().splice(idle().begin(), *block);
  size_t blocks = 0;
  size_t bytes = 0;
  idle().remove_if([&](const Buffer& kept) {
    return ++blocks > kMostBlocks || (bytes += kept.size()) > kMostBytes;
  });
}

}  // namespace

nb::capsule take_pooled(size_t bytes, void*& data) {
  const size_t size = (bytes + kHugePage - 1) / kHugePage * kHugePage;
  const auto fit = std::find_if(idle().begin(), idle().end(), [&](const Buffer& kept) {
    return kept.size() >= size && kept.size() - size <= size / 4;
  });
  auto block = std::make_unique<std::list<Buffer>>();
  if (fit != idle().end()) {
    block->splice(block->begin(), idle(), fit);
  } else {
    block->emplace_back(Handle::naive(), size);
  }
  data = block->front().data();
  return {block.release(), give_back};
}

}  // namespace tenon::python
