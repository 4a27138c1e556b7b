#pragma once

#include <sys/mman.h>
#include <unistd.h>

#include <cstring>
#include <new>
#include <span>

#include "tenon/tensor.h"

namespace tenon::test::differential {

/// Memory for one tensor, between two fences: ranges of pages that end the process when they are
/// touched. The tensor lies hard against one of them. Every byte starts as 0xff, which makes a NaN
/// in each float dtype.
class FencedMemory {
 public:
  enum class Against : uint8_t { start, end };

  FencedMemory(const TensorLayout& layout, Against side)
      : size_((layout.span_bytes() + kPage - 1) / kPage * kPage),
        mapping_(mmap(nullptr, size_ + 2 * kFence, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0)) {
    if (mapping_ == MAP_FAILED) throw std::bad_alloc();
    protect(PROT_READ | PROT_WRITE);
    std::memset(bytes().data(), 0xff, size_);
    tensor_ = {bytes().data() + (side == Against::end ? size_ - layout.span_bytes() : 0), layout};
  }
  FencedMemory(const FencedMemory&) = delete;
  FencedMemory& operator=(const FencedMemory&) = delete;
  ~FencedMemory() { munmap(mapping_, size_ + 2 * kFence); }

  const TensorND& tensor() const { return tensor_; }
  /// All that lies between the fences.
  std::span<std::byte> bytes() const { return {static_cast<std::byte*>(mapping_) + kFence, size_}; }

  void make_read_only() const { protect(PROT_READ); }

 private:
  static constexpr size_t kPage = 4096;
  /// A stray access is often a whole row or plane away, so a single page would be jumped over.
  static constexpr size_t kFence = size_t{64} << 20;

  void protect(int access) const {
    if (mprotect(bytes().data(), size_, access) != 0) throw std::bad_alloc();
  }

  size_t size_;
  void* mapping_;
  TensorND tensor_;
};

}  // namespace tenon::test::differential
