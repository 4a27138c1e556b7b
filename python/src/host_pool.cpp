#include "host_pool.h"

#include <sys/mman.h>

#include <list>
#include <memory>

namespace tenon::python {
namespace {

constexpr size_t kHugePage = 2 << 20;
constexpr size_t kMostBlocks = 16;
constexpr size_t kMostBytes = size_t{1} << 30;
/// Offering pages back makes their next use slower. So only a block over this size is offered, and
/// not once a loop has shown that it wants the block again.
constexpr size_t kMostResident = 64 << 20;

struct Block {
  explicit Block(size_t size) : memory(Handle::naive(), size) {}

  Buffer memory;
  bool was_reused = false;
};

/// Newest first; the GIL guards it. Arrays may outlive static objects, so it is never destroyed.
std::list<Block>& idle() {
  static auto* const blocks = new std::list<Block>;
  return *blocks;
}

/// Each block travels in a list of its own, so that giving it back allocates nothing.
void give_back(void* owned) noexcept {
  const std::unique_ptr<std::list<Block>> block(static_cast<std::list<Block>*>(owned));
  const Buffer& memory = block->front().memory;
  if (memory.size() > kMostBytes) return;
  const bool is_offered = memory.size() > kMostResident && !block->front().was_reused;
  if (is_offered && madvise(memory.data(), memory.size(), MADV_FREE) != 0) return;
  idle().splice(idle().begin(), *block);
  size_t blocks = 0;
  size_t bytes = 0;
  idle().remove_if([&](const Block& kept) {
    return ++blocks > kMostBlocks || (bytes += kept.memory.size()) > kMostBytes;
  });
}

}  // namespace

nb::capsule take_pooled(size_t bytes, void*& data) {
  const size_t size = (bytes + kHugePage - 1) / kHugePage * kHugePage;
  const auto fit = std::find_if(idle().begin(), idle().end(), [&](const Block& kept) {
    return kept.memory.size() >= size && kept.memory.size() - size <= size / 4;
  });
  auto block = std::make_unique<std::list<Block>>();
  if (fit != idle().end()) {
    fit->was_reused = true;
    block->splice(block->begin(), idle(), fit);
  } else {
    block->emplace_back(size);
  }
  data = block->front().memory.data();
  return {block.release(), give_back};
}

}  // namespace tenon::python
