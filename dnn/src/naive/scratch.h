#pragma once

#include <cstdlib>
#include <vector>

#include "common/core/out_of_memory.h"

// The reference kernels take their scratch memory from the heap, not from the workspace, which
// keeps them plain.

namespace tenon::detail::naive {

/// An allocator whose failure says what was being allocated.
template <class T>
struct ScratchAllocator {
  using value_type = T;

  ScratchAllocator() = default;
  template <class Other>
  ScratchAllocator(const ScratchAllocator<Other>& /*other*/) {}

  T* allocate(size_t count) {
    const size_t bytes = count * sizeof(T);  // NOLINT(bugprone-sizeof-expression): T may point.
    if (void* const memory = std::malloc(bytes)) return static_cast<T*>(memory);
    throw OutOfMemory("the scratch of a naive kernel", bytes);
  }
  void deallocate(T* memory, size_t /*count*/) { std::free(memory); }

  bool operator==(const ScratchAllocator&) const = default;
};

template <class T>
using Scratch = std::vector<T, ScratchAllocator<T>>;

}  // namespace tenon::detail::naive
